"""Reads `tasks`, and past `items`. Keeps nothing. Writes `predictions`, and progress to `tasks`.

Each batch does one step. The step's progress comes back as a record, which starts the next.
"""

import asyncio
import time
from collections.abc import AsyncIterable
from functools import partial

from aiokafka import TopicPartition

from streamer import metrics
from streamer.agents.backfiller.tasks import Tasks, amend, scope
from streamer.agents.context import Context
from streamer.agents.tagger.items import Arrival, read_items
from streamer.agents.tagger.predictions import predict
from streamer.kafka.async_clients import patiently
from streamer.kafka.follower import decoded, read_latest, read_some
from streamer.kafka.publisher import Outgoing
from streamer.kafka.source import Batch
from topics.codec import key_text
from topics.tasks import Backfill, decode_task

_RECORDS_A_STEP = 512
_ITEMS_A_TURN = 64


async def backfiller(context: Context, batches: AsyncIterable[Batch]) -> None:
    log, tasks = TopicPartition(context.topics.tasks, 0), None
    async for batch in batches:
        if batch.assigned is not None:
            tasks = await _take_over(context, log) if log in batch.assigned else None
        elif tasks:
            for record, task in decoded(batch.records, decode_task):
                tasks.add(key_text(record.key), task)
            running = [each for each in tasks.backfills() if tasks.state(each) == "running"]
            if running and (backfill := await _step(context, running[0])):
                await context.publisher.publish(
                    [Outgoing(log.topic, backfill.key, backfill.encode(), 0)]
                )
                tasks.add(backfill.key, backfill)
        batch.acknowledge()


async def _take_over(context: Context, log: TopicPartition) -> Tasks:
    tasks = Tasks()
    latest = await patiently(
        partial(read_latest, context.settings, context.offsets, [log], decode_task)
    )
    for key, task in latest.items():
        tasks.add(key, task)
    return tasks


async def _step(context: Context, backfill: Backfill) -> Backfill | None:
    """Returns the progress, once the broker has all the predictions that it stands for."""
    await context.heads_log.catch_up()
    if context.heads.to_relearn():
        return None
    backfill = backfill.model_copy(deep=True)
    span = next(span for span in backfill.spans if span.next < span.end)
    partition = TopicPartition(span.topic or context.topics.items, span.partition)
    if partition.topic not in context.settings.inputs["tagger"]:  # no longer among the feeds
        backfill.skipped, span.next = backfill.skipped + span.end - span.next, span.end
        return backfill
    records, span.next = await patiently(
        partial(read_some, context.settings, partition, span.next, span.end, _RECORDS_A_STEP)
    )
    arrivals, refused = await context.read(read_items, records)
    backfill.skipped += len(refused)  # they became dead letters when they were live
    seen = context.tagged_batches
    for start in range(0, len(arrivals), _ITEMS_A_TURN):
        began = time.monotonic()
        await _tag(context, backfill, arrivals[start : start + _ITEMS_A_TURN])
        if seen != (seen := context.tagged_batches):  # live items get at least half the time
            await asyncio.sleep(time.monotonic() - began)
    return backfill


async def _tag(context: Context, backfill: Backfill, arrivals: list[Arrival]) -> None:
    ledger, (model, served) = context.ledger, await context.serving()
    items = [arrival.item for arrival in arrivals]
    predictions = await asyncio.to_thread(
        lambda: [each.full() for each in predict(model, served.table, items)]
    )
    await context.evidence_log.catch_up()

    def reconcile() -> list[Outgoing]:
        kept = [
            prediction
            for prediction, arrival in zip(predictions, arrivals, strict=True)
            if ledger.register.dated(prediction.id, arrival.ts, arrival.place, arrival.offset)
            is not None
        ]
        labels = scope(backfill, ledger, served.live)
        amend(kept, backfill, labels, ledger, model.exclusive)
        silent = (name for name in backfill.labels if ledger.names.of(name) not in labels)
        backfill.interrupted = sorted({*silent, *(backfill.interrupted or ())}) or None
        for prediction in kept:
            del prediction.tags[context.settings.max_tags :]
        backfill.items += len(kept)
        backfill.tagged += sum(bool(prediction.tags) for prediction in kept)
        backfill.skipped += len(predictions) - len(kept)
        return [Outgoing(context.topics.predictions, p.id, p.encode()) for p in kept]

    outgoing = await context.in_state(reconcile)
    await context.publisher.publish(outgoing)
    metrics.backfilled.inc(len(outgoing))
