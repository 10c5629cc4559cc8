"""What the agents of one worker share: the model, the clients, and two folded topics."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from aiokafka import ConsumerRecord, TopicPartition

from sin.model import Model
from streamer import metrics
from streamer.agents.scheduler import Allowance
from streamer.clock import now_ms
from streamer.heads.store import HeadStore, Served
from streamer.heads.versions import ModelVersions
from streamer.inputs.feeds import Feeds
from streamer.inputs.registry import Registry, RegistryDown
from streamer.kafka.async_clients import Offsets
from streamer.kafka.cluster import checkpoint_for
from streamer.kafka.follower import Follower, decoded
from streamer.kafka.obstacles import obstructed
from streamer.kafka.publisher import Outgoing, Publisher
from streamer.kafka.rekey import pack
from streamer.ledger.checkpoint import Checkpoint
from streamer.ledger.ledger import Ledger
from streamer.settings import Settings
from topics.backgrounds import decode_heads_entry
from topics.codec import key_text
from topics.messages import DeadLetter
from topics.records import JoinSide, decode_evidence
from topics.specs import adapter_of

log = logging.getLogger(__name__)
T = TypeVar("T")

_CHECKPOINT_AFTER = 1000  # records of evidence


class Context:
    """`lineup` belongs to the event loop. `ledger` and the join stores belong to `in_state`.

    `model` is the one that was deployed. A calibration of it reads the same items.
    """

    def __init__(
        self, settings: Settings, model: Model, identities: Mapping[str, str | None] = {}
    ) -> None:
        self.identities = identities  # of the topics, at the start
        self.settings = settings
        self.topics = settings.topics
        self.model = model
        self.publisher = Publisher(settings)
        self.offsets = Offsets(settings)
        self.feeds = _feeds(settings)
        self.ledger = Ledger()
        self.versions = ModelVersions(model)
        self.adapting = self.versions.learning  # whose consumer group the adapter is in
        self.evidence_log = Follower(
            settings, self.offsets, self.topics.evidence, self._on_evidence
        )
        self.heads_log = Follower(settings, self.offsets, self.topics.heads, self._on_heads)
        self._state_thread = ThreadPoolExecutor(1, "state")
        self.collecting = False  # whether this worker's collector is the active one
        self.tagged_batches = 0  # tells a backfill that there is live traffic
        self.tagger_behind = False
        self.allowance = Allowance()  # the adapter's, while the tagger is behind
        self.tagger_busy = self.adapter_busy = False

    @property
    def heads(self) -> HeadStore:
        """Of the model that tags."""
        return self.versions.serving

    def group(self, agent: str) -> str:
        name = adapter_of(self.adapting.fingerprint) if agent == "adapter" else agent
        return self.topics.group(name)

    async def served(self) -> Served:
        """The heads as far as they have been read."""
        return (await self.serving())[1]

    async def serving(self) -> tuple[Model, Served]:
        """`served`, and the model that those heads are of."""
        heads = self.heads
        served = heads.if_built() or await asyncio.to_thread(heads.served)
        return heads.model, served

    async def in_state(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work` on the one thread that touches local state, off the event loop."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._state_thread, work, *arguments)

    async def read(
        self, read: Callable[[list[ConsumerRecord], Model, Feeds], T], records: list[ConsumerRecord]
    ) -> T:
        """Decode input off the event loop. It outlasts an outage of the schema registry."""
        with obstructed() as say:
            while True:
                try:
                    return await asyncio.to_thread(read, records, self.model, self.feeds)
                except RegistryDown as error:
                    say("waiting for the schema registry")
                    log.warning("Waiting for the schema registry: %s", error)
                    await asyncio.sleep(1)

    async def follow_evidence(self) -> None:
        """From a checkpoint, if there is one. `evidence_log.catch_up` must precede any use."""
        topic = self.topics.evidence
        if not (kept := checkpoint_for(self.settings, self.identities.get(topic))):
            return await self.evidence_log.run()
        (end,) = (await self.offsets.ends([TopicPartition(topic, 0)])).values()
        self.ledger = await self.in_state(kept.ledger, end)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_checkpoint(kept))
            await self.evidence_log.run(self.ledger.position)

    async def _keep_checkpoint(self, kept: Checkpoint) -> None:
        """Writing it may take a twentieth of the time. After a forgetting, it goes at once."""
        ledger, due = self.ledger, 0.0
        saved, forgettings = ledger.position, ledger.register.forgettings
        await self.evidence_log.catch_up()
        while True:
            if forgettings != (forgettings := ledger.register.forgettings):
                await self.in_state(kept.delete)
                saved = 0
            if ledger.position - saved >= _CHECKPOINT_AFTER and (began := time.monotonic()) > due:
                saved = ledger.position
                await self.in_state(kept.save, ledger)
                due = time.monotonic() + 20 * (time.monotonic() - began)
            await asyncio.sleep(0.5)

    def to_dead_letters(self, letters: Sequence[DeadLetter]) -> list[Outgoing]:
        for letter in letters:
            metrics.dead_letters.labels(letter.kind).inc()
        return [Outgoing(self.topics.dead_letters, None, letter.encode()) for letter in letters]

    def to_join(
        self, side: JoinSide, entries: Iterable[tuple[str, bytes]], partitions: int
    ) -> list[Outgoing]:
        batches = pack(side, entries, partitions, now_ms())
        return [Outgoing(self.topics.join, None, batch, number) for number, batch in batches]

    async def _on_evidence(self, records: list[ConsumerRecord], position: int) -> None:
        def fold() -> None:
            entries = list(decoded(records, decode_evidence))
            with self.ledger.batch():
                for record, entry in entries:
                    if entry:
                        self.ledger.add(entry, record.offset)
            # A statement that came again after its tombstone needs another.
            last = {key_text(record.key): entry for record, entry in entries}
            self.ledger.mark_tombstoned(key for key, entry in last.items() if not entry)
            self.ledger.position = position

        await self.in_state(fold)

    async def _on_heads(self, records: list[ConsumerRecord], position: int) -> None:
        self.versions.fold(decoded(records, decode_heads_entry))


def _feeds(settings: Settings) -> Feeds:
    if not settings.schema_registry:
        return Feeds(settings)
    auth = settings.schema_registry_auth
    registry = Registry(settings.schema_registry, auth.get_secret_value() if auth else None)
    return Feeds(settings, registry.as_json)
