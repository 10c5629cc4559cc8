"""Reading a compacted topic from its start, outside any consumer group."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TypeVar

from aiokafka import ConsumerRecord, TopicPartition

from streamer.kafka.async_clients import Offsets, new_consumer
from streamer.settings import Settings
from topics.codec import key_text, parsed

log = logging.getLogger(__name__)
T = TypeVar("T")


def decoded(
    records: Iterable[ConsumerRecord], decode: Callable[[bytes], T]
) -> Iterator[tuple[ConsumerRecord, T | None]]:
    """As `parsed`. Only workers log a stranger's records: a command's output is not the place."""
    return parsed(records, decode, _log_foreign)


def _log_foreign(record: ConsumerRecord) -> None:
    where = record.topic, record.partition, record.offset
    log.error("Skipping a record that is not ours: %s, partition %d, offset %d", *where)


class Follower:
    """Feeds one partition to `apply`, with the position that follows the records, for ever."""

    def __init__(
        self,
        settings: Settings,
        offsets: Offsets,
        topic: str,
        apply: Callable[[list[ConsumerRecord], int], Awaitable[None]],
    ) -> None:
        self._consumer = new_consumer(settings)
        self._offsets = offsets
        self._partition = TopicPartition(topic, 0)
        self._apply = apply
        self._position = 0
        self._advanced = asyncio.Condition()

    async def run(self, start: int = 0) -> None:
        async with self._consumer as consumer:
            consumer.assign([self._partition])
            if start:
                consumer.seek(self._partition, start)
                async with self._advanced:
                    self._position = start
                    self._advanced.notify_all()
            while True:
                fetched = await consumer.getmany(timeout_ms=500, max_records=1000)
                position = await consumer.position(self._partition)
                if position > self._position:
                    await self._apply(fetched.get(self._partition, []), position)
                    async with self._advanced:
                        self._position = position
                        self._advanced.notify_all()

    async def reach(self, position: int) -> None:
        async with self._advanced:
            await self._advanced.wait_for(lambda: self._position >= position)

    async def catch_up(self) -> None:
        """Wait for everything that the broker had acknowledged when this was called."""
        await self.reach((await self._offsets.ends([self._partition]))[self._partition])


async def read_latest(
    settings: Settings,
    offsets: Offsets,
    partitions: list[TopicPartition],
    decode: Callable[[bytes], T],
) -> dict[str, T]:
    """The latest value of each key in a compacted topic."""
    latest: dict[str, T] = {}
    ends = await offsets.ends(partitions)
    async with new_consumer(settings, fetch_max_wait_ms=20) as consumer:
        consumer.assign(partitions)
        while any([await consumer.position(tp) < end for tp, end in ends.items()]):
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record, value in decoded(records, decode):
                    if value is None:
                        latest.pop(key_text(record.key), None)
                    else:
                        latest[key_text(record.key)] = value
    return latest


async def read_some(
    settings: Settings, partition: TopicPartition, start: int, end: int, most: int
) -> tuple[list[ConsumerRecord], int]:
    """The first records between two offsets, and the position after them.

    What retention has deleted is passed over.
    """
    async with new_consumer(settings, fetch_max_wait_ms=20) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        fetched = await consumer.getmany(timeout_ms=2000, max_records=most)
        position = min(max(await consumer.position(partition), start), end)
    return [
        record for record in fetched.get(partition, []) if start <= record.offset < end
    ], position
