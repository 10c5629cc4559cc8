"""Reads `evidence`. Keeps the ledger. Writes `jobs`, `labels`, and tombstones to `evidence`."""

import time
from collections.abc import AsyncIterable
from typing import get_args

from aiokafka import TopicPartition

from streamer import metrics
from streamer.agents.collector.collector import Collector
from streamer.agents.context import Context
from streamer.kafka.follower import read_latest
from streamer.kafka.publisher import Outgoing
from streamer.kafka.source import Batch
from topics.messages import LabelState, Receipt
from topics.records import Job

_TOMBSTONES_A_ROUND = 1000
_STEP_AT_LEAST_EVERY = 0.4


async def collector(context: Context, batches: AsyncIterable[Batch]) -> None:
    log = TopicPartition(context.topics.evidence, 0)
    owner: Collector | None = None
    revision, due = -1, 0.0  # of the heads at the last step, and the time of the next
    async for batch in batches:
        if batch.assigned is not None:
            metrics.labels.clear()
            metrics.accuracy.clear()
            owner = await _take_over(context) if log in batch.assigned else None
            context.collecting = bool(owner)
            if owner:
                _count(owner)
        elif owner:
            await context.evidence_log.reach(batch.positions[log])
            if owner.has_work or revision != context.heads.revision or time.monotonic() >= due:
                revision, due = context.heads.revision, time.monotonic() + _STEP_AT_LEAST_EVERY
                if await _step(context, owner):
                    due = 0.0
            batch.positions[log] = min(batch.positions[log], owner.finished)
            batch.again_soon = owner.awaits_heads or owner.has_work or not due
        batch.acknowledge()


async def _step(context: Context, owner: Collector) -> bool:
    """Returns whether tombstones are left over."""
    topics = context.topics
    outbox = await context.in_state(owner.step, dict(context.heads.records), time.monotonic())
    outgoing = [Outgoing(topics.jobs, job.label_id, job.encode()) for job in outbox.jobs]
    outgoing += [
        Outgoing(topics.labels, label, receipt.encode() if receipt else None)
        for label, receipt in outbox.receipts.items()
    ]
    superseded = await context.in_state(context.ledger.superseded, _TOMBSTONES_A_ROUND)
    await context.publisher.publish(outgoing)
    for wait in outbox.waits:
        metrics.label_delay.observe(wait)
    if outbox.receipts:
        _count(owner)
    if superseded:
        await _bury(context, superseded)
    return len(superseded) == _TOMBSTONES_A_ROUND


def _count(owner: Collector) -> None:
    for state in get_args(LabelState):
        metrics.labels.labels(state).set(owner.receipts.states[state])
    metrics.accuracy.clear()
    audited = [(x.label, x.accuracy) for x in owner.receipts.audited.values() if x.accuracy]
    for label, accuracy in sorted(audited, key=lambda x: -x[1].answers)[: metrics.MOST_AUDITED]:
        for figure, value in accuracy.model_dump(exclude_none=True, exclude={"widened"}).items():
            metrics.accuracy.labels(label, figure).set(value)


async def _bury(context: Context, keys: list[str]) -> None:
    topic, publish = context.topics.evidence, context.publisher.publish
    names_to_preserve = await context.in_state(context.ledger.names_to_preserve, keys)
    await publish(Outgoing(topic, heir.key, heir.encode(), 0) for heir in names_to_preserve)
    await publish(Outgoing(topic, key, None, 0) for key in keys)
    await context.in_state(context.ledger.mark_tombstoned, keys)


async def _take_over(context: Context) -> Collector:
    """Fold the whole log, and learn what was published before, to repair what is stale."""
    settings, offsets, partitions = context.settings, context.offsets, context.publisher.partitions
    await context.evidence_log.catch_up()
    await context.heads_log.catch_up()
    labels, jobs = await partitions(context.topics.labels), await partitions(context.topics.jobs)
    return await context.in_state(
        Collector,
        context.ledger,
        context.model.past_labels,
        settings.shots,
        settings.max_labels,
        await read_latest(settings, offsets, labels, Receipt.model_validate_json),
        await read_latest(settings, offsets, jobs, Job.decode),
    )
