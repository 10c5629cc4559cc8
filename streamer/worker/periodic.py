"""The worker's periodic jobs. `cluster_jobs` lists those that one worker does for the cluster."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

from sin.errors import SinError
from streamer import metrics
from streamer.actions.cluster import calibrating, forgetting, models, thresholds
from streamer.actions.labels import audits
from streamer.actions.session import ClusterSession
from streamer.actions.session_thread import LaneName, SessionThread
from streamer.actions.stream import drift
from streamer.actions.views import Alert
from streamer.agents.base import Context
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.kafka.async_clients import obstructed
from streamer.kafka.cluster import Cluster, connect, explaining_kafka_errors
from streamer.kafka.group_consumer import GroupConsumer
from topics.admin import identity_of
from topics.specs import CLIENT_ID, shots_of_client

log = logging.getLogger(__name__)

_SHARE = 0.03  # of one core, at most, for each job
_AUDITS_A_LOOK = 20
_ABANDONED_AFTER = 20.0  # seconds without another piece of a background


class ClusterJob(NamedTuple):
    """Work that the worker with the active collector repeats, so that a cluster does it once.

    It must go by what Kafka holds, since another worker can take over at any point.
    """

    name: str
    work: Callable[[ClusterSession], object]
    lane: LaneName  # jobs of one lane share a session, and wait for each other
    every: float  # seconds
    longest_rest: float = 60.0  # seconds, after a round that took much CPU time
    is_due: Callable[[], object] = lambda: True  # a quick test, which spares opening a session

    async def run(self, context: Context, thread: Callable[[LaneName], SessionThread]) -> None:
        """Repeat the work until cancelled. A round that fails is tried again."""
        spent = 0.0
        while True:
            await asyncio.sleep(max(self.every, min(spent / _SHARE, self.longest_rest)))
            spent = 0.0
            if not context.scheduler.runs_cluster_jobs:
                metrics.drift.clear()
            elif self.is_due():
                try:
                    spent = await thread(self.lane).submit(self._timed)
                except SinError as error:
                    log.debug("%s has to wait: %s", self.name, error)
                except Exception:
                    log.exception("%s failed. Tagging goes on", self.name)

    def _timed(self, session: ClusterSession) -> float:
        began, session.source = time.thread_time(), CLIENT_ID
        self.work(session)
        return time.thread_time() - began


def cluster_jobs(context: Context) -> list[ClusterJob]:
    """List the jobs that this worker does whenever its collector is the active one."""
    settings, stored = context.settings, context.versions.stored
    monitor, keeper = StreamMonitor(), BackgroundKeeper(context)

    def has_forgotten() -> bool:
        return bool(context.ledger.register.forgettings)

    def has_carried() -> bool:
        return context.heads.fingerprint in stored.carried

    jobs = [
        ClusterJob("Erasing", forgetting.erase, "erasing", 1, 5, has_forgotten),
        ClusterJob("Purging backgrounds", keeper.tidy, "erasing", 1, 5, keeper.is_due),
        ClusterJob("Settling thresholds", thresholds.settle, "monitoring", 2, 10, has_carried),
    ]
    if every := settings.watch_every:
        jobs.append(ClusterJob("Looking at the stream", monitor.look, "monitoring", every, 600))
    if settings.calibrate == "auto" and context.model.needs_calibration:
        jobs.append(ClusterJob("Calibrating", monitor.calibrate, "monitoring", 10))
    return jobs


class BackgroundKeeper:
    """Erases forgotten items from the stored backgrounds, and deletes what a killed writer left."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._purged: object = None  # the forgettings and calibrations of the last round
        self._strays: set[str] = set()
        self._since = 0.0  # when those last changed

    def is_due(self) -> bool:
        """Tell whether some background is incomplete, or could hold a forgotten item."""
        stored, register = self._context.versions.stored, self._context.ledger.register
        return bool(stored.stray_pieces()) or any(
            x.pieces and (register.forgettings or not stored.is_whole(x))
            for x in stored.calibrations.values()
        )

    def tidy(self, session: ClusterSession) -> None:
        """Do one round."""
        stored = session.stored_models()
        held = {key: stored.is_whole(x) for key, x in stored.calibrations.items()}
        if (state := (session.register().forgettings, held)) != self._purged:
            models.purge_backgrounds(session)
            self._purged = state
        if (strays := session.stored_models().stray_pieces()) != self._strays:
            self._strays, self._since = strays, time.monotonic()
        elif time.monotonic() - self._since > _ABANDONED_AFTER:
            models.delete_records(session, strays)


