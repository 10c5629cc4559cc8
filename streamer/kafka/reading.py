"""Reading topics outside any consumer group."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaTimeoutError

_STALLED_AFTER = 30.0
_FIRST_BLOCK, _LARGEST_BLOCK = 16, 256  # offsets


class Reader:
    """Follows all partitions of a topic."""

    def __init__(self, consumer: KafkaConsumer, topic: str, from_start: bool, at: int = 0) -> None:
        self._consumer = consumer
        self._partitions = _partitions(consumer, topic)
        consumer.assign(self._partitions)
        starts = consumer.beginning_offsets if from_start else consumer.end_offsets
        for partition, offset in starts(self._partitions).items():
            consumer.seek(partition, max(offset, at))

    def poll(self, seconds: float = 0.2) -> list[Any]:
        return _poll(self._consumer, seconds)

    def to_end(self) -> Iterator[Any]:
        """The records up to where the topic ends now."""
        return _until(self._consumer, self._consumer.end_offsets(self._partitions))


class Scanner:
    """Reads ranges of offsets in any topic. Finish one `read` before the next begins."""

    def __init__(self, consumer: KafkaConsumer, time_index: bool) -> None:
        self._consumer = consumer
        self._time_index = time_index

    def bounds(self, topic: str) -> dict[TopicPartition, range]:
        partitions = _partitions(self._consumer, topic)
        starts = self._consumer.beginning_offsets(partitions)
        ends = self._consumer.end_offsets(partitions)
        return {tp: range(starts[tp], ends[tp]) for tp in partitions}

    def since(self, bounds: Mapping[TopicPartition, range], ts: int) -> dict[TopicPartition, range]:
        """The part of each range from its first record of this time or later."""
        if self._time_index:
            found = self._consumer.offsets_for_times(dict.fromkeys(bounds, ts))
        else:
            later = [record for record in self.read(bounds) if record.timestamp >= ts]
            found = {TopicPartition(x.topic, x.partition): x for x in reversed(later)}
        firsts = {tp: found[tp].offset if found.get(tp) else x.stop for tp, x in bounds.items()}
        return {tp: range(min(firsts[tp], x.stop), x.stop) for tp, x in bounds.items()}

    def read(self, ranges: Mapping[TopicPartition, range]) -> Iterator[Any]:
        if not (ranges := {tp: offsets for tp, offsets in ranges.items() if offsets}):
            return
        self._consumer.assign(list(ranges))
        self._consumer.resume(*ranges)
        for partition, offsets in ranges.items():
            self._consumer.seek(partition, offsets.start)
        ends = {tp: offsets.stop for tp, offsets in ranges.items()}
        for record in _until(self._consumer, ends, pause=True):
            if record.offset in ranges[TopicPartition(record.topic, record.partition)]:
                yield record

    def forwards(self, partition: TopicPartition, offsets: range) -> Iterator[Any]:
        """It may be interleaved with other reads."""
        for start in range(0, len(offsets), _LARGEST_BLOCK):
            yield from list(self.read({partition: offsets[start : start + _LARGEST_BLOCK]}))

    def backwards(self, partition: TopicPartition, offsets: range) -> Iterator[Any]:
        """Newest first. It may be interleaved with other reads."""
        size = _FIRST_BLOCK
        while offsets:
            yield from reversed(list(self.read({partition: offsets[-size:]})))
            offsets, size = offsets[:-size], min(4 * size, _LARGEST_BLOCK)


def _partitions(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for n in sorted(consumer.partitions_for_topic(topic) or ())]


def _poll(consumer: KafkaConsumer, seconds: float) -> list[Any]:
    fetched = consumer.poll(timeout_ms=seconds * 1000, max_records=2000)
    return [record for records in fetched.values() for record in records]


def _until(
    consumer: KafkaConsumer, ends: Mapping[TopicPartition, int], pause: bool = False
) -> Iterator[Any]:
    """Up to these offsets at least. With `pause`, a partition that is there is read no further."""
    last, moved = None, 0.0
    while left := {tp: at for tp in ends if (at := consumer.position(tp)) < ends[tp]}:
        if left != last:
            last, moved = left, time.monotonic()
        elif time.monotonic() - moved > _STALLED_AFTER:
            raise KafkaTimeoutError(f"no record came from {next(iter(left)).topic}")
        if pause:
            consumer.pause(*(ends.keys() - left.keys()))
        yield from _poll(consumer, 0.05)
