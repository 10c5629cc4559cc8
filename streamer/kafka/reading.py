"""How commands, the console and `LiveTagger` read topics."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaTimeoutError

from streamer.kafka.patches import known_topic_id

_STALLED_AFTER = 30.0
_FIRST_BLOCK, _LARGEST_BLOCK = 16, 256  # offsets


class Reader:
    """Reads outside any consumer group: it either follows one topic, or reads ranges of offsets.

    Without the broker's `time_index`, a search by time reads the records.
    """

    def __init__(self, consumer: KafkaConsumer, time_index: bool = True) -> None:
        self._consumer = consumer
        self._time_index = time_index

    def follow(self, topic: str, from_start: bool, at: int = 0) -> None:
        """Go to the start or the end of a topic, but not before `at`, for `poll` and `to_end`."""
        partitions = self._partitions(topic)
        ask = self._consumer.beginning_offsets if from_start else self._consumer.end_offsets
        self._seek({tp: max(offset, at) for tp, offset in ask(partitions).items()})

    def poll(self, seconds: float = 0.2) -> list[Any]:
        """Return the next records, waiting at most this long for some."""
        fetched = self._consumer.poll(timeout_ms=seconds * 1000, max_records=2000)
        return [record for records in fetched.values() for record in records]

    def identity(self) -> Any:
        """Return the followed topic's id, which changes if it is made again. It never waits."""
        followed = next(iter(self._consumer.assignment()), None)
        return followed and known_topic_id(self._consumer, followed.topic)

    def to_end(self) -> Iterator[Any]:
        """Yield the followed topic's records up to where it ends now."""
        return self._until(self._consumer.end_offsets(list(self._consumer.assignment())))

    def bounds(self, topic: str) -> dict[TopicPartition, range]:
        """Return the offsets that each partition of a topic holds now."""
        partitions = self._partitions(topic)
        starts = self._consumer.beginning_offsets(partitions)
        ends = self._consumer.end_offsets(partitions)
        return {tp: range(starts[tp], ends[tp]) for tp in partitions}

    def since(self, bounds: Mapping[TopicPartition, range], ts: int) -> dict[TopicPartition, range]:
        """Narrow each range to start at its first record of this time or later."""
        if self._time_index:
            found = self._consumer.offsets_for_times(dict.fromkeys(bounds, ts))
        else:
            later = [record for record in self.read(bounds) if record.timestamp >= ts]
            found = {TopicPartition(x.topic, x.partition): x for x in reversed(later)}
        firsts = {tp: found[tp].offset if found.get(tp) else x.stop for tp, x in bounds.items()}
        return {tp: range(min(firsts[tp], x.stop), x.stop) for tp, x in bounds.items()}

    def read(self, ranges: Mapping[TopicPartition, range]) -> Iterator[Any]:
        """Yield the records in these ranges. Finish one `read` before the next begins."""
        if not (ranges := {tp: offsets for tp, offsets in ranges.items() if offsets}):
            return
        self._seek({tp: offsets.start for tp, offsets in ranges.items()})
        ends = {tp: offsets.stop for tp, offsets in ranges.items()}
        for record in self._until(ends, pause=True):
            if record.offset in ranges[TopicPartition(record.topic, record.partition)]:
                yield record

    def forwards(self, partition: TopicPartition, offsets: range) -> Iterator[Any]:
        """Yield a range's records, oldest first. Other reads may come in between."""
        for start in range(0, len(offsets), _LARGEST_BLOCK):
            yield from list(self.read({partition: offsets[start : start + _LARGEST_BLOCK]}))

    def backwards(self, partition: TopicPartition, offsets: range) -> Iterator[Any]:
        """Yield a range's records, newest first. Other reads may come in between."""
        size = _FIRST_BLOCK
        while offsets:
            yield from reversed(list(self.read({partition: offsets[-size:]})))
            offsets, size = offsets[:-size], min(4 * size, _LARGEST_BLOCK)

    def _partitions(self, topic: str) -> list[TopicPartition]:
        numbers = self._consumer.partitions_for_topic(topic) or ()
        return [TopicPartition(topic, number) for number in sorted(numbers)]

    def _seek(self, starts: Mapping[TopicPartition, int]) -> None:
        self._consumer.assign(list(starts))
        for partition, offset in starts.items():
            self._consumer.resume(partition)
            self._consumer.seek(partition, offset)

    def _until(self, ends: Mapping[TopicPartition, int], pause: bool = False) -> Iterator[Any]:
        """Yield records up to these offsets at least. `pause` stops each partition there."""
        last, moved = None, 0.0
        while left := {tp: at for tp in ends if (at := self._consumer.position(tp)) < ends[tp]}:
            if left != last:
                last, moved = left, time.monotonic()
            elif time.monotonic() - moved > _STALLED_AFTER:
                raise KafkaTimeoutError(f"no record came from {next(iter(left)).topic}")
            if pause:
                self._consumer.pause(*(ends.keys() - left.keys()))
            yield from self.poll(0.05)
