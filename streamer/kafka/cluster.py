"""The commands' connection to Kafka."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import (
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    KafkaError,
    TopicAuthorizationFailedError,
)
from kafka.record.default_records import DefaultRecordBatch

from streamer.errors import Denied, Unreachable, UserError
from streamer.kafka.options import client_options
from streamer.kafka.patches import tolerate
from streamer.kafka.probe import answering, lacking
from streamer.kafka.reading import Reader, Scanner
from streamer.ledger.checkpoint import Checkpoint
from streamer.settings import Settings
from topics.admin import Found, TopicError, ensure_topics, survey
from topics.codec import Origin
from topics.specs import TopicSpec

log = logging.getLogger(__name__)

_CONNECT_WITHIN = 5.0
_COORDINATOR_WITHIN = 20.0
_IN_FLIGHT = 2_000


class Cluster:
    """Open one with `connect`."""

    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self.settings = settings
        self.topics = settings.topics
        self._stack = stack
        self.admin = stack.enter_context(_admin(settings, _CONNECT_WITHIN))
        self._producer: KafkaProducer | None = None
        self._ordered = {spec.name for spec in settings.topic_specs() if spec.ordered}

    def reader(
        self, topic: str, *, from_start: bool = False, at: int = 0, **options: Any
    ) -> Reader:
        """`at` is where to start, in a topic of one partition. `options` are kafka-python's."""
        return Reader(self._consumer(**{"fetch_max_wait_ms": 20} | options), topic, from_start, at)

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """That which a worker with the same SIN_HOME keeps."""
        if self.settings.standin:
            return None
        (evidence,) = survey(self.admin, [TopicSpec(self.topics.evidence)])
        return checkpoint_for(self.settings, evidence.identity)

    @cached_property
    def scanner(self) -> Scanner:
        consumer = self._consumer(fetch_max_wait_ms=2, max_partition_fetch_bytes=2**18)
        return Scanner(consumer, time_index=not self.settings.standin)

    def _options(self) -> dict[str, Any]:
        if len(self.settings.servers) == 1:  # no choice to make, so spare a probe and its login
            return client_options(self.settings)
        return _reaching(self.settings, _CONNECT_WITHIN)

    def _consumer(self, **options: Any) -> KafkaConsumer:
        consumer = KafkaConsumer(
            **self._options(),
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            **options,
        )
        tolerate(consumer._fetcher, "_parse_fetched_data", DefaultRecordBatch)
        return self._stack.enter_context(consumer)

    def produce(
        self,
        topic: str,
        messages: Iterable[tuple],
        acknowledged: Callable[[Origin], None] = lambda origin: None,
    ) -> None:
        """Send (key, value) or (key, value, headers). What was sent has arrived when this ends."""
        if self._producer is None:
            self._producer = self._stack.enter_context(KafkaProducer(**self._options()))
        sends: list[Any] = []
        partition = 0 if topic in self._ordered else None  # the stand-in gives every topic four

        def wait() -> None:
            for send in sends:  # flush() would hide a failure
                stored = send.get()
                acknowledged(Origin(stored.topic, stored.partition, stored.offset))
            sends.clear()

        try:
            try:
                for key, value, *headers in messages:
                    key = key.encode() if isinstance(key, str) else key
                    sends.append(
                        self._producer.send(topic, value, key, *headers, partition=partition)
                    )
                    if len(sends) == _IN_FLIGHT:
                        wait()
            finally:
                wait()
        except (TopicAuthorizationFailedError, ClusterAuthorizationFailedError):
            # The second is for a producer that may write to no topic at all.
            raise Denied(f"Write on {topic}") from None

    def groups(self) -> list[str]:
        """The consumer groups that this client may see."""
        return sorted(found["group_id"] for found in _retried(self.admin.list_groups))

    def clients_in(self, group: str) -> list[str]:
        described = _retried(lambda: self.admin.describe_groups([group]))[group]
        return [member["client_id"] for member in described["members"]]

    def is_running(self, agent: str) -> bool:
        """Whether any worker has joined this agent's group."""
        return bool(self.members(agent))

    def members(self, agent: str) -> list[str]:
        """The client ids in this agent's group."""
        group = self.topics.group(agent)
        return self.clients_in(group) if group in self.groups() else []

    def topics_read(self, agent: str) -> set[str]:
        """Those in which the agent's group has committed. The stand-in cannot tell."""
        if self.settings.standin:
            return set()
        group = self.topics.group(agent)
        offsets = _retried(lambda: self.admin.list_group_offsets({group: None}))[group]
        return {partition.topic for partition in offsets}

    def delete_group(self, agent: str) -> None:
        """A group that does not exist is no error."""
        group = self.topics.group(agent)
        outcome = _retried(lambda: self.admin.delete_groups([group]))[group]
        if outcome == GroupAuthorizationFailedError.__name__:
            raise UserError(f"this client lacks the ACL Delete on the group {group}: ask for it")
        if outcome not in ("OK", "GroupIdNotFoundError"):
            raise UserError(f"the broker did not delete the group {group} ({outcome})")

    def backlog(self, agent: str, topic: str) -> Callable[[], int]:
        """A counter of the records, among those in the topic now, that the agent has left."""
        bounds, group = self.scanner.bounds(topic), self.topics.group(agent)

        def remaining() -> int:
            done = _retried(lambda: self.admin.list_group_offsets({group: [*bounds]}))[group]
            return sum(max(0, x.stop - max(done[tp].offset, x.start)) for tp, x in bounds.items())

        return remaining


