"""Reads `jobs`. Keeps the ledger. Writes `heads`. This is the agent that wants a GPU."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable

from sin.model import Model
from streamer import metrics
from streamer.agents.adapter.adapting import LabelSnapshot, adapt, read_label
from streamer.agents.context import Context
from streamer.heads.store import HeadStore
from streamer.kafka.follower import decoded
from streamer.kafka.publisher import Outgoing
from streamer.kafka.source import Batch
from topics.records import HeadRecord, Job

log = logging.getLogger(__name__)

_TEXTS_REMEMBERED = 8192
_UNUSABLE = "Label %r has %d examples that are blank or that model %s cannot read. They are kept."
_INHERITED = (
    "Label %r has a threshold of %g that was set for another model than %s, whose scores differ. "
    "Preview it, then set it again or unset it."
)


async def adapter(context: Context, batches: AsyncIterable[Batch]) -> None:
    versions, topic, publish = context.versions, context.topics.heads, context.publisher.publish
    learner, made_at, allowance = context.model, None, context.allowance

    def served_digest(label: str) -> str | None:
        held = context.adapting.records.get(label)
        return held.digest if held and label not in versions.behind else None

    def news(jobs: list[Job], served: list[str | None]) -> list[LabelSnapshot]:
        readings = (
            (read_label(context.ledger, context.model, job.label_id, job.needed, known), known)
            for job, known in zip(jobs, served, strict=True)
        )
        return [reading for reading, known in readings if reading.digest != known]

    async for batch in batches:
        heads, size = context.adapting, context.model.labels_a_pass
        jobs = list({j.label_id: j for _, j in decoded(batch.records, Job.decode) if j}.values())
        for start in range(0, len(jobs), size):
            chunk = jobs[start : start + size]
            while context.tagger_behind and allowance.left(time.monotonic()) < 0:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            await context.evidence_log.reach(max(job.offset for job in chunk))
            await context.heads_log.catch_up()
            served = [served_digest(job.label_id) for job in chunk]
            readings = await context.in_state(news, chunk, served)
            _warn_of_thresholds(readings, heads)
            if made_at != (made_at := (heads.fingerprint, context.ledger.register.forgettings)):
                learner = await asyncio.to_thread(_learner, heads)
            context.adapter_busy = True
            records, spent = await asyncio.to_thread(_timed, learner, readings)
            context.adapter_busy = False
            allowance.spend(spent, time.monotonic())
            await publish(Outgoing(topic, r.key, r.encode(), 0) for r in records)
            metrics.heads.inc(len(records))
            for record in records:
                if record.unusable:
                    log.warning(_UNUSABLE, record.label_id, record.unusable, heads.fingerprint)
        if superseded := versions.superseded():
            await publish(Outgoing(topic, key, None, 0) for key in superseded)
            await context.heads_log.catch_up()
        batch.acknowledge()


def _warn_of_thresholds(readings: list[LabelSnapshot], heads: HeadStore) -> None:
    inherited = heads.to_relearn()
    for stored in (reading.stored for reading in readings if reading.evidence):
        if stored.id in inherited and stored.settings.threshold is not None:
            log.warning(_INHERITED, stored.name, stored.settings.threshold, heads.fingerprint)


def _learner(heads: HeadStore) -> Model:
    """A label that gets one more example then has only that one to encode."""
    return heads.model.with_text_cache(_TEXTS_REMEMBERED)


def _timed(model: Model, readings: list[LabelSnapshot]) -> tuple[list[HeadRecord], float]:
    began = time.thread_time()
    return adapt(model, readings), time.thread_time() - began
