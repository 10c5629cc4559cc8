"""The backfiller agent, which tags past items again.

Each batch does one step. The step's progress comes back as a record, which starts the next.
"""

import asyncio
import time
from functools import partial
from typing import NamedTuple

from aiokafka import TopicPartition

from streamer import metrics
from streamer.agents.backfiller.tasks import Tasks, amend, scope
from streamer.agents.base import Agent, Context
from streamer.agents.tagger.items import Arrival, read_items
from streamer.agents.tagger.outputs import RoutesChanged, flat_rows, send_routed, to_routes
from streamer.agents.tagger.predictions import predict
from streamer.heads.store import Served
from streamer.kafka.async_clients import retry_through_outage
from streamer.kafka.follower import decoded, read_latest, read_some
from streamer.kafka.group_consumer import Batch
from streamer.kafka.publisher import Outgoing
from streamer.ledger.scratch import scratch_database
from topics.codec import key_text
from topics.messages import Prediction
from topics.plain import PlainItem
from topics.tasks import Backfill, decode_task

_RECORDS_A_STEP, _RECORDS_A_LOOK = 512, 4096
_SECONDS_A_LOOK = 2.0
_ITEMS_A_TURN = 512


class Changes(NamedTuple):
    """What a run of records holds. `deleted` has each deleted row's id and offset."""

    arrivals: list[Arrival]
    deleted: dict[str, int]
    refused: int = 0
    next: int = 0  # the offset that follows


async def _read(
    context: Context, partition: TopicPartition, start: int, end: int, most: int
) -> Changes:
    records, following = await retry_through_outage(
        partial(read_some, context.settings, partition, start, end, most)
    )
    deleted: dict[str, int] = {}
    read = partial(read_items, records, context.model, context.feeds, context.identities, deleted)
    arrivals, refused = await retry_through_outage(partial(asyncio.to_thread, read))
    return Changes(arrivals, deleted, len(refused), following)


class LookAhead:
    """Each id's last offset in a partition, so that a backfill puts back no old or deleted row."""

    def __init__(
        self, context: Context, backfill: str, partition: TopicPartition, start: int
    ) -> None:
        self.backfill, self.partition = backfill, partition
        self._context, self._position = context, start
        self._db = scratch_database("CREATE TABLE last (id TEXT PRIMARY KEY, at INTEGER)")

    def is_last(self, item_id: str, offset: int) -> bool:
        """Tell whether no later version of the item, and no deletion, has been read."""
        query = "SELECT 1 FROM last WHERE id = ? AND at > ?"
        return not self._db.execute(query, [item_id, offset]).fetchone()

    async def advance(self) -> bool:
        """Read on for a moment, and tell whether that reached the partition's end."""
        end, due = await self._end(), time.monotonic() + _SECONDS_A_LOOK
        while self._position < end and time.monotonic() < due:
            await self._read_on(end)
        return self._position >= end

    async def overtaking(self, done: Changes) -> Changes:
        """Read to the partition's end, and return what has become of these items since."""
        ids, end = {x.item.id for x in done.arrivals} | done.deleted.keys(), await self._end()
        found = Changes([], {})
        while self._position < end:
            changes = await self._read_on(end)
            found.arrivals.extend(x for x in changes.arrivals if x.item.id in ids)
            found.deleted.update((x, at) for x, at in changes.deleted.items() if x in ids)
        return found

    async def _end(self) -> int:
        return (await self._context.offsets.ends([self.partition]))[self.partition]

    async def _read_on(self, end: int) -> Changes:
        changes = await _read(self._context, self.partition, self._position, end, _RECORDS_A_LOOK)
        offsets = {x.item.id: x.offset for x in changes.arrivals} | changes.deleted
        self._db.executemany("REPLACE INTO last VALUES (?, ?)", offsets.items())
        self._position = changes.next
        return changes


