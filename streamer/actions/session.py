"""One person's view of a cluster: each topic is folded when first needed, then kept current."""

import getpass
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from sin.labels import example_rank, label_id
from streamer.actions.recent import SAMPLE, RecentItems
from streamer.agents.backfiller.tasks import Tasks
from streamer.clock import now_ms
from streamer.errors import NotFound
from streamer.kafka.cluster import Cluster
from streamer.kafka.reading import Reader
from streamer.kafka.receipts import Receipts
from streamer.ledger.ledger import Ledger
from streamer.ledger.register import LabelRegister
from topics.codec import decode_records, key_text
from topics.heads import StoredModels, decode_heads_entry
from topics.messages import Receipt
from topics.records import Forgetting, Statement, decode_command, decode_evidence
from topics.tasks import decode_task

if TYPE_CHECKING:
    from sin.model import Model
    from streamer.heads.store import HeadStore, Served
    from streamer.heads.versions import ModelVersions

T = TypeVar("T")
_CLOCK_MARGIN_MS = 60_000  # by which this machine's clock may be set back
_REMEMBERED = 5 * SAMPLE  # encodings: a long text has one for each passage


class ClusterSession:
    """A cluster's labels, evidence, heads and tasks, as of each call. Use it on one thread.

    `patience` is how many seconds the workers may make no progress. `source` is who acts, and is
    stored with all that the session writes: by default, the user who runs the process.
    """

    def __init__(
        self,
        cluster: Cluster,
        load: Callable[[], "Model"],
        patience: float,
        remembered: int = _REMEMBERED,
    ) -> None:
        self.cluster = cluster
        self.topics = cluster.topics
        self.patience = patience
        self.source = _system_user()
        self.recent = RecentItems(cluster, self.register)
        self.counted: dict[str, dict] = {}  # what `activity.rates` has read, by span
        self.erased: object = None  # what `forgetting.erase` last acted on
        self.search_index: object = None  # what `search` has read
        self._load, self._remembered = load, remembered
        self._readers: dict[str, Reader] = {}
        self._read_at: dict[str, int] = {}  # of each fold, in milliseconds
        self._tasks = Tasks()
        self._stored_models = StoredModels()
        self._model: tuple[object, Model] | None = None
        self._heads_of: WeakKeyDictionary[Model, HeadStore] = WeakKeyDictionary()

    @property
    def is_outdated(self) -> bool:
        """Whether a topic has gone unread so long that compaction may drop an unseen tombstone."""
        oldest = min(self._read_at.values(), default=now_ms())
        return now_ms() - oldest > self.cluster.settings.segment_ms / 2

    def receipts(self) -> Receipts:
        self._read_at["receipts"] = now_ms()
        self._receipts.catch_up()
        return self._receipts

    def receipt(self, name: str) -> Receipt:
        """Return the receipt of the label that has this name, or had it."""
        if receipt := self.receipts().get(self._receipts.meant(name)):
            return receipt
        raise NotFound(f"there is no label {name!r}{self._receipts.hint(name)}")

    def label(self, name: str) -> str:
        """Return the id of the label that has this name, or had it."""
        return self.register().names.of(label_id(self.receipt(name).label))

    def register(self) -> LabelRegister:
        """Return the labels' names and settings, which are much quicker to read than the ledger."""
        register, at = self._register
        for _, command in self._new_records("register", self.topics.evidence, decode_command, at):
            if command:
                register.add(command)
        return register

    def ledger(self) -> Ledger:
        at = self._ledger.position
        self._ledger.fold(self._new_records("ledger", self.topics.evidence, decode_evidence, at))
        return self._ledger

    def times_ahead(self) -> Callable[[str], int]:
        """Return `Ledger.latest` for times that lie ahead of the clock, without building a ledger.

        For any other item it gives 0 or a past time. That is enough to date a new annotation.
        """
        times, at = self._times_ahead
        since = now_ms() - _CLOCK_MARGIN_MS
        for _, entry in self._new_records("times", self.topics.evidence, decode_evidence, at):
            if isinstance(entry, Statement | Forgetting) and entry.ts >= since:
                item = example_rank(entry.item_id) if isinstance(entry, Statement) else entry.forget
                times[item] = max(times.get(item, 0), entry.ts)
        for item in [item for item, ts in times.items() if ts < since]:
            del times[item]
        return lambda item_id: times.get(example_rank(item_id), 0)

    def tasks(self) -> Tasks:
        for record, task in self._new_records("tasks", self.topics.tasks, decode_task):
            self._tasks.add(key_text(record.key), task)
        return self._tasks

    def model(self) -> "Model":
        """Return the model that tags. It caches recent encodings, until some item is forgotten."""
        heads = self.heads()
        state = heads.fingerprint, self.register().forgettings
        if not self._model or self._model[0] != state:
            self._model = state, heads.model.with_encoding_cache(self._remembered)
            self._heads_of[self._model[1]] = heads
        return self._model[1]

    def heads_of(self, model: "Model") -> "HeadStore":
        """Return the heads of a model that `model` gave, even if the cluster has switched since."""
        self.versions()
        return self._heads_of[model]

    def stored_models(self) -> StoredModels:
        """Return the calibrations of all models, and their history. This loads no model."""
        for record, entry in self._new_records("models", self.topics.heads, decode_heads_entry):
            if entry:
                self._stored_models.add(entry)
            else:
                self._stored_models.mark_tombstoned(key_text(record.key))
        return self._stored_models

    def versions(self) -> "ModelVersions":
        self._versions.fold(self._new_records("heads", self.topics.heads, decode_heads_entry))
        self._versions.leave_deleting_to_others()
        return self._versions

    def heads(self) -> "HeadStore":
        return self.versions().serving

    def served(self) -> "Served":
        return self.heads().served()

    @cached_property
    def _ledger(self) -> Ledger:
        checkpoint = self.cluster.checkpoint
        return checkpoint.ledger(self._evidence_end()) if checkpoint else Ledger()

    @cached_property
    def _register(self) -> tuple[LabelRegister, int]:
        checkpoint = self.cluster.checkpoint
        return checkpoint.register(self._evidence_end()) if checkpoint else (LabelRegister(), 0)

    @cached_property
    def _times_ahead(self) -> tuple[dict[str, int], int]:
        checkpoint, since = self.cluster.checkpoint, now_ms() - _CLOCK_MARGIN_MS
        return checkpoint.times_since(self._evidence_end(), since) if checkpoint else ({}, 0)

    def _evidence_end(self) -> int:
        return max(x.stop for x in self.cluster.scanner.bounds(self.topics.evidence).values())

    @cached_property
    def _receipts(self) -> Receipts:
        return Receipts(self.cluster)

    @cached_property
    def _versions(self) -> "ModelVersions":
        from streamer.heads.versions import ModelVersions  # which imports torch

        return ModelVersions(self._load())

    def _new_records(
        self, fold: str, topic: str, decode: Callable[[bytes], T], at: int = 0
    ) -> Iterator[tuple[Any, T | None]]:
        """Yield the decoded records that have come since the last call for this `fold`."""
        self._read_at[fold] = now_ms()
        if fold not in self._readers:
            self._readers[fold] = self.cluster.reader(topic, from_start=True, at=at)
        return decode_records(self._readers[fold].to_end(), decode)


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
