"""Sending records, and knowing that the broker has them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder

from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.settings import Settings
from streamer.worker.transport.clients import connection, never_create_topics, patiently
from streamer.worker.transport.partitioning import choose_partitions

log = logging.getLogger(__name__)

_BATCH_BYTES, _LEAST_BATCH_BYTES = 2**19, 2**10  # halved until every topic takes it
_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError
_OUT_OF_STEP = (
    *(errors.OutOfOrderSequenceNumber, errors.UnknownProducerId, errors.InvalidProducerEpoch),
    *(errors.ProducerFenced, errors.ProducerClosed),
)
_Pairs = list[tuple[bytes | None, bytes | None]]


class Outgoing(NamedTuple):
    topic: str
    key: str | None
    value: bytes | None
    partition: int | None = None


class Publisher:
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
            for number in sorted(await patiently(partial(self._partitions_for, topic)))
        ]

    async def _partitions_for(self, topic: str) -> set[int]:
        return await self._producer.partitions_for(topic)

    async def publish(self, records: Iterable[Outgoing]) -> None:
        """Returns once the broker has acknowledged every record, and raises if it refuses one."""
        if records := list(records):
            await patiently(lambda: self._send_anew(records))

    def _new_producer(self) -> AIOKafkaProducer:
        producer = AIOKafkaProducer(**connection(self._settings), enable_idempotence=True)
        never_create_topics(producer.client)
        return producer

    async def _send_anew(self, records: list[Outgoing]) -> None:
        """After a failed batch, a producer's sequence has a gap: only a new one can go on."""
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
        """As whole batches: a future for each record would cost more than the record."""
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