class BackfillerAgent(Agent):
    """Reads `tasks` and past `items`. Writes `predictions`, flat rows, routes, and its progress."""

    _tasks: Tasks | None = None  # only while this worker has the topic's one partition
    _ahead: LookAhead | None = None  # only during a backfill that writes flat rows

    async def start(self) -> None:
        self._rows = await flat_rows(self.settings)

    async def on_assigned(self, batch: Batch, committed: dict[TopicPartition, int]) -> None:
        self._tasks, self._ahead, partition = None, None, TopicPartition(self.topics.tasks, 0)
        if partition in committed:
            latest = await retry_through_outage(
                partial(read_latest, self.settings, self.context.offsets, [partition], decode_task)
            )
            self._tasks = Tasks()
            for key, task in latest.items():
                self._tasks.add(key, task)

    async def process(self, batch: Batch) -> None:
        if not (tasks := self._tasks):
            return
        for record, task in decoded(batch.records, decode_task):
            tasks.add(key_text(record.key), task)
        running = [each for each in tasks.backfills() if tasks.state(each) == "running"]
        if not running:
            self._ahead = None
        elif backfill := await self._step(running[0]):
            progress = Outgoing(self.topics.tasks, backfill.key, backfill.encode(), 0)
            await self.publisher.publish([progress])
            tasks.add(backfill.key, backfill)

    async def _step(self, backfill: Backfill) -> Backfill | None:
        """Tag the next records, and return the progress once the broker has their predictions."""
        context = self.context
        await context.heads_log.catch_up()
        if context.heads.to_relearn():
            return None
        backfill = backfill.model_copy(deep=True)
        span = next(span for span in backfill.spans if span.next < span.end)
        partition = TopicPartition(span.topic or context.topics.items, span.partition)
        if partition.topic not in context.settings.inputs["tagger"]:  # no longer among the feeds
            backfill.skipped, span.next = backfill.skipped + span.end - span.next, span.end
            return backfill
        if self._rows and not await self._look_ahead(backfill, partition, span.next):
            return None
        changes = await _read(context, partition, span.next, span.end, _RECORDS_A_STEP)
        span.next = changes.next
        backfill.skipped += changes.refused  # they became dead letters when they were live
        try:
            await self._apply(backfill, changes)
        except RoutesChanged:
            return None
        return backfill

    async def _look_ahead(self, backfill: Backfill, partition: TopicPartition, start: int) -> bool:
        """Read on towards the partition's end for a moment, and tell whether that is reached."""
        ahead = self._ahead
        if not (ahead and ahead.backfill == backfill.id and ahead.partition == partition):
            ahead = self._ahead = LookAhead(self.context, backfill.id, partition, start)
        return await ahead.advance()

    async def _apply(self, backfill: Backfill, changes: Changes) -> None:
        """Tag the items. If a row's item has changed meanwhile, do the same with that change.

        The tagger may have written the newer row first.
        """
        while changes.arrivals or changes.deleted:
            await self._tag_in_turns(backfill, changes.arrivals)
            if not (self._rows and self._ahead):
                return
            gone = [x for x, offset in changes.deleted.items() if self._ahead.is_last(x, offset)]
            await self.publisher.publish(self._rows.tombstones(gone))
            changes = await self._ahead.overtaking(changes)

    async def _tag_in_turns(self, backfill: Backfill, arrivals: list[Arrival]) -> None:
        seen = self.scheduler.tagger_sends
        for start in range(0, len(arrivals), _ITEMS_A_TURN):
            began = time.monotonic()
            await self._tag(backfill, arrivals[start : start + _ITEMS_A_TURN])
            if seen != self.scheduler.tagger_sends:  # live items get at least half the time
                seen = self.scheduler.tagger_sends
                await asyncio.sleep(time.monotonic() - began)

    async def _tag(self, backfill: Backfill, arrivals: list[Arrival]) -> None:
        context = self.context
        model, served = await context.serving()
        await context.evidence_log.catch_up()
        kept = await context.on_state_thread(self._not_forgotten, arrivals)
        backfill.skipped += len(arrivals) - len(kept)
        items = [arrival.item for arrival in kept]
        predictions = await asyncio.to_thread(
            lambda: [each.full() for each in predict(model, served.table, items)]
        )
        rows = await context.on_state_thread(self._flat_rows, backfill, kept, predictions, served)
        await context.on_state_thread(self._limit_and_count, backfill, predictions, items, served)
        encoded = [prediction.encode() for prediction in predictions]
        routed = list(to_routes(served.topics, items, predictions, encoded))
        await send_routed(context, routed, served.topics)
        topic, ids = self.topics.predictions, (item.id for item in items)
        await self.publisher.publish([*map(partial(Outgoing, topic), ids, encoded), *rows])
        metrics.backfilled.inc(len(items))

    def _not_forgotten(self, arrivals: list[Arrival]) -> list[Arrival]:
        dated = self.context.ledger.register.dated
        return [x for x in arrivals if dated(x.item.id, x.ts, x.place, x.offset) is not None]

    def _flat_rows(
        self,
        backfill: Backfill,
        arrivals: list[Arrival],
        predictions: list[Prediction],
        served: Served,
    ) -> list[Outgoing]:
        """Make the rows of the items that have no later version. A row holds all of the tags."""
        if not (self._rows and self._ahead):
            return []
        newest = [
            (prediction.model_copy(), arrival.item)
            for prediction, arrival in zip(predictions, arrivals, strict=True)
            if self._ahead.is_last(prediction.id, arrival.offset)
        ]
        copies = [prediction for prediction, _ in newest]
        self._amend(copies, [item for _, item in newest], backfill, served.live)
        return list(map(self._rows.row, copies))

    def _limit_and_count(
        self,
        backfill: Backfill,
        predictions: list[Prediction],
        items: list[PlainItem],
        served: Served,
    ) -> None:
        """Limit the predictions to the backfill's labels, and add them to its progress."""
        ledger = self.context.ledger
        labels = scope(backfill, ledger, served.live)
        self._amend(predictions, items, backfill, labels)
        silent = (name for name in backfill.labels if ledger.names.of(name) not in labels)
        backfill.interrupted = sorted({*silent, *(backfill.interrupted or ())}) or None
        backfill.items += len(predictions)
        backfill.tagged += sum(bool(prediction.tags) for prediction in predictions)

    def _amend(
        self,
        predictions: list[Prediction],
        items: list[PlainItem],
        backfill: Backfill,
        labels: dict[str, str],
    ) -> None:
        """Keep the best tags among `labels`, and let people's verdicts overrule the model."""
        context = self.context
        amend(predictions, items, backfill, labels, context.ledger, context.model.exclusive)
        for prediction in predictions:
            del prediction.tags[self.settings.max_tags :]
