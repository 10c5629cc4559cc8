"""The end of the join window: dead letters for unpaired annotations, then trimming `join`."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from streamer.agents.context import Context
from streamer.agents.joiner.window import Joiner
from streamer.clock import now_ms

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 10.0
_LETTERS_A_ROUND = 100


@dataclass
class _Round:
    """Everything sent before `at` has been joined once both sets of offsets are passed."""

    at: int
    input_ends: dict[str, dict[TopicPartition, int]]
    join_ends: dict[TopicPartition, int] | None = None


class Expiry:
    """Time expires only what has had its chance.

    After an outage, an annotation's item may still be waiting in `items`. So a round notes where
    the input topics end, and expires by that moment's clock once all of it has been joined.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._window = context.settings.join_window
        self._pause = min(self._window.total_seconds() / 4 or 1, _LONGEST_PAUSE)
        self._due = time.monotonic() + self._pause
        self._round: _Round | None = None

    async def run(
        self, windows: Mapping[TopicPartition, Joiner], positions: Mapping[TopicPartition, int]
    ) -> None:
        if time.monotonic() < self._due or not windows:
            return
        at = None
        with _next_time():
            at = await self._joined_up_to(positions)
        if at is not None:
            older_than = at - int(self._window.total_seconds() * 1000)
            for partition, window in windows.items():
                await self._expire(partition, window, older_than)
        self._due = time.monotonic() + self._pause

    async def _joined_up_to(self, positions: Mapping[TopicPartition, int]) -> int | None:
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
        if (cut := await context.in_state(window.cut, older_than, share)) is None:
            return
        reason = (
            "item_id: no usable item with this id came within the join window "
            f"({self._window}, or {context.settings.join_bytes} bytes); send it inline as item"
        )
        while dead := await context.in_state(window.expire, cut, reason, _LETTERS_A_ROUND):
            await context.publisher.publish(context.to_dead_letters(dead))
        # From here on, corrections find these items' content in the ledger or not at all.
        await context.evidence_log.catch_up()
        with _next_time():
            await context.offsets.delete_before(partition, cut)
        await context.in_state(window.drop, cut)


@contextmanager
def _next_time() -> Iterator[None]:
    """For steps whose failure only leaves `join` longer. Publishing is not one of them."""
    try:
        yield
    except KafkaError as error:
        log.warning("Could not trim the join topic (%r). `doctor` says what is missing", error)
