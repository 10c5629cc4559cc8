"""How the worker reads outside a consumer group: `fetches`, and its three uses."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

from aiokafka import ConsumerRecord, TopicPartition

from streamer.kafka.async_clients import Offsets, new_consumer
from streamer.settings import Settings
from topics.codec import decode_records, key_text

log = logging.getLogger(__name__)
T = TypeVar("T")


def decoded(
    records: Iterable[ConsumerRecord], decode: Callable[[bytes], T]
) -> Iterator[tuple[ConsumerRecord, T | None]]:
    """Decode records as `parsed` does, and log those that are not ours. Only workers log them."""
    return decode_records(records, decode, _log_foreign)


def _log_foreign(record: ConsumerRecord) -> None:
    where = record.topic, record.partition, record.offset
    log.error("Skipping a record that is not ours: %s, partition %d, offset %d", *where)


async def fetches(
    settings: Settings,
    starts: Mapping[TopicPartition, int],
    seconds: float,
    most: int | None = None,
    **options: Any,
) -> AsyncGenerator[tuple[list[ConsumerRecord], dict[TopicPartition, int]], None]:
    """Yield each fetch from `starts` on, with the positions that follow it, until closed.

    A fetch has at most `most` records, and none if `seconds` pass first. `options` are aiokafka's.
    """
    async with new_consumer(settings, **options) as consumer:
        consumer.assign(list(starts))
        for partition, start in starts.items():
            if start:
                consumer.seek(partition, start)
        while True:
            fetched = await consumer.getmany(timeout_ms=seconds * 1000, max_records=most)
            records = [record for records in fetched.values() for record in records]
            yield records, {tp: await consumer.position(tp) for tp in starts}


class Follower:
    """Feeds a topic of one partition to `apply`, with the position that follows the records."""

    def __init__(
        self,
        settings: Settings,
        offsets: Offsets,
        topic: str,
        apply: Callable[[list[ConsumerRecord], int], Awaitable[None]],
    ) -> None:
        self._settings = settings
        self._offsets = offsets
        self._partition = TopicPartition(topic, 0)
        self._apply = apply
        self._position = 0
        self._advanced = asyncio.Condition()

    async def run(self, start: int = 0) -> None:
        """Follow the topic from an offset until cancelled."""
        await self._advance_to(start)
        async with aclosing(fetches(self._settings, {self._partition: start}, 0.5, 1000)) as stream:
            async for records, positions in stream:
                if (position := positions[self._partition]) > self._position:
                    await self._apply(records, position)
                    await self._advance_to(position)

    async def reach(self, position: int) -> None:
        """Wait until all records before this position have been applied."""
        async with self._advanced:
            await self._advanced.wait_for(lambda: self._position >= position)

    async def catch_up(self) -> None:
        """Wait for everything that the broker had acknowledged when this was called."""
        await self.reach((await self._offsets.ends([self._partition]))[self._partition])

    async def _advance_to(self, position: int) -> None:
        async with self._advanced:
            self._position = position
            self._advanced.notify_all()


async def read_latest(
    settings: Settings,
    offsets: Offsets,
    partitions: list[TopicPartition],
    decode: Callable[[bytes], T],
) -> dict[str, T]:
    """Read the latest value of each key in a compacted topic."""
    latest: dict[str, T] = {}
    ends = await offsets.ends(partitions)
    positions = dict.fromkeys(partitions, 0)
    async with aclosing(fetches(settings, positions, 0.1, fetch_max_wait_ms=20)) as stream:
        while any(positions[tp] < end for tp, end in ends.items()):
            records, positions = await anext(stream)
            for record, value in decoded(records, decode):
                if value is None:
                    latest.pop(key_text(record.key), None)
                else:
                    latest[key_text(record.key)] = value
    return latest


async def read_some(
    settings: Settings, partition: TopicPartition, start: int, end: int, most: int
) -> tuple[list[ConsumerRecord], int]:
    """Read up to `most` records between two offsets, and return them with the next position.

    What retention has deleted is passed over.
    """
    async with aclosing(
        fetches(settings, {partition: start}, 2, most, fetch_max_wait_ms=20)
    ) as stream:
        records, positions = await anext(stream)
    wanted = [record for record in records if start <= record.offset < end]
    return wanted, min(max(positions[partition], start), end)