def checkpoint_for(settings: Settings, identity: str | None) -> Checkpoint | None:
    """Before Kafka 2.8, topics have no identity, and nothing tells one log from another."""
    if identity in (None, "None"):
        return None
    return Checkpoint(settings.home, f"{settings.broker} {settings.topics.evidence}", str(identity))


def _retried(ask: Callable[[], Any]) -> Any:
    """A new broker has no group coordinator yet, and a dead node stays listed for some seconds."""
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
def connect(settings: Settings, *, prepare: bool = True) -> Iterator[Cluster]:
    """With `prepare`, the topics are created and verified first."""
    with explained(settings), ExitStack() as stack:
        cluster = Cluster(settings, stack)
        if prepare:
            _ensure(cluster.admin, settings)
        yield cluster


def prepare_topics(settings: Settings) -> dict[str, str | None]:
    """For the worker, which waits longer: it is often started together with its broker.

    Returns each topic's identity.
    """
    with explained(settings), _admin(settings, 3 * _CONNECT_WITHIN) as admin:
        found = _ensure(admin, settings)
    if lacks := lacking(settings, found, needed=True):
        raise Denied("; ".join(f"{', '.join(what)} on {name}" for name, what in lacks.items()))
    for each in found:
        for note in each.notes:
            log.warning("%s %s", each.spec.name, note)
    return {each.spec.name: each.identity for each in found}


def _ensure(admin: KafkaAdminClient, settings: Settings) -> list[Found]:
    specs = settings.topic_specs()
    return [] if settings.standin else _retried(lambda: ensure_topics(admin, specs))


def _admin(settings: Settings, within: float) -> KafkaAdminClient:
    return KafkaAdminClient(**_reaching(settings, within))


def _reaching(settings: Settings, within: float) -> dict[str, Any]:
    """Of several addresses, kafka-python picks one, and spends all its time on it if it hangs."""
    servers = settings.servers if settings.standin else [answering(settings, within)]
    return client_options(settings) | {"bootstrap_servers": servers}


@contextmanager
def explained(settings: Settings) -> Iterator[None]:
    try:
        yield
    except TopicError as error:
        raise UserError(str(error)) from None
    except TopicAuthorizationFailedError as error:
        names = error.args[0] if error.args and isinstance(error.args[0], set) else ["a topic"]
        raise Denied(f"Read on {', '.join(sorted(names))}") from None
    except GroupAuthorizationFailedError:
        raise Denied(f"Read on the groups {settings.topics.group('*')}") from None
    except KafkaError as error:
        raise Unreachable(
            f"Kafka at {settings.broker} failed ({error}): check the broker, or run `doctor`"
        ) from None
