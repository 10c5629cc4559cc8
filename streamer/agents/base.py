"""The base class of the agents, and the context that the agents of one worker share."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from aiokafka import ConsumerRecord, TopicPartition

from sin.model import Model
from streamer.agents.scheduler import Scheduler
from streamer.heads.store import HeadStore, Served
from streamer.heads.versions import ModelVersions
from streamer.inputs.feeds import Feeds
from streamer.inputs.registry import registry_for
from streamer.kafka.async_clients import Offsets
from streamer.kafka.cluster import checkpoint_for
from streamer.kafka.follower import Follower, decoded
from streamer.kafka.group_consumer import Batch
from streamer.kafka.publisher import Publisher, RoutePublisher
from streamer.ledger.checkpoint import Checkpoint
from streamer.ledger.ledger import Ledger
from streamer.settings import Settings
from topics.heads import decode_heads_entry
from topics.records import decode_evidence
from topics.specs import adapter_name

T = TypeVar("T")

_CHECKPOINT_AFTER = 1000  # records of evidence


class Agent(ABC):
    """Processes one batch at a time, and acknowledges it only once that has succeeded."""

    def __init__(self, context: "Context") -> None:
        self.context = context
        self.settings = context.settings
        self.topics = context.topics
        self.publisher = context.publisher
        self.scheduler = context.scheduler

    async def run(self, batches: AsyncIterable[Batch]) -> None:
        """Process and acknowledge batches until cancelled."""
        await self.start()
        async for batch in batches:
            if batch.assigned is None:
                await self.process(batch)
            else:
                await self.on_assigned(batch, batch.assigned)
            batch.acknowledge()

    async def start(self) -> None:  # noqa: B027
        """Prepare for the first batch."""

    @abstractmethod
    async def process(self, batch: Batch) -> None:
        """Handle a batch, even an empty one, and wait until the broker has all that it caused."""

    async def on_assigned(self, batch: Batch, committed: dict[TopicPartition, int]) -> None:
        """Take over these partitions after a rebalance. The batch has no records."""
        await self.process(batch)


class Context:
    """The model, the Kafka clients, the scheduler, and the folded evidence and heads topics.

    Use `versions` only on the event loop, and `ledger` and the join windows only through
    `on_state_thread`. `model` is the deployed one. A calibration of it accepts the same items.
    """

    def __init__(
        self, settings: Settings, model: Model, identities: Mapping[str, str | None] = {}
    ) -> None:
        self.identities = dict(identities)  # of the topics; the `TopicWatcher` keeps them current
        self.settings = settings
        self.topics = settings.topics
        self.model = model
        self.publisher = Publisher(settings)
        self.route_publisher = RoutePublisher(settings)
        self.offsets = Offsets(settings)
        registry = registry_for(settings)
        self.feeds = Feeds(settings, registry.as_json if registry else bytes)
        self.ledger = Ledger()
        self.versions = ModelVersions(model)
        self.adapter_heads = self.versions.learning  # whose consumer group the adapter is in
        self.evidence_log = Follower(
            settings, self.offsets, self.topics.evidence, self._on_evidence
        )
        self.heads_log = Follower(settings, self.offsets, self.topics.heads, self._on_heads)
        self._state_thread = ThreadPoolExecutor(1, "state")
        self.scheduler = Scheduler()

    @property
    def heads(self) -> HeadStore:
        """The heads of the model that tags now."""
        return self.versions.serving

    def group(self, agent: str) -> str:
        """Return an agent's consumer group. Adapters have one for each model."""
        name = adapter_name(self.adapter_heads.fingerprint) if agent == "adapter" else agent
        return self.topics.group(name)

    async def serving(self) -> tuple[Model, Served]:
        """Return the model that tags now, and its heads as far as they have been read."""
        heads = self.heads
        served = heads.if_built() or await asyncio.to_thread(heads.served)
        return heads.model, served

    async def on_state_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work` on the one thread that touches local state, off the event loop."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._state_thread, work, *arguments)

    async def follow_evidence(self) -> None:
        """Keep the ledger up to date, starting from a checkpoint if there is one.

        Await `evidence_log.catch_up` before any use of the ledger.
        """
        topic = self.topics.evidence
        if not (checkpoint := checkpoint_for(self.settings, self.identities.get(topic))):
            return await self.evidence_log.run()
        (end,) = (await self.offsets.ends([TopicPartition(topic, 0)])).values()
        self.ledger = await self.on_state_thread(checkpoint.ledger, end)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_checkpoint(checkpoint))
            await self.evidence_log.run(self.ledger.position)

    async def _keep_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Save the ledger for at most a twentieth of the time, and delete it on a forgetting."""
        ledger, due = self.ledger, 0.0
        saved, forgettings = ledger.position, ledger.register.forgettings
        await self.evidence_log.catch_up()
        while True:
            if forgettings != ledger.register.forgettings:
                saved, forgettings = 0, ledger.register.forgettings
                await self.on_state_thread(checkpoint.delete)
            if ledger.position - saved >= _CHECKPOINT_AFTER and (began := time.monotonic()) > due:
                saved = ledger.position
                await self.on_state_thread(checkpoint.save, ledger)
                due = time.monotonic() + 20 * (time.monotonic() - began)
            await asyncio.sleep(0.5)

    async def _on_evidence(self, records: list[ConsumerRecord], position: int) -> None:
        await self.on_state_thread(self._fold_evidence, records, position)

    def _fold_evidence(self, records: list[ConsumerRecord], position: int) -> None:
        self.ledger.fold(decoded(records, decode_evidence))
        self.ledger.position = position

    async def _on_heads(self, records: list[ConsumerRecord], position: int) -> None:
        self.versions.fold(decoded(records, decode_heads_entry))
