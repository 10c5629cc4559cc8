"""What the agents of one worker share: the model, the clients, and two folded topics."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from aiokafka import ConsumerRecord

from sin.model import Model
from streamer.clock import now_ms
from streamer.core.heads import HeadStore, Served
from streamer.core.ledger import Ledger
from streamer.core.rekey import pack
from streamer.settings import Settings
from streamer.transport.clients import Offsets
from streamer.transport.follower import Follower, decoded
from streamer.transport.publisher import Outgoing, Publisher
from topics.codec import key_text
from topics.messages import DeadLetter
from topics.records import HeadRecord, JoinAnnotation, JoinItem, decode_evidence

T = TypeVar("T")


class Context:
    """`heads` belongs to the event loop. `ledger` and the join stores belong to `in_state`."""

    def __init__(self, settings: Settings, model: Model) -> None:
        self.settings = settings
        self.topics = settings.topics
        self.model = model
        self.publisher = Publisher(settings)
        self.offsets = Offsets(settings)
        self.ledger = Ledger()
        self.heads = HeadStore(model)
        self.evidence_log = Follower(
            settings, self.offsets, self.topics.evidence, self._on_evidence
        )
        self.heads_log = Follower(settings, self.offsets, self.topics.heads, self._on_heads)
        self._state_thread = ThreadPoolExecutor(1, "state")
        self._served = -1, Served(model.table([]), {})
        self.tagged_batches = 0  # tells a backfill that there is live traffic

    async def served(self) -> Served:
        """The heads as far as they have been read."""
        if self._served[0] != (revision := self.heads.revision):
            served = await asyncio.to_thread(self.heads.served)
            self._served = max(self._served, (revision, served), key=lambda pair: pair[0])
        return self._served[1]

    async def in_state(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work` on the one thread that touches local state, off the event loop."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._state_thread, work, *arguments)

    def to_dead_letters(self, letters: Iterable[DeadLetter]) -> list[Outgoing]:
        return [Outgoing(self.topics.dead_letters, None, letter.encode()) for letter in letters]

    def to_join(
        self, entries: Iterable[tuple[str, JoinItem | JoinAnnotation]], partitions: int
    ) -> list[Outgoing]:
        batches = pack(entries, partitions, now_ms())
        return [Outgoing(self.topics.join, None, batch.encode(), n) for n, batch in batches]

    async def _on_evidence(self, records: list[ConsumerRecord], position: int) -> None:
        def fold() -> None:
            for record, statement in decoded(records, decode_evidence):
                if statement:
                    self.ledger.add(statement, record.offset)
                else:
                    self.ledger.buried([key_text(record.key)])
            self.ledger.position = position

        await self.in_state(fold)

    async def _on_heads(self, records: list[ConsumerRecord], position: int) -> None:
        for record, head in decoded(records, HeadRecord.decode):
            if head:
                self.heads.add(head)
            else:
                self.heads.buried(key_text(record.key))
