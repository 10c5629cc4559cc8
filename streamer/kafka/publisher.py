"""Sending records, and knowing that the broker has them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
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
from streamer.kafka.rekey import pack_for_join
from streamer.settings import Settings
from topics.messages import DeadLetter
from topics.records import JoinSide

log = logging.getLogger(__name__)

_BATCH_BYTES, _LEAST_BATCH_BYTES = 2**19, 2**10  # halved until every topic takes it
_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError
_OUT_OF_STEP = (
    *(errors.OutOfOrderSequenceNumber, errors.UnknownProducerId, errors.InvalidProducerEpoch),
    *(errors.ProducerFenced, errors.ProducerClosed),
)
_Pairs = list[tuple[bytes | None, bytes | None]]


class Outgoing(NamedTuple):
    """A record to send. Without a `partition`, its key chooses one."""

    topic: str
    key: str | None
    value: bytes | None
    partition: int | None = None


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
        shares: dict[tuple[str, int], _Pairs] = defaultdict(list)
        by_key: dict[str, _Pairs] = defaultdict(list)
        for topic, key, value, partition in records:
            share = by_key[topic] if partition is None else shares[topic, partition]
            share.append((None if key is None else key.encode(), value))
        for topic, pairs in by_key.items():
            count = len(await producer.partitions_for(topic))
            chosen = choose_partitions([key for key, _ in pairs], count)
            for partition, pair in zip(chosen, pairs, strict=True):
                shares[topic, partition].append(pair)
        sends = []
        try:
            for (topic, partition), pairs in shares.items():
                for batch in self._batches(pairs):
                    sends.append(await producer.send_batch(batch, topic, partition=partition))
        finally:
            outcomes = await asyncio.gather(*sends, return_exceptions=True)
        if failures := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
            raise min(failures, key=lambda failure: isinstance(failure, _OUT_OF_STEP))

    def _batches(self, pairs: _Pairs) -> Iterator[BatchBuilder]:
        batch, now = BatchBuilder(self._batch_bytes, 0), now_ms()
        for key, value in pairs:
            while batch.append(key=key, value=value, timestamp=now) is None:  # never when empty
                yield batch
                batch = BatchBuilder(self._batch_bytes, 0)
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
