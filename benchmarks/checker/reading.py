"""Whole topics, through a plain client."""

import time
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

_WITHIN = 120


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Log(NamedTuple):
    """A topic's records, and how many more were written and are no longer there."""

    records: list[Record]
    removed: int = 0


def read_topic(broker: str, topic: str) -> Log:
    """Read every partition from its beginning to its present end."""
    options = {
        "bootstrap.servers": broker,
        "group.id": "checker",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 10,
        "log_level": 0,
    }
    records: list[Record] = []
    ends: dict[int, int] = {}
    deadline = time.monotonic() + _WITHIN
    with closing(Consumer(options)) as consumer:
        partitions = consumer.list_topics(topic, _WITHIN).topics[topic].partitions
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in partitions])
        while len(ends) < len(partitions):
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {_WITHIN} s for the end of {topic}")
            for message in consumer.consume(10_000, 0.02):
                partition, offset = message.partition() or 0, message.offset() or 0
                if not (error := message.error()):
                    if partition not in ends:
                        records.append(
                            Record(topic, partition, offset, message.key(), message.value())
                        )
                elif error.code() == KafkaError._PARTITION_EOF:
                    ends.setdefault(partition, offset)
                else:
                    raise KafkaException(error)
    return Log(records, sum(ends.values()) - len(records))


def latest(records: Iterable[Record]) -> dict[bytes | None, bytes]:
    """Keep each key's last value, as compaction would."""
    values = {record.key: record.value for record in records}
    return {key: value for key, value in values.items() if value is not None}
