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

from streamer.errors import Denied, Unreachable, UserError
from streamer.kafka.patches import ClientWithoutTopicCreation, patched_consumer
from streamer.kafka.probe import first_answering_address, missing_acls, security_options
from streamer.kafka.reading import Reader
from streamer.ledger.checkpoint import Checkpoint
from streamer.settings import Settings
from topics.admin import TopicError, TopicStatus, apply_advised, ensure_topics, inspect_topics
from topics.codec import Origin
from topics.specs import TopicSpec

log = logging.getLogger(__name__)

_CONNECT_WITHIN = 5.0
_COORDINATOR_WITHIN = 20.0
_IN_FLIGHT = 2_000


class Cluster:
    """Blocking clients for one cluster. Open one with `connect`."""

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
        """Open a reader that follows a topic, from its end or its start.

        `at` is where to start, in a topic of one partition. `options` are kafka-python's.
        """
        reader = Reader(self._consumer(**{"fetch_max_wait_ms": 20} | options))
        reader.follow(topic, from_start, at)
        return reader

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """The ledger's checkpoint that a worker with the same SIN_HOME keeps."""
        if self.settings.standin:
            return None
        (evidence,) = inspect_topics(self.admin, [TopicSpec(self.topics.evidence)])
        return checkpoint_for(self.settings, evidence.identity)

    @cached_property
    def scanner(self) -> Reader:
        """The shared reader for ranges of offsets in any topic."""
        consumer = self._consumer(fetch_max_wait_ms=2, max_partition_fetch_bytes=2**18)
        return Reader(consumer, time_index=not self.settings.standin)

    def _options(self) -> dict[str, Any]:
        if len(self.settings.servers) == 1:  # no choice to make, so spare a probe and its login
            return client_options(self.settings)
        return _options_for_live_broker(self.settings, _CONNECT_WITHIN)

    def _consumer(self, **options: Any) -> KafkaConsumer:
        consumer = patched_consumer(
            **self._options(),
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
        """Send (key, value) or (key, value, headers), and wait until the broker has them all."""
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
        """List the consumer groups that this client may see."""
        return sorted(found["group_id"] for found in _retried(self.admin.list_groups))

    def clients_in(self, group: str) -> list[str]:
        """List the client ids in a consumer group."""
        described = _retried(lambda: self.admin.describe_groups([group]))[group]
        return [member["client_id"] for member in described["members"]]

    def is_running(self, agent: str) -> bool:
        """Tell whether any worker has joined this agent's group."""
        return bool(self.members(agent))

    def members(self, agent: str) -> list[str]:
        """List the client ids in this agent's group."""
        group = self.topics.group(agent)
        return self.clients_in(group) if group in self.groups() else []

    def topics_read(self, agent: str) -> set[str]:
        """Return the topics in which an agent's group has committed. The stand-in cannot tell."""
        if self.settings.standin:
            return set()
        group = self.topics.group(agent)
        offsets = _retried(lambda: self.admin.list_group_offsets({group: None}))[group]
        return {partition.topic for partition in offsets}

    def check_route(self, topic: str) -> None:
        """Refuse a label's route to a topic that is missing, that we read, or that is ours."""
        refusal = self.settings.route_refusal(topic)
        if not refusal and topic in self.topics_read("tagger") | self.topics_read("intake"):
            refusal = "is one that the workers read"  # by settings that this process may lack
        if not refusal and inspect_topics(self.admin, [TopicSpec(topic)])[0].missing:
            refusal = "does not exist"
        if refusal:
            raise UserError(f"the topic {topic} {refusal}: create a topic for the label's items")

    def delete_group(self, agent: str) -> None:
        """Delete an agent's consumer group, if it exists."""
        group = self.topics.group(agent)
        outcome = _retried(lambda: self.admin.delete_groups([group]))[group]
        if outcome == GroupAuthorizationFailedError.__name__:
            raise UserError(f"this client lacks the ACL Delete on the group {group}: ask for it")
        if outcome not in ("OK", "GroupIdNotFoundError"):
            raise UserError(f"the broker did not delete the group {group} ({outcome})")

    def backlog(self, agent: str, topic: str) -> Callable[[], int]:
        """Return a function that counts how many of the present records an agent has left."""
        bounds, group = self.scanner.bounds(topic), self.topics.group(agent)

        def remaining() -> int:
            done = _retried(lambda: self.admin.list_group_offsets({group: [*bounds]}))[group]
            return sum(max(0, x.stop - max(done[tp].offset, x.start)) for tp, x in bounds.items())

        return remaining


def client_options(settings: Settings) -> dict[str, Any]:
    """Return the options that all kafka-python clients share."""
    return {
        "bootstrap_servers": settings.servers,
        "bootstrap_timeout_ms": 5_000,
        # kafka-python cannot read the stand-in's answer when it negotiates a version.
        "api_version": (2, 3) if settings.standin else None,
        "kafka_client": ClientWithoutTopicCreation,
        **security_options(settings),
    }


def checkpoint_for(settings: Settings, identity: str | None) -> Checkpoint | None:
    """Return the checkpoint for the evidence topic with this identity, if it has one.

    Before Kafka 2.8, topics have no identity, and nothing tells one log from another.
    """
    if identity in (None, "None"):
        return None
    return Checkpoint(settings.home, settings.topics.evidence, str(identity))


def _retried(ask: Callable[[], Any]) -> Any:
    """Call `ask` again for a while after an error that may pass.

    A new broker has no group coordinator yet, and a dead node stays listed for some seconds.
    """
    deadline = time.monotonic() + _COORDINATOR_WITHIN
    while True:
        try:
            return ask()
        except KafkaError as error:
            if not error.retriable or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def wait_for(condition: Callable[[], Any], seconds: float) -> bool:
    """Poll until the condition holds, and return whether it did in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


@contextmanager
def connect(settings: Settings, *, prepare: bool = True) -> Iterator[Cluster]:
    """Connect to the cluster. With `prepare`, create and verify the topics first."""
    with explaining_kafka_errors(settings), ExitStack() as stack:
        cluster = Cluster(settings, stack)
        if prepare:
            _ensure(cluster.admin, settings)
        yield cluster


def prepare_topics(settings: Settings) -> dict[str, str | None]:
    """Create and verify the topics and ACLs for a worker, and return each topic's identity.

    It waits longer than a command does, since a worker is often started together with its broker.
    """
    with explaining_kafka_errors(settings), _admin(settings, 3 * _CONNECT_WITHIN) as admin:
        found = apply_advised(admin, _ensure(admin, settings))
    if lacks := missing_acls(settings, found, needed=True):
        raise Denied("; ".join(f"{', '.join(what)} on {name}" for name, what in lacks.items()))
    for each in found:
        for note in each.notes:
            log.warning("%s %s", each.spec.name, note)
    return {each.spec.name: each.identity for each in found}


def _ensure(admin: KafkaAdminClient, settings: Settings) -> list[TopicStatus]:
    specs = settings.topic_specs()
    return [] if settings.standin else _retried(lambda: ensure_topics(admin, specs))


def _admin(settings: Settings, within: float) -> KafkaAdminClient:
    return KafkaAdminClient(**_options_for_live_broker(settings, within))


def _options_for_live_broker(settings: Settings, within: float) -> dict[str, Any]:
    """Return client options that name only an address which answers.

    Of several addresses, kafka-python picks one, and spends all its time on it if it hangs.
    """
    servers = settings.servers if settings.standin else [first_answering_address(settings, within)]
    return client_options(settings) | {"bootstrap_servers": servers}


@contextmanager
def explaining_kafka_errors(settings: Settings) -> Iterator[None]:
    """Turn Kafka's errors into ones that tell the user what to do."""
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
