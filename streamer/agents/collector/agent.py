"""The collector agent, which publishes what `Collector` decides."""

import time
from typing import get_args

from aiokafka import TopicPartition

from streamer import metrics
from streamer.agents.base import Agent, Context
from streamer.agents.collector.collector import Collector
from streamer.clock import now_ms
from streamer.kafka.follower import read_latest
from streamer.kafka.group_consumer import Batch
from streamer.kafka.publisher import Outgoing
from topics.messages import LabelState, Receipt
from topics.records import Job

_TOMBSTONES_A_ROUND = 1000
_STEP_AT_LEAST_EVERY = 0.4


class CollectorAgent(Agent):
    """Reads `evidence`, and writes `jobs`, `labels`, and tombstones to `evidence`."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._partition = TopicPartition(self.topics.evidence, 0)
        self._collector: Collector | None = None  # only while this worker has that partition
        self._revision = -1  # of the heads at the last step
        self._due = 0.0  # the time of the next step

    async def on_assigned(self, batch: Batch, committed: dict[TopicPartition, int]) -> None:
        metrics.labels.clear()
        metrics.accuracy.clear()
        self._collector = await self._take_over() if self._partition in committed else None
        self.scheduler.runs_cluster_jobs = bool(self._collector)
        if self._collector:
            _export_metrics(self._collector)

    async def process(self, batch: Batch) -> None:
        if not (collector := self._collector):
            return
        position = batch.positions[self._partition]
        await self.context.evidence_log.reach(position)
        revision, now = self.context.heads.revision, time.monotonic()
        if collector.has_work or revision != self._revision or now >= self._due:
            self._revision, self._due = revision, now + _STEP_AT_LEAST_EVERY
            if await self._step(collector):
                self._due = 0.0
        batch.positions[self._partition] = min(position, collector.finished)
        batch.again_soon = collector.awaits_heads or collector.has_work or not self._due

    async def _step(self, collector: Collector) -> bool:
        """Publish one step's jobs, receipts and tombstones. Return whether tombstones remain."""
        context, topics = self.context, self.topics
        outbox = await context.on_state_thread(
            collector.step, dict(context.heads.records), time.monotonic()
        )
        outgoing = [Outgoing(topics.jobs, job.label_id, job.encode()) for job in outbox.jobs]
        outgoing += [
            Outgoing(topics.labels, label, receipt.encode() if receipt else None)
            for label, receipt in outbox.receipts.items()
        ]
        oldest = now_ms() - self.settings.history.total_seconds() * 1000
        superseded = await context.on_state_thread(
            context.ledger.superseded, _TOMBSTONES_A_ROUND, oldest
        )
        await context.publisher.publish(outgoing)
        for wait in outbox.waits:
            metrics.label_delay.observe(wait)
        if outbox.receipts:
            _export_metrics(collector)
        if superseded:
            await self._write_tombstones(superseded)
        else:  # nothing else holds a forgotten id any more
            await self._key_forgettings()
        return len(superseded) == _TOMBSTONES_A_ROUND

    async def _key_forgettings(self) -> None:
        """Write forgettings again under the cluster's secret, which dooms their plain hashes."""
        context, register = self.context, self.context.ledger.register
        plain = await context.on_state_thread(register.forgotten, True, _TOMBSTONES_A_ROUND)
        if keyed := await context.on_state_thread(register.keyed, plain):
            topic = self.topics.evidence
            await self.publisher.publish(Outgoing(topic, x.key, x.encode(), 0) for x in keyed)
            await context.evidence_log.catch_up()

    async def _write_tombstones(self, keys: list[str]) -> None:
        """Delete records from the log, after saving any label spelling that only they hold."""
        context, topic, publish = self.context, self.topics.evidence, self.publisher.publish
        names = await context.on_state_thread(context.ledger.names_to_preserve, keys)
        await publish(Outgoing(topic, name.key, name.encode(), 0) for name in names)
        await publish(Outgoing(topic, key, None, 0) for key in keys)
        await context.on_state_thread(context.ledger.mark_tombstoned, keys)

    async def _take_over(self) -> Collector:
        """Fold the whole log, and learn what was published before, to repair what is stale."""
        context = self.context
        settings, offsets, partitions = (
            context.settings,
            context.offsets,
            context.publisher.partitions,
        )
        await context.evidence_log.catch_up()
        await context.heads_log.catch_up()
        labels, jobs = (
            await partitions(context.topics.labels),
            await partitions(context.topics.jobs),
        )
        return await context.on_state_thread(
            Collector,
            context.ledger,
            context.model.past_labels,
            settings.shots,
            settings.max_labels,
            await read_latest(settings, offsets, labels, Receipt.model_validate_json),
            await read_latest(settings, offsets, jobs, Job.decode),
        )


def _export_metrics(collector: Collector) -> None:
    for state in get_args(LabelState):
        metrics.labels.labels(state).set(collector.receipts.states[state])
    metrics.accuracy.clear()
    audited = [(x.label, x.accuracy) for x in collector.receipts.audited.values() if x.accuracy]
    for label, accuracy in sorted(audited, key=lambda x: -x[1].answers)[: metrics.MOST_AUDITED]:
        for figure, value in accuracy.model_dump(exclude_none=True, exclude={"widened"}).items():
            metrics.accuracy.labels(label, figure).set(value)
