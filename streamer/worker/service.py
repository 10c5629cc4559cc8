"""The life of a worker: check, load, feed the agents, drain."""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

from mode import Service

from sin.models.loading import load_model
from streamer import metrics
from streamer.actions.cluster import thresholds
from streamer.actions.session_thread import LaneName, SessionThread
from streamer.agents.base import Context
from streamer.agents.tagger.agent import wait_for_heads
from streamer.errors import Unreachable, UserError
from streamer.heads.store import HeadStore
from streamer.kafka.async_clients import obstacles
from streamer.kafka.cluster import prepare_topics
from streamer.kafka.group_consumer import Batch, GroupConsumer, skip_backlog
from streamer.ledger.scratch import keep_scratch_in
from streamer.processes import OBJECTS_A_COLLECTION
from streamer.settings import Role, Settings
from streamer.worker.faust_overrides import exit_on
from streamer.worker.periodic import TopicWatcher, cluster_jobs
from streamer.worker.tuner import take_tuning_jobs

log = logging.getLogger(__name__)

# Each agent's role. The intake is the first half of the join, and a backfill needs the ledger.
AGENT_ROLES: dict[str, Role] = {
    "tagger": "tagger",
    "intake": "joiner",
    "joiner": "joiner",
    "collector": "collector",
    "backfiller": "collector",
    "adapter": "adapter",
}
_DRAIN_WITHIN = 30.0
_LOOK_EVERY = 0.2  # seconds, for a new calibration


