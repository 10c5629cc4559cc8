"""The adapter agent, which learns a head for each job. This is the agent that wants a GPU."""

import asyncio
import logging
import time
from dataclasses import replace

from streamer import metrics
from streamer.agents.adapter.adapting import (
    LabelSnapshot,
    adapt,
    read_label,
    with_carried_threshold,
)
from streamer.agents.base import Agent, Context
from streamer.heads.store import HeadStore
from streamer.kafka.follower import decoded
from streamer.kafka.group_consumer import Batch
from streamer.kafka.publisher import Outgoing
from topics.heads import HeadRecord
from topics.records import Job

log = logging.getLogger(__name__)

_TEXTS_REMEMBERED = 8192
_UNUSABLE = "Label %r has %d examples that are blank or that model %s cannot read. They are kept."


class AdapterAgent(Agent):
    """Reads `jobs` and the ledger, and writes `heads`."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._learner = context.model
        self._learner_made_for: tuple[str, int] | None = None

    async def process(self, batch: Batch) -> None:
        context = self.context
        heads, size = context.adapter_heads, context.model.labels_a_pass
        jobs = list({j.label_id: j for _, j in decoded(batch.records, Job.decode) if j}.values())
        for start in range(0, len(jobs), size):
            await self._do_jobs(jobs[start : start + size], heads)
        if keys := context.versions.superseded():
            await self.publisher.publish(Outgoing(self.topics.heads, key, None, 0) for key in keys)
            await context.heads_log.catch_up()

    async def _do_jobs(self, jobs: list[Job], heads: HeadStore) -> None:
        """Learn and publish a head for each label whose evidence has changed."""
        context = self.context
        await self.scheduler.rest_adapter()
        await context.evidence_log.reach(max(job.offset for job in jobs))
        await context.heads_log.catch_up()
        served = [self._served_digest(job.label_id) for job in jobs]
        carried = context.versions.stored.thresholds_for(heads.fingerprint)
        snapshots = await context.on_state_thread(self._read_changed, jobs, served)
        snapshots = [
            replace(x, stored=with_carried_threshold(x.stored, carried)) for x in snapshots
        ]
        await asyncio.to_thread(self._renew_learner, heads)
        with self.scheduler.adapter_turn():
            records, spent = await asyncio.to_thread(self._adapt, snapshots)
        self.scheduler.charge_adapter(spent, time.monotonic())
        await self.publisher.publish(
            Outgoing(self.topics.heads, r.key, r.encode(), 0) for r in records
        )
        metrics.heads.inc(len(records))
        for record in records:
            if record.unusable:
                log.warning(_UNUSABLE, record.label_id, record.unusable, heads.fingerprint)

    def _served_digest(self, label: str) -> str | None:
        held = self.context.adapter_heads.records.get(label)
        return held.digest if held and label not in self.context.versions.behind else None

    def _read_changed(self, jobs: list[Job], served: list[str | None]) -> list[LabelSnapshot]:
        """Read the evidence of the labels whose digest is not the served one."""
        ledger, model, changed = self.context.ledger, self.context.model, []
        for job, known in zip(jobs, served, strict=True):
            snapshot = read_label(ledger, model, job.label_id, job.needed, known)
            if snapshot.digest != known:
                changed.append(snapshot)
        return changed

    def _renew_learner(self, heads: HeadStore) -> None:
        """Start an empty cache of encodings once the model has changed or an item is forgotten.

        With the cache, a label that gets one more example has only that one to encode.
        """
        state = heads.fingerprint, self.context.ledger.register.forgettings
        if state != self._learner_made_for:
            self._learner = heads.model.with_text_cache(_TEXTS_REMEMBERED)
            self._learner_made_for = state

    def _adapt(self, snapshots: list[LabelSnapshot]) -> tuple[list[HeadRecord], float]:
        """Return the heads, and the seconds of CPU time that they took."""
        began = time.thread_time()
        return adapt(self._learner, snapshots), time.thread_time() - began
