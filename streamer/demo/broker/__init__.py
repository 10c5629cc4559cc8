"""A local, single-node Kafka on loopback, for `broker`, `demo` and the tests."""
