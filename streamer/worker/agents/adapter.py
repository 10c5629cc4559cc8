"""Reads `jobs`. Keeps the ledger. Writes `heads`. This is the agent that wants a GPU."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable

from sin.model import Model
from streamer import metrics
from streamer.core.adapter import Reading, adapt, read_label
from streamer.worker.context import Context
from streamer.worker.transport.follower import decoded
from streamer.worker.transport.publisher import Outgoing
from streamer.worker.transport.source import Batch
from topics.records import HeadRecord, Job

log = logging.getLogger(__name__)

_SHARE = 0.1  # of the time, while this worker's tagger has a backlog
_LONGEST_REST = 10.0  # seconds; a rebalance or a stop waits for it
_TEXTS_REMEMBERED = 8192
_UNUSABLE = "Label %r has %d examples that are blank or that model %s cannot read. They are kept."
_INHERITED = (
    "Label %r has a threshold of %g that was set for another model than %s, whose scores differ. "
    "Preview it, then set it again or unset it."
)


async def adapter(context: Context, batches: AsyncIterable[Batch]) -> None:
    model, heads, topic = context.model, context.heads, context.topics.heads

    learner, forgettings, rested = _learner(model), 0, 0.0

    def read(jobs: list[Job]) -> list[Reading]:
        return [read_label(context.ledger, model, job.label_id, job.needed) for job in jobs]

    def is_news(reading: Reading) -> bool:
        held = heads.records.get(reading.stored.id)
        return not held or held.digest != reading.digest

    async for batch in batches:
        jobs = list({j.label_id: j for _, j in decoded(batch.records, Job.decode) if j}.values())
        for start in range(0, len(jobs), model.labels_a_pass):
            chunk = jobs[start : start + model.labels_a_pass]
            while context.tagger_behind and time.monotonic() < rested:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            await context.evidence_log.reach(max(job.offset for job in chunk))
            await context.heads_log.catch_up()
            readings = list(filter(is_news, await context.in_state(read, chunk)))
            inherited = heads.to_relearn()
            for stored in (reading.stored for reading in readings if reading.evidence):
                if stored.id in inherited and stored.settings.threshold is not None:
                    log.warning(
                        _INHERITED, stored.name, stored.settings.threshold, model.fingerprint
                    )
            if forgettings != (forgettings := context.ledger.register.forgettings):
                learner = _learner(model)
            records, spent = await asyncio.to_thread(_timed, learner, readings)
            rested = time.monotonic() + min(spent * (1 / _SHARE - 1), _LONGEST_REST)
            await context.publisher.publish(Outgoing(topic, r.key, r.encode(), 0) for r in records)
            metrics.heads.inc(len(records))
            for record in records:
                if record.unusable:
                    log.warning(_UNUSABLE, record.label_id, record.unusable, model.fingerprint)
        if superseded := list(heads.superseded):
            await context.publisher.publish(Outgoing(topic, key, None, 0) for key in superseded)
            heads.superseded.difference_update(superseded)
        batch.acknowledge()


def _learner(model: Model) -> Model:
    """A label that gets one more example then has only that one to encode."""
    return model.remembering_texts(_TEXTS_REMEMBERED)


def _timed(model: Model, readings: list[Reading]) -> tuple[list[HeadRecord], float]:
    began = time.thread_time()
    return adapt(model, readings), time.thread_time() - began