class StreamMonitor:
    """Looks for drift, renews audits whose figures are out of date, and calibrates."""

    def __init__(self) -> None:
        self._seen: object = None  # the state of the stream at the last look
        self._alerts: list[Alert] = []
        self._began: dict[str | None, int] = {}  # when each standing alert was first seen
        self._drift_began: int | None = None  # since when some alert has stood, by this clock
        self._sampled: object = None  # the state of the join window at the last sample

    def look(self, session: ClusterSession) -> None:
        """Do one round."""
        heads = session.heads()
        ends = session.cluster.scanner.bounds(session.topics.predictions)
        if self._seen != (state := (ends, heads.fingerprint)):
            self._report(drift.detect(session).alerts)
            self._seen = state
        kinds = Counter(alert.kind for alert in self._alerts)
        for kind in ("topic", "rate"):
            metrics.drift.labels(kind).set(kinds[kind])
        names = session.register().names
        changes = {label and names.of(label): ts for label, ts in self._began.items()}
        if not session.versions().behind:  # or it would measure with the outgoing model
            outdated = audits.outdated(session, changes)[:_AUDITS_A_LOOK]
            audits.measure_again(session, outdated, changes)

    def calibrate(self, session: ClusterSession) -> None:
        """Calibrate the cluster if that is due, and if the stream has enough items by now."""
        if size := calibrating.awaited_size(session, self._drift_began):
            state = session.cluster.scanner.bounds(session.topics.join), size
            if state != self._sampled:
                calibrating.calibrate_if_sound(session, size, self._drift_began)
                self._sampled = state

    def _report(self, alerts: list[Alert]) -> None:
        """Log each alert when it begins, without any words of the items."""
        for alert in alerts:
            if alert.label not in self._began:
                log.warning(
                    "Drift: %s %.1f%% of the last %d items, against %.1f%% before. "
                    "The command `drift` shows them.",
                    f"the label {alert.label!r} tags" if alert.label else "a new topic makes up",
                    *(100 * alert.share, alert.window, 100 * alert.before),
                )
        if self._alerts and not alerts:
            log.info("Drift: the stream is as it was again")
        self._began = {x.label: self._began.get(x.label, x.since) for x in alerts}
        self._drift_began = (self._drift_began or now_ms()) if alerts else None
        self._alerts = alerts


_topics_log = log.getChild("topics")
_WATCH_TOPICS_EVERY = 5.0  # seconds


class _Topic(NamedTuple):
    identity: str | None
    leaderless: bool


