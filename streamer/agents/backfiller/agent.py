"""The backfiller agent, which tags past items again.

Each batch does one step. The step's progress comes back as a record, which starts the next.
"""

import asyncio
import time
from functools import partial

from aiokafka import TopicPartition

from streamer import metrics
from streamer.agents.backfiller.tasks import Tasks, amend, scope
from streamer.agents.base import Agent
from streamer.agents.tagger.items import Arrival, read_items
from streamer.agents.tagger.predictions import predict
from streamer.kafka.async_clients import retry_through_outage
from streamer.kafka.follower import decoded, read_latest, read_some
from streamer.kafka.group_consumer import Batch
from streamer.kafka.publisher import Outgoing
from topics.codec import key_text
from topics.messages import Prediction
from topics.tasks import Backfill, decode_task

_RECORDS_A_STEP = 512
_ITEMS_A_TURN = 64


class BackfillerAgent(Agent):
    """Reads `tasks` and past `items`, and writes `predictions`, and its progress to `tasks`."""

    _tasks: Tasks | None = None  # only while this worker has the topic's one partition

    async def on_assigned(self, batch: Batch, committed: dict[TopicPartition, int]) -> None:
        self._tasks, partition = None, TopicPartition(self.topics.tasks, 0)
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
        if running and (backfill := await self._step(running[0])):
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
        records, span.next = await retry_through_outage(
            partial(read_some, context.settings, partition, span.next, span.end, _RECORDS_A_STEP)
        )
        arrivals, refused = await retry_through_outage(
            partial(
                asyncio.to_thread,
                read_items,
                records,
                context.model,
                context.feeds,
                context.identities,
            )
        )
        backfill.skipped += len(refused)  # they became dead letters when they were live
        seen = self.scheduler.tagger_sends
        for start in range(0, len(arrivals), _ITEMS_A_TURN):
            began = time.monotonic()
            await self._tag(backfill, arrivals[start : start + _ITEMS_A_TURN])
            if seen != self.scheduler.tagger_sends:  # live items get at least half the time
                seen = self.scheduler.tagger_sends
                await asyncio.sleep(time.monotonic() - began)
        return backfill

    async def _tag(self, backfill: Backfill, arrivals: list[Arrival]) -> None:
        model, served = await self.context.serving()
        items = [arrival.item for arrival in arrivals]
        predictions = await asyncio.to_thread(
            lambda: [each.full() for each in predict(model, served.table, items)]
        )
        await self.context.evidence_log.catch_up()
        outgoing = await self.context.on_state_thread(
            self._apply_evidence, backfill, arrivals, predictions, served.live
        )
        await self.publisher.publish(outgoing)
        metrics.backfilled.inc(len(outgoing))

    def _apply_evidence(
        self,
        backfill: Backfill,
        arrivals: list[Arrival],
        predictions: list[Prediction],
        live: dict[str, str],
    ) -> list[Outgoing]:
        """Drop forgotten items, let people's verdicts overrule the model, and count the rest."""
        ledger = self.context.ledger
        kept = [
            prediction
            for prediction, arrival in zip(predictions, arrivals, strict=True)
            if ledger.register.dated(prediction.id, arrival.ts, arrival.place, arrival.offset)
            is not None
        ]
        labels = scope(backfill, ledger, live)
        amend(kept, backfill, labels, ledger, self.context.model.exclusive)
        silent = (name for name in backfill.labels if ledger.names.of(name) not in labels)
        backfill.interrupted = sorted({*silent, *(backfill.interrupted or ())}) or None
        for prediction in kept:
            del prediction.tags[self.settings.max_tags :]
        backfill.items += len(kept)
        backfill.tagged += sum(bool(prediction.tags) for prediction in kept)
        backfill.skipped += len(predictions) - len(kept)
        return [Outgoing(self.topics.predictions, p.id, p.encode()) for p in kept]
