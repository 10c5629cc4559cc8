"""A consumer group that feeds a Faust agent with batches, and commits only what is finished."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import (
    CommitFailedError,
    GroupAuthorizationFailedError,
    KafkaError,
    TopicAuthorizationFailedError,
)

from streamer.kafka.async_clients import new_consumer, obstructed, retry_through_outage
from streamer.kafka.patches import disable_prefetch_backoff
from streamer.settings import Settings
from topics.specs import client_with_model

log = logging.getLogger(__name__)

_TICK, _SOON = 0.5, 0.02  # seconds that a fetch waits: usually, and after `again_soon`
_STALLED_AFTER = 300.0
_COMMIT_EVERY = 0.1
_LAST_COMMIT_WITHIN = 5.0


_SECONDS_A_BATCH = 0.5
_FEWEST, _MOST = 32, 4096
_A_PASS = 512  # items that a model scores at once. A few more would cost a whole further pass


class BatchLimit:
    """Limits a batch to the records that take about half a second. It never waits to fill.

    That spreads the round trips thinly, and bounds how long a rebalance or a new label waits.
    """

    def __init__(self) -> None:
        self.records = _FEWEST

    def took(self, records: int, seconds: float) -> None:
        """Adjust the limit to how long a batch took."""
        # A batch that was neither full nor slow says nothing: its time is mostly round trips.
        if records >= self.records or (records and seconds > _SECONDS_A_BATCH):
            fitting = int(records * _SECONDS_A_BATCH / max(seconds, 1e-6))
            fitting -= fitting % _A_PASS if fitting > _A_PASS else 0
            self.records = max(min(fitting, 4 * self.records, _MOST), _FEWEST)


@dataclass
class Batch:
    """The records that have arrived. The next batch waits for `acknowledge`.

    `positions` follow the records, and are what gets committed: an agent may lower them. The first
    batch after a rebalance has no records. It carries `assigned`, the committed offset of each
    partition, and the agent may set `positions` to where it wants to start reading.
    """

    records: list[ConsumerRecord]
    positions: dict[TopicPartition, int]
    assigned: dict[TopicPartition, int] | None = None
    more: bool = False  # whether further records were waiting, now or a batch ago
    again_soon: bool = False  # for an agent to set, while it watches for something else
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def acknowledge(self) -> None:
        """Allow the commit. Call it once the broker has all that these records caused."""
        self.done.set()


class GroupConsumer(ConsumerRebalanceListener):
    """Delivers a consumer group's records in batches, and commits the acknowledged ones.

    One batch is in flight at a time, which bounds memory and keeps partitions in order. When
    nothing arrives for half a second, the agent gets an empty batch.
    """

    def __init__(
        self,
        settings: Settings,
        topics: list[str],
        group: str,
        deliver: Callable[[Batch], Awaitable[None]],
        model: str,
        shots: int | None = None,
    ) -> None:
        self._consumer: AIOKafkaConsumer = new_consumer(
            settings,
            group_id=group,
            client_id=client_with_model(model, shots),
            session_timeout_ms=10_000,
            heartbeat_interval_ms=1_000,
            rebalance_timeout_ms=300_000,
            max_poll_interval_ms=3_600_000,
        )
        self._topics = topics
        self._deliver = deliver
        self._wait = _TICK
        self._limit = BatchLimit()
        self._busy = asyncio.Lock()
        self._uncommitted = asyncio.Event()
        self._stopping = False
        self._behind = False
        self._newly_assigned: list[TopicPartition] | None = None
        self._finished: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._rewound: set[TopicPartition] = set()  # since the last fetch began
        self._unread: set[TopicPartition] = set()  # in which the group has never committed
        self.owning = False
        self.gaps: dict[TopicPartition, range] = {}  # the widest run of offsets that never came

    async def run(self) -> None:
        """Join the group, and deliver batches until cancelled."""
        self._consumer.subscribe(self._topics, listener=self)
        async with self._consumer, asyncio.TaskGroup() as tasks:
            disable_prefetch_backoff(self._consumer)
            tasks.create_task(self._keep_committing())
            while True:
                await self._deliver_next()

    async def drain(self) -> None:
        """Finish and commit the batch in flight. The caller then cancels `run`."""
        self._stopping = True
        await self.on_partitions_revoked(set())

    async def rewind(self, topic: str) -> None:
        """Go back to the start of a topic that was made again, where old offsets mean nothing."""
        async with self._busy:
            for tp in [tp for tp in self._finished if tp.topic == topic]:
                self._consumer.seek(tp, 0)
                self._finished[tp], self._committed[tp] = 0, -1
                self._uncommitted.set()
                self._rewound.add(tp)

    def lag(self) -> int:
        """Count the unfinished offsets in this worker's partitions, as of the last fetch."""
        return self._lag_after(self._finished) if self.owning else 0

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._newly_assigned = sorted(assigned)

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        async with self._busy:
            self.owning, self._newly_assigned = False, None
            with suppress(TimeoutError):
                await asyncio.wait_for(self._commit(), _LAST_COMMIT_WITHIN)
            self._finished, self._committed = {}, {}

    def _lag_after(self, positions: dict[TopicPartition, int]) -> int:
        ends = {
            tp: self._consumer.last_stable_offset(tp) or 0 for tp in self._consumer.assignment()
        }
        return sum(max(end - positions.get(tp, end), 0) for tp, end in ends.items())

    async def _deliver_next(self) -> None:
        wait, most = self._wait if self.owning else _SOON, self._limit.records
        fetched = await retry_through_outage(
            partial(self._consumer.getmany, timeout_ms=wait * 1000, max_records=most)
        )
        async with self._busy:
            for tp in self._rewound & self._consumer.assignment():
                fetched.pop(tp, None)
                self._consumer.seek(tp, 0)
            self._rewound.clear()
            if self._stopping:
                return
            if self._newly_assigned is not None:
                await self._take_over(self._newly_assigned)
            elif self.owning:
                records = [record for records in fetched.values() for record in records]
                # Unlike the last offset, the position passes transaction markers too.
                positions = {tp: await self._position(tp) for tp in self._finished}
                self._note_gaps(fetched, positions)
                # The last batch of a fetch cannot know what has come since: it takes two to clear.
                was_behind, self._behind = (
                    self._behind,
                    bool(records and self._lag_after(positions)),
                )
                began, more = time.monotonic(), self._behind or was_behind
                batch = await self._hand_over(Batch(records, positions, more=more))
                self._limit.took(len(records), time.monotonic() - began)
                for tp, position in batch.positions.items():
                    self._finished[tp] = max(self._finished[tp], position)
                if self._finished != self._committed:
                    self._uncommitted.set()

    async def _position(self, partition: TopicPartition) -> int:
        """Return a partition's position. One without a leader must not hold up the rest."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_TICK):
                return await self._consumer.position(partition)
        return self._finished[partition]

    def _note_gaps(
        self, fetched: dict[TopicPartition, list[ConsumerRecord]], ends: dict[TopicPartition, int]
    ) -> None:
        for tp, end in ends.items():
            gap = range(self._finished[tp], fetched[tp][0].offset if fetched.get(tp) else end)
            if tp in self._unread:
                self._unread -= {tp} if end > gap.start else set()
            elif len(gap) > len(self.gaps.get(tp, ())):
                self.gaps[tp] = gap

    async def _take_over(self, partitions: list[TopicPartition]) -> None:
        """Tell the agent of its new partitions, and start reading where it asks."""
        found = {
            tp: await retry_through_outage(partial(self._consumer.committed, tp))
            for tp in partitions
        }
        committed = {tp: offset or 0 for tp, offset in found.items()}
        self._unread = {tp for tp, offset in found.items() if offset is None}
        self._finished, self._committed = dict(committed), dict(committed)
        batch = await self._hand_over(Batch([], {}, assigned=committed))
        for tp, position in batch.positions.items():
            self._consumer.seek(tp, position)
        self._consumer.resume(*partitions)
        self.owning, self._newly_assigned = True, None

    async def _hand_over(self, batch: Batch) -> Batch:
        """Deliver a batch, and wait until the agent acknowledges it."""
        with obstructed(_STALLED_AFTER) as say:
            say(f"a batch of {', '.join(self._topics)} has taken over {_STALLED_AFTER:.0f} s")
            await self._deliver(batch)
            await batch.done.wait()
        self._wait = _SOON if batch.again_soon else _TICK
        return batch

    async def _keep_committing(self) -> None:
        while True:
            await self._uncommitted.wait()
            self._uncommitted.clear()
            await self._commit()
            await asyncio.sleep(_COMMIT_EVERY)

    async def _commit(self) -> None:
        committed = self._committed
        due = {tp: offset for tp, offset in self._finished.items() if offset > committed[tp]}
        if not due:
            return
        try:
            await self._consumer.commit(due)
        except (GroupAuthorizationFailedError, TopicAuthorizationFailedError):
            raise
        except KafkaError as error:
            # The partitions are moving. Their next owner repeats some work, which is harmless.
            log.debug("Commit to %s failed: %r", self._topics, error)
        else:
            committed.update(due)


async def skip_backlog(settings: Settings, group: str, ends: dict[TopicPartition, int]) -> None:
    """Start a group that has never committed at `ends`; leave any other as it is."""
    async with new_consumer(settings, group_id=group) as consumer:
        consumer.assign(list(ends))
        if all([await consumer.committed(tp) is None for tp in ends]):
            # Refused if the group has members, and then one of them has done this.
            with suppress(CommitFailedError):
                await consumer.commit(ends)
