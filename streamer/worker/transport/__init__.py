"""The worker's Kafka clients, on aiokafka, the driver that Faust itself uses."""