class TopicWatcher:
    """Notices what an administrator or the broker does to the topics under a running worker."""

    def __init__(self, context: Context, consumers: Mapping[str, GroupConsumer]) -> None:
        self._context, self._consumers = context, consumers
        self._stack = ExitStack()
        self._cluster: Cluster | None = None
        self._known = context.identities
        self._missed: set[str] = set()

    async def run(self) -> None:
        thread = ThreadPoolExecutor(1)  # so that the client is not closed while it is being asked
        try:
            await self._watch(thread)
        finally:
            thread.submit(self._stack.close)
            thread.shutdown(wait=False)

    async def _watch(self, thread: ThreadPoolExecutor) -> None:
        with obstructed() as say:
            while True:
                await asyncio.sleep(_WATCH_TOPICS_EVERY)
                try:
                    topics, shots = await asyncio.wrap_future(thread.submit(self._ask))
                except UserError as error:  # the agents tell of an outage
                    _topics_log.debug("Could not look at the topics: %s", error)
                    continue
                self._check_state(topics)
                await self._follow_inputs(topics)
                say(self._obstacle(topics))
                self._check_shots(shots)
                await self._count_skipped()

    def _ask(self) -> tuple[dict[str, _Topic], set[int]]:
        """Return the topics' state, and the values of SIN_SHOTS among the collectors."""
        settings = self._context.settings
        try:
            with explaining_kafka_errors(settings):
                if not self._cluster:
                    self._cluster = self._stack.enter_context(connect(settings, prepare=False))
                described = self._cluster.admin.describe_topics(list(self._known))
                group = settings.topics.group("collector")
                clients = (
                    self._cluster.clients_in(group)
                    if self._context.scheduler.runs_cluster_jobs
                    else []
                )
        except UserError:
            self._cluster = None
            self._stack.close()
            raise
        shots = {count for client in clients if (count := shots_of_client(client))}
        return {each["name"]: _topic(each) for each in described}, shots

    def _check_state(self, topics: Mapping[str, _Topic]) -> None:
        """Raise if a topic that holds state was deleted or made again.

        A node that has just started may not know a topic yet, so one miss is not enough.
        """
        own = self._context.topics
        state = own.evidence, own.heads, own.jobs, own.join, own.tasks, own.labels
        gone = [x for x in state if topics[x].identity not in (None, self._known[x])]
        missed = {x for x in state if topics[x].identity is None}
        if gone := gone or sorted(missed & self._missed):
            raise UserError(
                f"{', '.join(gone)} was deleted or made again, or the broker was replaced, so this "
                "worker's labels are no longer the cluster's: start it again"
            )
        self._missed = missed

    async def _follow_inputs(self, topics: Mapping[str, _Topic]) -> None:
        """Read an input topic from its start if it was made again."""
        for name, topic in topics.items():
            if topic.identity not in (None, self._known[name]):
                _topics_log.warning("%s was made again. Going on from its start", name)
                self._known[name] = topic.identity
                for consumer in list(self._consumers.values()):
                    await consumer.rewind(name)

    def _obstacle(self, topics: Mapping[str, _Topic]) -> str | None:
        for name, topic in topics.items():
            if topic.identity is None or topic.leaderless:
                cause = "has a partition without a leader" if topic.identity else "does not exist"
                _topics_log.warning("Waiting, since %s %s", name, cause)
                return f"{name} {cause}"
        return None

    def _check_shots(self, shots: set[int]) -> None:
        metrics.settings_differ.set(len(shots) > 1)
        if len(shots) > 1:
            _topics_log.error(
                "The workers have different SIN_SHOTS (%s), so labels go live or back to "
                "collecting when another takes over. Give all the same",
                " and ".join(map(str, sorted(shots))),
            )

    async def _count_skipped(self) -> None:
        """Count the input that retention deleted before it was read.

        Compaction and transactions leave gaps too, but those lie after the log's start.
        """
        for consumer in filter(None, map(self._consumers.get, ("tagger", "intake"))):
            gaps, consumer.gaps = consumer.gaps, {}
            starts = await self._context.offsets.beginnings(gaps) if gaps else {}
            for partition, gap in gaps.items():
                if (skipped := min(starts[partition], gap.stop) - gap.start) > 0:
                    metrics.skipped.inc(skipped)
                    _topics_log.warning(
                        "Retention deleted %d records of %s, partition %d, before they were read",
                        *(skipped, *partition),
                    )


def _topic(described: Mapping[str, Any]) -> _Topic:
    leaderless = any(each["leader_id"] < 0 for each in described["partitions"])
    return _Topic(identity_of(described), leaderless)
