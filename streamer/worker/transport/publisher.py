"""Sending records, and knowing that the broker has them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder

from streamer.clock import now_ms
from streamer.settings import Settings
from streamer.worker.transport.clients import connection, never_create_topics, patiently
from streamer.worker.transport.partitioning import choose_partitions

_Pairs = list[tuple[bytes | None, bytes | None]]


class Outgoing(NamedTuple):
    topic: str
    key: str | None
    value: bytes | None
    partition: int | None = None


class Publisher:
    def __init__(self, settings: Settings) -> None:
        self._producer = AIOKafkaProducer(
            **connection(settings), enable_idempotence=True, max_batch_size=512 * 1024
        )
        never_create_topics(self._producer.client)

    async def start(self) -> None:
        await self._producer.start()

    async def stop(self) -> None:
        await self._producer.stop()

    async def partitions(self, *topics: str) -> list[TopicPartition]:
        return [
            TopicPartition(topic, number)
            for topic in topics
            for number in sorted(await patiently(partial(self._producer.partitions_for, topic)))
        ]

    async def publish(self, records: Iterable[Outgoing]) -> None:
        """Returns once the broker has acknowledged every record, and raises if it refuses one."""
        if records := list(records):
            await patiently(lambda: self._send(records))

    async def _send(self, records: list[Outgoing]) -> None:
        """As whole batches: a future for each record would cost more than the record."""
        shares: dict[tuple[str, int], _Pairs] = defaultdict(list)
        by_key: dict[str, _Pairs] = defaultdict(list)
        for topic, key, value, partition in records:
            share = by_key[topic] if partition is None else shares[topic, partition]
            share.append((None if key is None else key.encode(), value))
        for topic, pairs in by_key.items():
            count = len(await self._producer.partitions_for(topic))
            chosen = choose_partitions([key for key, _ in pairs], count)
            for partition, pair in zip(chosen, pairs, strict=True):
                shares[topic, partition].append(pair)
        sends = []
        for (topic, partition), pairs in shares.items():
            for batch in self._batches(pairs):
                sends.append(await self._producer.send_batch(batch, topic, partition=partition))
        await asyncio.gather(*sends)

    def _batches(self, pairs: _Pairs) -> Iterator[BatchBuilder]:
        batch, now = self._producer.create_batch(), now_ms()
        for key, value in pairs:
            while batch.append(key=key, value=value, timestamp=now) is None:  # never when empty
                yield batch
                batch = self._producer.create_batch()
        yield batch
