"""The options that all of the worker's clients share, and the questions they ask the broker."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    KafkaError,
    KafkaTimeoutError,
    TopicAuthorizationFailedError,
)
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.default_records import _DefaultRecordBatchPy

from streamer.errors import Denied
from streamer.kafka.obstacles import obstructed
from streamer.kafka.patches import tolerate
from streamer.settings import Settings, oauth
from topics.specs import CLIENT_ID

log = logging.getLogger(__name__)
T = TypeVar("T")

METADATA_AGE_MS = 10_000  # within which a new partition or topic is noticed
_GLANCE = 0.03  # seconds


class _NeverCreating(AIOKafkaConnection):
    def send(self, request: Any, expect_response: bool = True) -> Any:
        if isinstance(request, MetadataRequest):
            request._allow_auto_topic_creation = False
        return super().send(request, expect_response)


class _Consumer(AIOKafkaConsumer):
    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_fetcher" and value:  # which `start` makes, and sets going at once
            tolerate(value, "_proc_fetch_request", _DefaultRecordBatchPy)
        super().__setattr__(name, value)


def never_create_topics(client: AIOKafkaClient) -> None:
    """Or a deleted topic would come back with the broker's defaults. aiokafka has no option for it.

    Only this client changes: the process may have others, which are not ours.
    """
    connect = client._get_conn

    async def connected(*arguments: Any, **options: Any) -> AIOKafkaConnection | None:
        if link := await connect(*arguments, **options):
            link.__class__ = _NeverCreating
        return link

    client._get_conn = connected


def connection(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {"bootstrap_servers": settings.servers, "client_id": CLIENT_ID}
    options |= {"metadata_max_age_ms": METADATA_AGE_MS, **settings.security_options()}
    if settings.sasl_token_provider:
        token = oauth.token_source(settings.sasl_token_provider)
        options["sasl_oauth_token_provider"] = oauth.for_aiokafka(token)
    return options


def as_denial(error: BaseException) -> BaseException:
    """A missing ACL in the user's words. Any other error stays as it is."""
    if isinstance(error, GroupAuthorizationFailedError):
        return Denied(f"Read on the group {error.args[0]}" if error.args else "Read on its groups")
    if isinstance(error, TopicAuthorizationFailedError):
        names = error.args[0] if error.args else "a topic"
        shown = ", ".join(sorted(names)) if isinstance(names, set) else names
        return Denied(f"Read or Write on {shown}")
    if isinstance(error, ClusterAuthorizationFailedError):
        return Denied("Write on its topics or, before Kafka 3, IdempotentWrite on the cluster")
    return error


def new_consumer(settings: Settings, **options: Any) -> AIOKafkaConsumer:
    consumer = _Consumer(
        **(connection(settings) | options),
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_bytes=8 * 2**20,
    )
    never_create_topics(consumer._client)
    return consumer


async def patiently(ask: Callable[[], Awaitable[T]]) -> T:
    """Outlasts a broker outage."""
    with obstructed() as say:
        while True:
            try:
                return await ask()
            except KafkaError as error:
                if not (error.retriable or isinstance(error, KafkaTimeoutError)):
                    raise
                say(f"waiting for the broker ({type(error).__name__})")
                log.warning("Waiting for the broker: %s", error)
                await asyncio.sleep(1)


async def linger(reason: Callable[[], bool], seconds: float) -> None:
    """For as long as the reason holds, but no longer than that."""
    due = time.monotonic() + seconds
    while reason() and time.monotonic() < due:  # noqa: ASYNC110
        await asyncio.sleep(_GLANCE)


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
        never_create_topics(admin._client)
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()
