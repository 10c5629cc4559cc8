"""Sending records, and knowing that the broker has them."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition

from streamer.settings import Settings
from streamer.transport.clients import connection, patiently


class Outgoing(NamedTuple):
    topic: str
    key: str | None
    value: bytes | None
    partition: int | None = None


class Publisher:
    def __init__(self, settings: Settings) -> None:
        self._producer = AIOKafkaProducer(
            **connection(settings), enable_idempotence=True, max_batch_size=256 * 1024
        )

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
        records = list(records)
        await patiently(lambda: self._send(records))

    async def _send(self, records: list[Outgoing]) -> None:
        sends = [
            await self._producer.send(
                topic, value, None if key is None else key.encode(), partition
            )
            for topic, key, value, partition in records
        ]
        await asyncio.gather(*sends)
