"""The options that all of the worker's clients share, and the questions they ask the broker."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.errors import KafkaError, KafkaTimeoutError

from streamer.settings import Settings

log = logging.getLogger(__name__)
T = TypeVar("T")


def connection(settings: Settings) -> dict[str, Any]:
    return {"bootstrap_servers": settings.servers, "client_id": "sin-streamer"}


def new_consumer(settings: Settings, **options: Any) -> AIOKafkaConsumer:
    return AIOKafkaConsumer(
        **connection(settings),
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_bytes=8 * 2**20,
        **options,
    )


async def patiently(ask: Callable[[], Awaitable[T]]) -> T:
    """Outlasts a broker outage."""
    while True:
        try:
            return await ask()
        except KafkaError as error:
            if not (error.retriable or isinstance(error, KafkaTimeoutError)):
                raise
            log.warning("Waiting for the broker: %s", error)
            await asyncio.sleep(1)


class Offsets:
    """On a connection of its own, where no question waits behind a long fetch."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._consumer = new_consumer(settings)

    async def start(self) -> None:
        await self._consumer.start()

    async def stop(self) -> None:
        await self._consumer.stop()

    async def ends(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        asked = list(partitions)
        return await patiently(lambda: self._consumer.end_offsets(asked))

    async def beginnings(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        asked = list(partitions)
        return await patiently(lambda: self._consumer.beginning_offsets(asked))

    async def committed(self, group: str, partitions: list[TopicPartition]) -> dict[Any, int]:
        """Where a group will resume in each partition."""
        async with self._admin() as admin:
            found = await admin.list_consumer_group_offsets(group, partitions=partitions)
        starts = await self.beginnings(partitions)
        return {tp: max(starts[tp], found[tp].offset if tp in found else 0) for tp in partitions}

    async def delete_before(self, partition: TopicPartition, offset: int) -> None:
        async with self._admin() as admin:
            await admin.delete_records({partition: RecordsToDelete(offset)})

    @asynccontextmanager
    async def _admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        """A new one each time: this client does not refresh what it knows of the cluster."""
        admin = AIOKafkaAdminClient(**connection(self._settings))
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()
