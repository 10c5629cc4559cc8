"""librdkafka's in-memory cluster, for a demo without Java. It neither compacts nor keeps much."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer


@contextmanager
def run_standin(topics: Iterable[str]) -> Iterator[str]:
    """Yields its address. It lives as long as the producer that owns it."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics:
        owner.list_topics(topic, timeout=10)  # asking creates it
    (broker,) = owner.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"
