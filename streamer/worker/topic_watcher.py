"""Noticing what an administrator or the broker does to the topics under a running worker."""

import asyncio
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

from streamer import metrics
from streamer.agents.context import Context
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster, connect, explained
from streamer.kafka.obstacles import obstructed
from streamer.kafka.source import GroupConsumer
from topics.admin import identity_of
from topics.specs import shots_of_client

log = logging.getLogger(__name__)

_EVERY = 5.0  # seconds


class _Topic(NamedTuple):
    identity: str | None
    leaderless: bool


class TopicWatcher:
    def __init__(self, context: Context, sources: Mapping[str, GroupConsumer]) -> None:
        self._context, self._sources = context, sources
        self._stack = ExitStack()
        self._cluster: Cluster | None = None
        self._known: dict[str, str | None] = dict(context.identities)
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
                await asyncio.sleep(_EVERY)
                try:
                    topics, shots = await asyncio.wrap_future(thread.submit(self._ask))
                except UserError as error:  # the agents tell of an outage
                    log.debug("Could not look at the topics: %s", error)
                    continue
                self._check_state(topics)
                await self._follow_inputs(topics)
                say(self._obstacle(topics))
                self._check_shots(shots)
                await self._count_skipped()

    def _ask(self) -> tuple[dict[str, _Topic], set[int]]:
        settings = self._context.settings
        try:
            with explained(settings):
                if not self._cluster:
                    self._cluster = self._stack.enter_context(connect(settings, prepare=False))
                described = self._cluster.admin.describe_topics(list(self._known))
                group = settings.topics.group("collector")
                clients = self._cluster.clients_in(group) if self._context.collecting else []
        except UserError:
            self._cluster = None
            self._stack.close()
            raise
        shots = {count for client in clients if (count := shots_of_client(client))}
        return {each["name"]: _topic(each) for each in described}, shots

    def _check_state(self, topics: Mapping[str, _Topic]) -> None:
        """A node that has just started may not know a topic yet, so one miss is not enough."""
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
        for name, topic in topics.items():
            if topic.identity not in (None, self._known[name]):
                log.warning("%s was made again. Going on from its start", name)
                self._known[name] = topic.identity
                for source in list(self._sources.values()):
                    await source.rewind(name)

    def _obstacle(self, topics: Mapping[str, _Topic]) -> str | None:
        for name, topic in topics.items():
            if topic.identity is None or topic.leaderless:
                cause = "has a partition without a leader" if topic.identity else "does not exist"
                log.warning("Waiting, since %s %s", name, cause)
                return f"{name} {cause}"
        return None

    def _check_shots(self, shots: set[int]) -> None:
        metrics.settings_differ.set(len(shots) > 1)
        if len(shots) > 1:
            log.error(
                "The workers have different SIN_SHOTS (%s), so labels go live or back to "
                "collecting when another takes over. Give all the same",
                " and ".join(map(str, sorted(shots))),
            )

    async def _count_skipped(self) -> None:
        """Compaction and transactions leave gaps too, but those lie after the log's start."""
        for source in filter(None, map(self._sources.get, ("tagger", "intake"))):
            gaps, source.gaps = source.gaps, {}
            starts = await self._context.offsets.beginnings(gaps) if gaps else {}
            for partition, gap in gaps.items():
                if (skipped := min(starts[partition], gap.stop) - gap.start) > 0:
                    metrics.skipped.inc(skipped)
                    log.warning(
                        "Retention deleted %d records of %s, partition %d, before they were read",
                        *(skipped, *partition),
                    )


def _topic(described: Mapping[str, Any]) -> _Topic:
    leaderless = any(each["leader_id"] < 0 for each in described["partitions"])
    return _Topic(identity_of(described), leaderless)
