"""The joiner agent, and the expiry of its windows.

`join` is the window's changelog: a new owner reads a partition from its start, and publishes only
from the committed offset on.
"""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from streamer.agents.base import Agent, Context
from streamer.agents.joiner.window import Joiner
from streamer.clock import now_ms
from streamer.kafka.follower import decoded
from streamer.kafka.group_consumer import Batch
from streamer.kafka.publisher import Outgoing
from topics.plain import PackedItems, decode_packed
from topics.records import JoinBatch

log = logging.getLogger(__name__)

_OVERDRAFT, _LEAST_BYTES = 1.5, 2**20
_LONGEST_PAUSE = 10.0  # seconds between rounds of expiry
_LETTERS_A_ROUND = 100


class JoinerAgent(Agent):
    """Reads `join` into a window for each partition, and writes `evidence` and `dead-letters`."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._expiry = Expiry(context)
        self._windows: dict[TopicPartition, Joiner] = {}
        self._positions: dict[TopicPartition, int] = {}
        self._published: dict[TopicPartition, int] = {}  # earlier records only refill the window
        self._forgettings = 0

    async def start(self) -> None:
        partitions = len(await self.publisher.partitions(self.topics.join))
        self._most_pending = max(self.settings.max_pending // partitions, 1)
        # Above the window's limit, which applies only to what all agents have caught up with.
        self._most_bytes = max(
            int(_OVERDRAFT * self.settings.join_bytes / partitions), _LEAST_BYTES
        )

    async def on_assigned(self, batch: Batch, committed: dict[TopicPartition, int]) -> None:
        """Read new partitions from their start. One that stays here keeps its window."""
        context = self.context
        await context.evidence_log.catch_up()
        starts = await context.offsets.beginnings(committed)
        self._published = committed
        self._windows = {
            tp: self._windows.get(tp) or Joiner(context.ledger, self._most_pending)
            for tp in committed
        }
        self._positions = {tp: max(self._positions.get(tp, 0), starts[tp]) for tp in committed}
        for partition, window in self._windows.items():
            await context.on_state_thread(window.drop, starts[partition])
        batch.positions = dict(self._positions)

    async def process(self, batch: Batch) -> None:
        context = self.context
        outgoing = await context.on_state_thread(self._join, batch.records) if batch.records else []
        await self.publisher.publish(outgoing)
        if self._forgettings != context.ledger.register.forgettings:
            self._forgettings = context.ledger.register.forgettings
            for window in self._windows.values():
                await context.on_state_thread(window.purge)
        self._positions = dict(batch.positions)
        await self._expiry.run(self._windows, self._positions)
        if batch.records and not (batch.more or outgoing):
            await self.scheduler.rest_joiner()

    def _join(self, records: list[ConsumerRecord]) -> list[Outgoing]:
        """Add records to their windows, and return the evidence and dead letters that result."""
        outgoing = []
        for record, entries in decoded(records, _decode):
            if not entries:
                continue
            partition = TopicPartition(record.topic, record.partition)
            window, replay = self._windows[partition], record.offset < self._published[partition]
            joined = window.add(record.offset, len(record.value), entries, replay)
            window.shed(self._most_bytes)
            if not replay:
                outgoing += self.publisher.to_dead_letters(joined.dead)
                outgoing += [
                    Outgoing(self.topics.evidence, statement.key, statement.encode(), 0)
                    for statement in joined.statements
                ]
        return outgoing


def _decode(payload: bytes) -> PackedItems | JoinBatch:
    return decode_packed(payload) or JoinBatch.decode(payload)


@dataclass
class _Round:
    """Everything sent before `at` has been joined once both sets of offsets are passed."""

    at: int
    input_ends: dict[str, dict[TopicPartition, int]]
    join_ends: dict[TopicPartition, int] | None = None


class Expiry:
    """Ends the join window: writes dead letters for unpaired annotations, then trims `join`.

    After an outage, an annotation's item may still be waiting in `items`. So a round notes where
    the input topics end, and expires by that moment's clock once all of it has been joined.

    Kafka deletes a partition only from its start, and only in whole segments that are closed. So
    records that may hold a forgotten item leave early if the deadline is shorter than the window,
    with all before them, and an empty record now and then closes the last segment.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._window = context.settings.join_window
        self._segment_ms = context.settings.segment_ms
        deadline_ms = int(context.settings.erasure_deadline.total_seconds() * 1000)
        self._forgotten_stay_ms = deadline_ms - 2 * self._segment_ms
        self._pause = min(
            self._window.total_seconds() / 4 or 1, self._segment_ms / 4000, _LONGEST_PAUSE
        )
        self._rolled = 0  # the time of the last empty records
        self._due = time.monotonic() + self._pause
        self._round: _Round | None = None

    async def run(
        self, windows: Mapping[TopicPartition, Joiner], positions: Mapping[TopicPartition, int]
    ) -> None:
        """Expire what is out of the windows, if a round is due."""
        if time.monotonic() < self._due or not windows:
            return
        await self._roll_segments(windows)
        at = None
        with _trimming_may_fail():
            at = await self._joined_up_to(positions)
        if at is not None:
            for partition, window in windows.items():
                await self._expire(partition, window, self._oldest_to_keep(window, at))
        self._due = time.monotonic() + self._pause

    def _oldest_to_keep(self, window: Joiner, at: int) -> int:
        """Return the time before which a window's records have to leave."""
        segment_ends = window.forgotten_at + self._segment_ms * 3 // 2
        forgotten = min(segment_ends, at - self._forgotten_stay_ms) if window.forgotten_at else 0
        return max(forgotten, at - int(self._window.total_seconds() * 1000))

    async def _roll_segments(self, windows: Mapping[TopicPartition, Joiner]) -> None:
        if (now := now_ms()) - self._rolled >= self._segment_ms / 2:
            self._rolled, empty = now, JoinBatch(at=now).encode()
            await self._context.publisher.publish(
                Outgoing(tp.topic, None, empty, tp.partition)
                for tp, window in windows.items()
                if window.forgotten_at
            )

    async def _joined_up_to(self, positions: Mapping[TopicPartition, int]) -> int | None:
        """Return the time before which all input has been joined, or None while that is unknown."""
        context, topics = self._context, self._context.topics
        if not self._round:
            at, inputs = now_ms(), context.settings.inputs
            ends = {
                topics.group(agent): await context.offsets.ends(
                    await context.publisher.partitions(*inputs[agent])
                )
                for agent in ("tagger", "intake")
            }
            self._round = _Round(at, ends)
        if self._round.join_ends is None:
            for group, input_ends in self._round.input_ends.items():
                committed = await context.offsets.committed(group, list(input_ends))
                if any(committed[tp] < end for tp, end in input_ends.items()):
                    return None
            self._round.join_ends = await context.offsets.ends(
                await context.publisher.partitions(topics.join)
            )
        if any(position < self._round.join_ends[tp] for tp, position in positions.items()):
            return None
        at, self._round = self._round.at, None
        return at

    async def _expire(self, partition: TopicPartition, window: Joiner, older_than: int) -> None:
        context = self._context
        share = context.settings.join_bytes // len(
            await context.publisher.partitions(partition.topic)
        )
        if (cut := await context.on_state_thread(window.cut, older_than, share)) is None:
            return
        reason = (
            "item_id: no usable item with this id came within the join window "
            f"({self._window}, or {context.settings.join_bytes} bytes); send it inline as item"
        )
        while dead := await context.on_state_thread(window.expire, cut, reason, _LETTERS_A_ROUND):
            await context.publisher.publish(context.publisher.to_dead_letters(dead))
        # From here on, corrections find these items' content in the ledger or not at all.
        await context.evidence_log.catch_up()
        with _trimming_may_fail():
            await context.offsets.delete_before(partition, cut)
        await context.on_state_thread(window.drop, cut)


@contextmanager
def _trimming_may_fail() -> Iterator[None]:
    """Log a Kafka error and go on, for a step whose failure only leaves `join` longer."""
    try:
        yield
    except KafkaError as error:
        log.warning("Could not trim the join topic (%r). `doctor` says what is missing", error)
