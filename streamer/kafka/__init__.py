"""All access to Kafka, and the three ways to read a topic.

The worker uses aiokafka. It reads in a consumer group with `GroupConsumer`, reads outside one with
`follower.fetches`, and writes with `Publisher`. Commands, the console and `LiveTagger` use
kafka-python: start at `cluster.connect`, and read with `Reader`. Whatever touches either client's
private parts is in `patches`.
"""