class Streamer(Service):
    """Gives each agent a consumer group of its own, and delivers its batches to its channel."""

    mundane_level = "debug"

    def __init__(
        self,
        settings: Settings,
        channels: Mapping[str, Callable[[Batch], Awaitable[None]]],
        *,
        own_process: bool = True,
    ) -> None:
        """Feed `channels`, by agent. Tune Python's garbage collector only in our `own_process`."""
        super().__init__()
        self.topics = settings.topics
        self._own_process = own_process
        self._settings = settings
        self._channels = channels
        self._context: Context | None = None
        self._loaded = asyncio.Event()
        self._consumers: dict[str, GroupConsumer] = {}
        self._moving: set[str] = set()  # agents that are between two consumer groups
        self.reached_broker = False
        self._identities: dict[str, str | None] = {}
        self._session_threads: dict[str, SessionThread] = {}
        self._running: list[asyncio.Task[None]] = []

    async def context(self) -> Context:
        """Wait until the model is loaded, and return the agents' context."""
        await self._loaded.wait()
        assert self._context
        return self._context

    @property
    def loaded(self) -> Context | None:
        return self._context if self._loaded.is_set() else None

    def session_thread(self, name: LaneName) -> SessionThread:
        """Return the thread for one kind of request or job. The model must be loaded."""
        if name not in self._session_threads:
            assert self.loaded
            self._session_threads[name] = SessionThread(name, self._settings, self.loaded.model)
        return self._session_threads[name]

    def lags(self) -> dict[str, int]:
        return {agent: consumer.lag() for agent, consumer in self._consumers.items()}

    def obstacles(self) -> list[str]:
        """List the reasons why this worker is not ready."""
        if self.should_stop or not (context := self.loaded):
            return ["stopping" if self.should_stop else "starting"]
        reasons = obstacles()
        if waiting := sorted(self._channels.keys() - self._owning()):
            reasons.append(f"not yet in their consumer groups: {', '.join(waiting)}")
            if "tagger" in waiting and (labels := len(context.heads.to_relearn())):
                reasons.append(f"an adapter has to relearn {labels} labels with this model")
        return reasons

    def _owning(self) -> set[str]:
        return {
            name for name, consumer in self._consumers.items() if consumer.owning
        } | self._moving

    def health(self) -> dict[str, Any]:
        return {
            "ready": len(self._owning()) == len(self._channels) and not self.should_stop,
            "model": self._context and self._context.heads.fingerprint,
            "roles": sorted(self._settings.roles),
        }

    async def prepare_topics(self) -> None:
        """Create the missing topics, and refuse any that would lose data. Do so only once."""
        if not self.reached_broker:
            self._identities = await asyncio.to_thread(prepare_topics, self._settings)
            self.reached_broker = True

    async def on_start(self) -> None:
        self._spawn(self._run())

    async def on_stop(self) -> None:
        with suppress(TimeoutError):  # what is not finished is not committed, and comes again
            async with asyncio.timeout(_DRAIN_WITHIN):
                await asyncio.gather(*(consumer.drain() for consumer in self._consumers.values()))
                for task in self._running:
                    task.cancel()
                await asyncio.gather(*self._running, return_exceptions=True)
                if self._context:
                    await self._context.publisher.stop()
                    await self._context.route_publisher.stop()
                    await self._context.offsets.stop()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a task whose failure ends the process."""

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) and not self.should_stop:
                exit_on(error)

        self._running.append(asyncio.create_task(work))
        self._running[-1].add_done_callback(ended)
        return self._running[-1]

    async def _run(self) -> None:
        context = self._context = await self._load()
        await context.publisher.start()
        await context.offsets.start()
        self._spawn(context.heads_log.run())
        self._spawn(_follow_calibrations(context))
        if self._settings.roles != {"tagger"}:
            self._spawn(context.follow_evidence())
        if self._identities:
            self._spawn(TopicWatcher(context, self._consumers).run())
        self._loaded.set()
        for job in cluster_jobs(context) if "collector" in self._settings.roles else ():
            self._spawn(job.run(context, self.session_thread))
        if "adapter" in self._settings.roles:
            self._spawn(take_tuning_jobs(context, self.session_thread))
        for agent in self._channels:
            self._spawn(self._feed(agent, context))
        while not self.health()["ready"]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        log.info("Ready as %s", ", ".join(sorted(self._settings.roles)))

    async def _load(self) -> Context:
        settings = self._settings
        await self.prepare_topics()
        try:
            keep_scratch_in(settings.home / "scratch")
        except OSError as error:
            raise UserError(
                f"cannot write to SIN_HOME, {settings.home}: {error.strerror}"
            ) from None
        if self._own_process:  # or loading, and then each batch, would set off many collections
            gc.set_threshold(OBJECTS_A_COLLECTION)
        model = await asyncio.to_thread(
            load_model,
            settings.model_source,
            settings.device,
            exclusive=settings.exclusive,
            arithmetic=settings.arithmetic,
        )
        log.info(
            "Model %s (%s) on %s: reads %s, serves %d past labels%s",
            settings.model_source,
            model.fingerprint,
            model.device,
            f"{model.config.features} features" if model.config.features else "text",
            len(model.past_labels),
            ", gives at most one tag an item" if model.exclusive else "",
        )
        metrics.model.labels(model.fingerprint, str(model.device)).set(1)
        context = Context(settings, model, self._identities)
        if self._own_process:
            gc.freeze()  # or a full collection would walk all of torch
        return context

    async def _feed(self, agent: str, context: Context) -> None:
        """Wait until an agent can work, then join its consumer group and deliver its batches."""
        if agent not in ("tagger", "intake"):  # or its group would wait while it folds
            await context.evidence_log.catch_up()
        if agent == "adapter":
            return await self._feed_adapter(context)
        inputs, group = self._settings.inputs[agent], context.group(agent)
        if agent in ("tagger", "intake") and self._settings.start == "latest":
            for topic in inputs:
                ends = await context.offsets.ends(await context.publisher.partitions(topic))
                await skip_backlog(self._settings, group, ends)
        if agent == "tagger":
            await wait_for_heads(context)
        await self._new_consumer(agent, context).run()

    async def _feed_adapter(self, context: Context) -> None:
        """Feed the adapter, moving it to a new consumer group with each calibration.

        A calibration is a new model, so the adapter reads every job again.
        """
        await context.heads_log.catch_up()
        heads = await self._carry_thresholds(context)
        while not self.should_stop:
            context.adapter_heads = heads
            consumer = self._new_consumer("adapter", context)
            running = self._spawn(consumer.run())
            while context.adapter_heads is context.versions.learning:
                await asyncio.sleep(_LOOK_EVERY)
                if consumer.owning:
                    self._moving.discard("adapter")
            heads = await self._carry_thresholds(context)  # while the old model goes on learning
            if consumer.owning:
                self._moving.add("adapter")
            await consumer.drain()
            running.cancel()
            await asyncio.wait([running])
            self._running.remove(running)

    async def _carry_thresholds(self, context: Context) -> HeadStore:
        """Carry thresholds over to the model that is to learn next, and return its heads."""
        while True:
            heads, register = context.versions.learning, context.ledger.register
            settings = map(register.settings, heads.to_relearn() | heads.outdated())
            try:
                if await context.on_state_thread(any, (x.threshold for x in settings)):
                    await self.session_thread("carrying").submit(thresholds.carry)
                    await context.heads_log.catch_up()
            except Unreachable:
                await asyncio.sleep(1)
                continue
            except Exception:
                log.exception("The thresholds stay as they are, since carrying them over failed")
            if heads is context.versions.learning:
                return heads

    def _new_consumer(self, agent: str, context: Context) -> GroupConsumer:
        inputs, deliver = self._settings.inputs[agent], self._channels[agent]
        group, deployed = context.group(agent), context.model.fingerprint
        shots = self._settings.shots if agent == "collector" else None
        self._consumers[agent] = GroupConsumer(
            self._settings, inputs, group, deliver, deployed, shots
        )
        return self._consumers[agent]


async def _follow_calibrations(context: Context) -> None:
    """Build each new model while the old one still tags, and log the switch."""
    await context.heads_log.catch_up()
    built, told = None, context.model.fingerprint
    while True:
        if built is not context.versions.learning:
            built = context.versions.learning
            await asyncio.to_thread(getattr, built, "model")
        if told != context.heads.fingerprint:
            told = context.heads.fingerprint
            latest = context.versions.calibration
            cause = f" ({latest.action} by {latest.source})" if latest and latest.source else ""
            log.info("Tagging with model %s%s", told, cause)
            metrics.model.clear()
            metrics.model.labels(told, str(context.model.device)).set(1)
        await asyncio.sleep(_LOOK_EVERY)
