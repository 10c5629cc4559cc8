"""Sending records, and knowing that the broker has them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.errors import KafkaError
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.producer.message_accumulator import BatchBuilder
from numpy.typing import NDArray

from streamer import metrics
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.kafka.async_clients import connection, retry_through_outage
from streamer.kafka.patches import forbid_topic_creation
from streamer.settings import Settings
from topics.messages import DeadLetter
from topics.records import JoinSide, pack_for_join

log = logging.getLogger(__name__)

_BATCH_BYTES, _LEAST_BATCH_BYTES = 2**19, 2**10  # halved until every topic takes it
_ROUTE_PATIENCE_MS = 8_000  # after which a route counts as broken
_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError
_OUT_OF_STEP = (
    *(errors.OutOfOrderSequenceNumber, errors.UnknownProducerId, errors.InvalidProducerEpoch),
    *(errors.ProducerFenced, errors.ProducerClosed),
)
_Pairs = list[tuple[bytes | None, bytes | None]]


class Outgoing(NamedTuple):
    """A record to send. Without a `partition`, its key chooses one."""

    topic: str
    key: str | bytes | None
    value: bytes | None
    partition: int | None = None


class Unsent(NamedTuple):
    """The records that a topic has not taken. `cause` goes on from "the topic"."""

    records: list[Outgoing]
    cause: str


class Publisher:
    """The worker's idempotent producer, which all agents share."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer = self._new_producer()
        self._batch_bytes = _BATCH_BYTES
        self._renewing = asyncio.Lock()

    async def start(self) -> None:
        await self._producer.start()

    async def stop(self) -> None:
        await self._producer.stop()

    async def partitions(self, *topics: str) -> list[TopicPartition]:
        return [
            TopicPartition(topic, number)
            for topic in topics
            for number in sorted(await retry_through_outage(partial(self._partitions_for, topic)))
        ]

    async def _partitions_for(self, topic: str) -> set[int]:
        return await self._producer.partitions_for(topic)

    async def publish(self, records: Iterable[Outgoing]) -> None:
        """Send records, and wait until the broker has them all. Raise if it refuses one."""
        if records := list(records):
            await retry_through_outage(lambda: self._send_with_retries(records))

    def to_dead_letters(self, letters: Sequence[DeadLetter]) -> list[Outgoing]:
        """Count dead letters in the metrics, and address them to their topic."""
        for letter in letters:
            metrics.dead_letters.labels(letter.kind).inc()
        topic = self._settings.topics.dead_letters
        return [Outgoing(topic, None, letter.encode()) for letter in letters]

    def to_join(
        self, side: JoinSide, entries: Iterable[tuple[str, bytes]], partitions: int
    ) -> list[Outgoing]:
        """Pack (item id, encoded entry) pairs into records for the partitions of `join`."""
        topic, batches = (
            self._settings.topics.join,
            pack_for_join(side, entries, partitions, now_ms()),
        )
        return [Outgoing(topic, None, batch, number) for number, batch in batches]

    def _new_producer(self) -> AIOKafkaProducer:
        producer = AIOKafkaProducer(**connection(self._settings), enable_idempotence=True)
        forbid_topic_creation(producer.client)
        return producer

    async def _send_with_retries(self, records: list[Outgoing]) -> None:
        """Send again after a recoverable failure, in smaller batches if they were too large.

        After a failed batch, a producer's sequence has a gap: only a new one can go on.
        """
        while True:
            producer, size = self._producer, self._batch_bytes
            try:
                return await self._send(producer, records)
            except _TOO_LARGE:
                if size <= _LEAST_BATCH_BYTES:
                    largest = max(records, key=lambda record: len(record.value or b""))
                    raise UserError(
                        f"{largest.topic} refuses a record of {len(largest.value or b''):,} bytes: "
                        "raise its max.message.bytes to Kafka's default, 1048588"
                    ) from None
                self._batch_bytes = min(self._batch_bytes, size // 2)
            except _OUT_OF_STEP as error:
                log.warning("Sending again with a new producer, after %r", error)
            await self._renew(producer)

    async def _renew(self, failed: AIOKafkaProducer) -> None:
        async with self._renewing:
            if failed is self._producer:
                fresh = self._new_producer()
                try:
                    await fresh.start()
                except BaseException:
                    await fresh.stop()
                    raise
                self._producer = fresh
                with suppress(KafkaError):  # other agents' batches still get their answers
                    await failed.stop()

    async def _send(self, producer: AIOKafkaProducer, records: list[Outgoing]) -> None:
        """Send whole batches, since a future for each record would cost more than the record."""
        shares, sends = await _by_partition(producer, records), []
        try:
            for (topic, partition), pairs in shares.items():
                for batch in _batches(pairs, self._batch_bytes):
                    sends.append(await producer.send_batch(batch, topic, partition=partition))
        finally:
            outcomes = await asyncio.gather(*sends, return_exceptions=True)
        if failures := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
            raise min(failures, key=lambda failure: isinstance(failure, _OUT_OF_STEP))


class RoutePublisher:
    """The producer for labels' routes, which connects at its first use.

    It is not the worker's own, so that a broken route holds up no other agent. Nor is it
    idempotent, since such a producer never gives a record up, even after its route was unset.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def stop(self) -> None:
        if self._producer:
            await self._producer.stop()

    async def attempt(
        self, records: list[Outgoing], shrink: Callable[[bytes], bytes]
    ) -> Unsent | None:
        """Send records to their one topic, in order, and return those that it did not take.

        A value that is too large for the topic is replaced by what `shrink` makes of it.
        """
        try:
            producer = await self._started()
            shares = await _by_partition(producer, records)
        except KafkaError as error:
            return Unsent(records, _cause(error))
        sends = (_send_in_order(producer, *place, x, shrink) for place, x in shares.items())
        if not (causes := list(filter(None, await asyncio.gather(*sends)))):
            return None
        left = (pair for pairs in shares.values() for pair in pairs)
        return Unsent([Outgoing(records[0].topic, *pair) for pair in left], causes[0])

    async def _started(self) -> AIOKafkaProducer:
        async with self._starting, AsyncExitStack() as if_it_fails:
            if not self._producer:
                options = {"acks": "all", "request_timeout_ms": _ROUTE_PATIENCE_MS}
                producer = AIOKafkaProducer(**connection(self._settings), **options)
                forbid_topic_creation(producer.client)
                if_it_fails.push_async_callback(producer.stop)
                await producer.start()
                if_it_fails.pop_all()
                self._producer = producer
            return self._producer


async def _send_in_order(
    producer: AIOKafkaProducer,
    topic: str,
    partition: int,
    pairs: _Pairs,
    shrink: Callable[[bytes], bytes],
) -> str | None:
    """Remove each pair once the partition has it. If that fails, return the cause."""
    most = len(pairs)
    while pairs:
        batch = next(_batches(pairs[:most], _BATCH_BYTES))
        count, (key, value) = batch.record_count(), pairs[0]
        try:
            await (await producer.send_batch(batch, topic, partition=partition))
        except _TOO_LARGE as error:
            most = max(count // 2, 1)
            if count == 1:
                pairs[0] = key, shrink(value or b"")
                if pairs[0][1] == value:
                    return _cause(error)
                log.warning("An item is too large for %s, and goes there without content", topic)
        except KafkaError as error:
            return _cause(error)
        else:
            del pairs[:count]
            most = 2 * count
    return None


def _cause(error: KafkaError) -> str:
    if isinstance(error, errors.UnknownTopicOrPartitionError | errors.NotLeaderForPartitionError):
        return "does not exist, or has no leader"
    if isinstance(error, errors.TopicAuthorizationFailedError):
        return "needs the ACL Write"
    return f"takes no records ({type(error).__name__})"


async def _by_partition(
    producer: AIOKafkaProducer, records: list[Outgoing]
) -> dict[tuple[str, int], _Pairs]:
    shares: dict[tuple[str, int], _Pairs] = defaultdict(list)
    by_key: dict[str, _Pairs] = defaultdict(list)
    for topic, key, value, partition in records:
        share = by_key[topic] if partition is None else shares[topic, partition]
        share.append((key.encode() if isinstance(key, str) else key, value))
    for topic, pairs in by_key.items():
        count = len(await producer.partitions_for(topic))
        chosen = choose_partitions([key for key, _ in pairs], count)
        for partition, pair in zip(chosen, pairs, strict=True):
            shares[topic, partition].append(pair)
    return shares


def _batches(pairs: _Pairs, size: int) -> Iterator[BatchBuilder]:
    batch, now = BatchBuilder(size, 0), now_ms()
    for key, value in pairs:
        while batch.append(key=key, value=value, timestamp=now) is None:  # never when empty
            yield batch
            batch = BatchBuilder(size, 0)
    yield batch


_WORTH_AN_ARRAY = 16
_SEED, _FACTOR = 0x9747B28C, np.uint32(0x5BD1E995)


def choose_partitions(keys: Sequence[bytes | None], count: int) -> list[int]:
    """Choose each key's partition as Java's client does: by murmur2, or at random for None."""
    by_length: dict[int, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        by_length[len(key or b"")].append(row)
    chosen, choose = np.empty(len(keys), int), DefaultPartitioner()
    for length, rows in by_length.items():
        if length and len(rows) >= _WORTH_AN_ARRAY:
            joined = np.frombuffer(b"".join([keys[row] or b"" for row in rows]), np.uint8)
            chosen[rows] = (_murmur2(joined.reshape(-1, length)) & 0x7FFFFFFF) % count
        else:
            chosen[rows] = [choose(keys[row], range(count), None) for row in rows]
    return chosen.tolist()


def _murmur2(keys: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """Hash keys of one length: (keys, length) -> (keys,)."""
    count, length = keys.shape
    padded = np.zeros((count, length // 4 * 4 + 4), np.uint8)
    padded[:, :length] = keys
    words = padded.view("<u4").T
    mixed = words[:-1] * _FACTOR
    hashes = np.full(count, _SEED ^ length, np.uint32)
    for word in (mixed ^ (mixed >> 24)) * _FACTOR:
        hashes = (hashes * _FACTOR) ^ word
    if length % 4:
        hashes = (hashes ^ words[-1]) * _FACTOR
    hashes = (hashes ^ (hashes >> 13)) * _FACTOR
    return (hashes ^ (hashes >> 15)).astype(np.uint32)
