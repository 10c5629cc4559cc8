"""The worker's aiokafka clients: their options, offset look-ups, and waiting out an outage."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    KafkaError,
    KafkaTimeoutError,
    TopicAuthorizationFailedError,
)

from streamer.errors import Denied, RegistryDown
from streamer.kafka.patches import patched_async_admin, patched_async_consumer
from streamer.settings import Settings, oauth
from topics.specs import CLIENT_ID

log = logging.getLogger(__name__)
T = TypeVar("T")

METADATA_AGE_MS = 10_000  # within which a new partition or topic is noticed


_PATIENCE = 5.0  # seconds: a leader's election takes about that long
_standing: dict[object, tuple[float, str]] = {}


def obstacles() -> list[str]:
    """List what has long kept this process's workers from making progress, for `/ready`."""
    now = time.monotonic()
    return sorted({reason for due, reason in _standing.values() if now >= due})


@contextmanager
def obstructed(patience: float = _PATIENCE) -> Iterator[Callable[[str | None], None]]:
    """Yield a function that reports an obstacle, or clears it when called with None.

    It shows in `obstacles` after `patience` seconds, and until the block ends.
    """
    key = object()

    def say(reason: str | None) -> None:
        due, _ = _standing.pop(key, (time.monotonic() + patience, ""))
        if reason:
            _standing[key] = due, reason

    try:
        yield say
    finally:
        say(None)


def connection(settings: Settings) -> dict[str, Any]:
    """Return the options that all aiokafka clients share."""
    options: dict[str, Any] = {"bootstrap_servers": settings.servers, "client_id": CLIENT_ID}
    options |= {"metadata_max_age_ms": METADATA_AGE_MS, **settings.security_options()}
    if settings.sasl_token_provider:
        token = oauth.token_source(settings.sasl_token_provider)
        options["sasl_oauth_token_provider"] = oauth.for_aiokafka(token)
    return options


def as_denial(error: BaseException) -> BaseException:
    """Reword a missing ACL for the user. Return any other error as it is."""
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
    """Make a consumer that reads only committed records and never commits by itself."""
    return patched_async_consumer(
        **(connection(settings) | options),
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_bytes=8 * 2**20,
    )


async def retry_through_outage(ask: Callable[[], Awaitable[T]]) -> T:
    """Call `ask` until it succeeds, through any outage of the broker or the schema registry."""
    with obstructed() as say:
        while True:
            try:
                return await ask()
            except KafkaError as error:
                if not (error.retriable or isinstance(error, KafkaTimeoutError)):
                    raise
                say(f"waiting for the broker ({type(error).__name__})")
                log.warning("Waiting for the broker: %s", error)
            except RegistryDown as error:
                say("waiting for the schema registry")
                log.warning("Waiting for the schema registry: %s", error)
            await asyncio.sleep(1)


class Offsets:
    """Looks up offsets on a connection of its own, where no request waits behind a long fetch."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._consumer = new_consumer(settings)

    async def start(self) -> None:
        await self._consumer.start()

    async def stop(self) -> None:
        await self._consumer.stop()

    async def ends(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        asked = list(partitions)
        return await retry_through_outage(lambda: self._consumer.end_offsets(asked))

    async def beginnings(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        asked = list(partitions)
        return await retry_through_outage(lambda: self._consumer.beginning_offsets(asked))

    async def committed(self, group: str, partitions: list[TopicPartition]) -> dict[Any, int]:
        """Return where a group will resume in each partition."""
        async with self._admin() as admin:
            found = await admin.list_consumer_group_offsets(group, partitions=partitions)
        starts = await self.beginnings(partitions)
        return {tp: max(starts[tp], found[tp].offset if tp in found else 0) for tp in partitions}

    async def delete_before(self, partition: TopicPartition, offset: int) -> None:
        async with self._admin() as admin:
            await admin.delete_records({partition: RecordsToDelete(offset)})

    @asynccontextmanager
    async def _admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        """Open a new admin client, since one does not refresh what it knows of the cluster."""
        admin = patched_async_admin(**connection(self._settings))
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()
