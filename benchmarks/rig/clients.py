"""A run's own clients: sending input, and watching how far the workers have come."""

import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    ConsumerGroupState,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from topics.specs import TopicSpec

T = TypeVar("T")

_PATIENCE = 120
_ASK_WITHIN = 5
UNLIMITED_QUEUE = {"queue.buffering.max.messages": 0}  # no limit


class KafkaClients:
    """A producer, an admin client and consumers. Creating them creates the topics."""

    def __init__(self, broker: str, specs: list[TopicSpec]) -> None:
        """Creates the topics."""
        self._options: dict[str, Any] = {
            "bootstrap.servers": broker,
            "log_level": 0,
            "reconnect.backoff.max.ms": 500,
        }
        self._connect()
        self._producer = Producer(
            self._options | {"enable.idempotence": True, "linger.ms": 50, **UNLIMITED_QUEUE}
        )
        self.partitions = {s.name: [(s.name, n) for n in range(s.partitions)] for s in specs}
        topics = [NewTopic(s.name, s.partitions, config={**s.advised, **s.configs}) for s in specs]
        for created in self._admin.create_topics(topics).values():
            created.result()
        self.sent = dict.fromkeys(self.partitions, 0)

    def close(self) -> None:
        for consumer in self._consumers.values():
            consumer.close()

    def send(
        self,
        topic: str,
        messages: Iterable[tuple[int, str | bytes | None, bytes | None]],
        ts: int = 0,
        headers: Any = None,
    ) -> None:
        """Send (partition, key, value) messages, stamped `ts` or now, and await delivery."""
        errors: list[Any] = []
        for partition, key, value in messages:
            self._producer.produce(
                topic,
                value,
                key,
                partition,
                timestamp=ts,
                headers=headers,
                on_delivery=lambda error, _: errors.append(error),
            )
        if self._producer.flush(_PATIENCE) or any(errors):
            raise TimeoutError(f"the broker did not take all input for {topic}: {set(errors)}")
        self.sent[topic] += len(errors)

    def compress(self) -> None:
        """Compress from now on. Kafka's limit on a record holds for its compressed size."""
        self._producer = Producer(
            self._options | {"compression.type": "zstd", "message.max.bytes": 2**23}
        )

    def add_partitions(self, topic: str, more: int) -> None:
        count = len(self.partitions[topic]) + more
        self._admin.create_partitions([NewPartitions(topic, count)])[topic].result()
        while len(self._producer.list_topics(topic, _PATIENCE).topics[topic].partitions) < count:
            time.sleep(0.2)
        self.partitions[topic] = [(topic, n) for n in range(count)]
        self._reconnect()  # or `ends` would miss the new partitions for five minutes

    def leader(self, topic: str) -> int:
        """Find the node that leads the topic's first partition."""
        return self._topics()[topic].partitions[0].leader

    def in_sync(self) -> bool:
        partitions = (x for topic in self._topics().values() for x in topic.partitions.values())
        return all(x.leader >= 0 and len(x.isrs) == len(x.replicas) for x in partitions)

    def _topics(self) -> Any:
        return self._retried(lambda: self._admin.list_topics(timeout=_ASK_WITHIN).topics)

    def written(self, topic: str) -> int:
        """Count the records that the topic has ever had."""
        return sum(end.offset for end in self.ends(topic))

    def ends(self, topic: str) -> list[TopicPartition]:
        """Find each partition's end offset."""
        # The admin client's `list_offsets` is refused once a restart has raised the leader epoch.
        asked = [TopicPartition(*tp, OFFSET_END) for tp in self.partitions[topic]]
        return self._retried(lambda: self._consumer().offsets_for_times(asked, _ASK_WITHIN))

    def uncommitted(self, group: str, topic: str) -> int:
        """Count the topic's records that the group has not committed."""
        # The admin client can crash the process on this question, if the coordinator has moved.
        asked = [TopicPartition(*tp) for tp in self.partitions[topic]]
        done = self._retried(lambda: self._consumer(group).committed(asked, _ASK_WITHIN))
        return self.written(topic) - sum(max(tp.offset, 0) for tp in done)

    def owners(self, group: str) -> dict[str, list[int]]:
        """List each member's partitions. Empty during a rebalance."""

        def describe() -> Any:
            answers = self._admin.describe_consumer_groups([group], request_timeout=_ASK_WITHIN)
            return answers[group].result()

        found = self._retried(describe)
        if found.state != ConsumerGroupState.STABLE:
            return {}
        return {
            member.member_id: [tp.partition for tp in member.assignment.topic_partitions]
            for member in found.members
        }

    def _consumer(self, group: str = "unused") -> Consumer:
        """Get a consumer that only asks for offsets, and never joins the group."""
        if group not in self._consumers:
            options = {"group.id": group, "enable.auto.commit": False}
            self._consumers[group] = Consumer(self._options | options)
        return self._consumers[group]

    def _connect(self) -> None:
        self._admin = AdminClient(self._options)
        self._consumers: dict[str, Consumer] = {}

    def _reconnect(self) -> None:
        self.close()
        self._connect()

    def _retried(self, ask: Callable[[], T]) -> T:
        """Retry on new clients, since those that saw a broker restart can stay stuck."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return ask()
            except KafkaException as error:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the broker does not answer: {error}") from None
            time.sleep(0.2)
            self._reconnect()
