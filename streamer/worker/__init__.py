"""The running worker: its Faust agents, their Kafka clients, and their life cycle."""
