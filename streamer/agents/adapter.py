"""Reads `jobs`. Keeps the ledger. Writes `heads`. This is the agent that wants a GPU."""

import asyncio
import logging
from collections.abc import AsyncIterable

from streamer import metrics
from streamer.context import Context
from streamer.core.adapter import Lesson, adapt, read_lesson
from streamer.transport.follower import decoded
from streamer.transport.publisher import Outgoing
from streamer.transport.source import Batch
from topics.records import Job

log = logging.getLogger(__name__)

_UNUSABLE = "Label %r has %d examples that are blank or that model %s cannot read. They are kept."


async def adapter(context: Context, batches: AsyncIterable[Batch]) -> None:
    model, heads, topic = context.model, context.heads, context.topics.heads

    def read(jobs: list[Job]) -> list[Lesson]:
        return [read_lesson(context.ledger, model, job.label_id, job.needed) for job in jobs]

    def is_news(lesson: Lesson) -> bool:
        held = heads.records.get(lesson.stored.id)
        return not held or held.digest != lesson.digest

    async for batch in batches:
        jobs = list({j.label_id: j for _, j in decoded(batch.records, Job.decode) if j}.values())
        for start in range(0, len(jobs), model.labels_a_pass):
            chunk = jobs[start : start + model.labels_a_pass]
            await context.evidence_log.reach(max(job.offset for job in chunk))
            await context.heads_log.catch_up()
            lessons = list(filter(is_news, await context.in_state(read, chunk)))
            records = await asyncio.to_thread(adapt, model, lessons)
            await context.publisher.publish(Outgoing(topic, r.key, r.encode(), 0) for r in records)
            metrics.heads.inc(len(records))
            for record in records:
                if record.unusable:
                    log.warning(_UNUSABLE, record.label_id, record.unusable, model.fingerprint)
        if superseded := list(heads.superseded):
            await context.publisher.publish(Outgoing(topic, key, None, 0) for key in superseded)
            heads.superseded.difference_update(superseded)
        batch.acknowledge()
