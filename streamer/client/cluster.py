"""The commands' connection to Kafka."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError
from kafka.protocol.consumer import IsolationLevel, OffsetSpec

from streamer.client.reading import Reader, Scanner
from streamer.errors import Unreachable, UserError
from streamer.settings import Settings
from topics.admin import TopicError, ensure_topics
from topics.codec import Origin

_CONNECT_WITHIN_MS = 5_000
_COORDINATOR_WITHIN = 20.0
_IN_FLIGHT = 2_000


class Cluster:
    """Open one with `connect`."""

    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self.settings = settings
        self.topics = settings.topics
        self._stack = stack
        self._options = _options(settings, _CONNECT_WITHIN_MS)
        self._admin = stack.enter_context(_admin(settings, _CONNECT_WITHIN_MS))
        _ensure(self._admin, settings)
        self._producer: KafkaProducer | None = None

    def reader(self, topic: str, *, from_start: bool = False) -> Reader:
        return Reader(self._consumer(fetch_max_wait_ms=20), topic, from_start)

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self._consumer(fetch_max_wait_ms=2, max_partition_fetch_bytes=2**18))

    def _consumer(self, **options: Any) -> KafkaConsumer:
        consumer = KafkaConsumer(
            **self._options,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            **options,
        )
        return self._stack.enter_context(consumer)

    def produce(
        self,
        topic: str,
        messages: Iterable[tuple],
        acknowledged: Callable[[Origin], None] = lambda origin: None,
    ) -> None:
        """Send (key, value) or (key, value, headers). What was sent has arrived when this ends."""
        if self._producer is None:
            self._producer = self._stack.enter_context(KafkaProducer(**self._options))
        sends: list[Any] = []

        def wait() -> None:
            for send in sends:  # flush() would hide a failure
                stored = send.get()
                acknowledged(Origin(stored.topic, stored.partition, stored.offset))
            sends.clear()

        try:
            for key, value, *headers in messages:
                key = key.encode() if isinstance(key, str) else key
                sends.append(self._producer.send(topic, value, key, *headers))
                if len(sends) == _IN_FLIGHT:
                    wait()
        finally:
            wait()

    def is_running(self, agent: str) -> bool:
        """Whether any worker has joined this agent's group."""
        group = self.topics.group(agent)
        if group not in {found["group_id"] for found in _retried(self._admin.list_groups)}:
            return False
        return bool(_retried(lambda: self._admin.describe_groups([group]))[group]["members"])

    def topics_read(self, agent: str) -> set[str]:
        """Those in which the agent's group has committed."""
        group = self.topics.group(agent)
        offsets = _retried(lambda: self._admin.list_group_offsets({group: None}))[group]
        return {partition.topic for partition in offsets}

    def delete_group(self, agent: str) -> None:
        """A group that does not exist is no error."""
        group = self.topics.group(agent)
        outcome = _retried(lambda: self._admin.delete_groups([group]))[group]
        if outcome not in ("OK", "GroupIdNotFoundError"):
            raise UserError(f"the broker did not delete the group {group} ({outcome})")

    def backlog(self, agent: str, topic: str) -> Callable[[], int]:
        """A counter of the records, among those in the topic now, that the agent has left."""
        (described,) = self._admin.describe_topics([topic])
        partitions = [TopicPartition(topic, p["partition_index"]) for p in described["partitions"]]
        starts, ends = (
            self._admin.list_partition_offsets(
                dict.fromkeys(partitions, spec), IsolationLevel.READ_COMMITTED
            )
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        group = self.topics.group(agent)

        def remaining() -> int:
            done = starts | _retried(lambda: self._admin.list_group_offsets({group: None}))[group]
            return sum(
                max(0, ends[tp].offset - max(done[tp].offset, starts[tp].offset))
                for tp in partitions
            )

        return remaining


def _retried(ask: Callable[[], Any]) -> Any:
    """A broker that has just started has no group coordinator yet."""
    deadline = time.monotonic() + _COORDINATOR_WITHIN
    while True:
        try:
            return ask()
        except KafkaError as error:
            if not error.retriable or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def wait_for(condition: Callable[[], Any], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


@contextmanager
def connect(settings: Settings) -> Iterator[Cluster]:
    """The topics are created and verified first."""
    with explained(settings), ExitStack() as stack:
        yield Cluster(settings, stack)


def prepare_topics(settings: Settings) -> None:
    """For the worker, which waits longer: it is often started together with its broker."""
    with explained(settings), _admin(settings, 3 * _CONNECT_WITHIN_MS) as admin:
        _ensure(admin, settings)


def _ensure(admin: KafkaAdminClient, settings: Settings) -> None:
    if not settings.standin:
        ensure_topics(admin, settings.topics.specs(settings.partitions))


def _options(settings: Settings, within_ms: int) -> dict[str, Any]:
    return {
        "bootstrap_servers": settings.servers,
        "bootstrap_timeout_ms": within_ms,
        # kafka-python cannot read the stand-in's answer when it negotiates a version.
        "api_version": (2, 3) if settings.standin else None,
    }


def _admin(settings: Settings, within_ms: int) -> KafkaAdminClient:
    try:
        return KafkaAdminClient(**_options(settings, within_ms))
    except KafkaError:
        raise Unreachable(
            f"no Kafka broker answers at {settings.broker}: "
            "start one with `python cli.py broker`, or set SIN_BROKER"
        ) from None


@contextmanager
def explained(settings: Settings) -> Iterator[None]:
    try:
        yield
    except TopicError as error:
        raise UserError(str(error)) from None
    except KafkaError as error:
        raise Unreachable(
            f"Kafka at {settings.broker} failed ({error}): check the broker"
        ) from None
