"""The heads topic, folded for one deployed model and the calibrations that are made of it."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from sin.model import Model
from streamer.heads.fit import StreamFit
from streamer.heads.store import HeadStore, LazyModel
from topics.codec import key_text
from topics.heads import (
    MANIFESTS,
    BackgroundPiece,
    Calibration,
    CarriedThresholds,
    HeadRecord,
    HeadsEntry,
    StoredModels,
    StoredTuning,
    TuningJob,
    migrated_fingerprint,
)

# By the deployed model and the fingerprint, so that a worker's sessions share a tuned encoder.
_built: WeakValueDictionary[tuple[Model, str], Model] = WeakValueDictionary()


class ModelVersions:
    """Tracks which calibration the adapters learn with (`learning`) and which tags (`serving`).

    A calibration replaces the first at once. It replaces the second at the record with which no
    label is `behind`, so all who follow the topic switch at the same place. A calibration of a
    model that the deployed one was migrated from counts too, until the deployed one has its own.
    """

    def __init__(self, deployed: Model) -> None:
        self.deployed = deployed
        self.serving = self.learning = self._base = HeadStore(deployed)
        self.calibration: Calibration | None = None  # the latest
        self.behind: set[str] = set()
        self.stored = StoredModels()
        self._bases = {deployed.fingerprint, *deployed.former_fingerprints}
        self._pieces: dict[str, BackgroundPiece] = {}  # that await a manifest, by key
        self._keys: dict[str, set[str]] = defaultdict(set)  # on the topic, of each calibration

    @property
    def tuning(self) -> StoredTuning | None:
        """The tuning of the model that the adapters learn with."""
        return self.calibration.tuning if self.calibration else None

    @property
    def tuning_job(self) -> TuningJob | None:
        return self.stored.tuning_job(self.deployed.fingerprint)

    @property
    def is_tuning(self) -> bool:
        """Whether a tuning is wanted, and has not ended."""
        return bool(self.tuning_job and self.tuning_job.is_open)

    def fold(self, records: Iterable[tuple[Any, HeadsEntry | None]]) -> None:
        """Apply the topic's records, each with what it decodes to: None for a tombstone."""
        for record, entry in records:
            if entry:
                self.add(entry)
            else:
                self.mark_tombstoned(key_text(record.key))

    def add(self, entry: HeadsEntry) -> None:
        """Apply one record that is no tombstone."""
        self.stored.add(entry)
        if isinstance(entry, HeadRecord | CarriedThresholds) and entry.model in self._keys:
            self._keys[entry.model].add(entry.key)
        if isinstance(entry, HeadRecord):
            self._add_head(entry)
        elif isinstance(entry, BackgroundPiece | Calibration) and entry.base in self._bases:
            if entry.model != entry.base:
                self._keys[self._fingerprint(entry)].add(entry.key)
            if isinstance(entry, BackgroundPiece):
                self._pieces[entry.key] = entry
            else:
                self._begin(entry)
        if not self.behind:
            self.serving = self.learning

    def mark_tombstoned(self, key: str) -> None:
        """Note that a key was deleted from the topic.

        A calibration that is in use stays in use, since erasing deletes it before the switch.
        Its heads keep their digests, by which an undo tells that a label is up to date.
        """
        self.stored.mark_tombstoned(key)
        self._pieces.pop(key, None)
        for store in {self._base, self.learning}:
            store.mark_tombstoned(key)
        for keys in self._keys.values():
            keys.discard(key)

    def superseded(self) -> list[str]:
        """List the keys that await a tombstone.

        A manifest comes last, since it tells which calibration the others belong to.
        """
        arriving = map(self._fingerprint, self._pieces.values())
        wanted = {self.serving.fingerprint, self.learning.fingerprint, *arriving}
        old = (keys for model, keys in self._keys.items() if model not in wanted)
        keys = self.learning.superseded.union(*old)
        return sorted(keys, key=lambda key: key.startswith(MANIFESTS))

    def leave_deleting_to_others(self) -> None:
        """Forget the superseded heads, in a process that writes no tombstones."""
        for store in self._stores:
            store.superseded.clear()

    @property
    def _stores(self) -> set[HeadStore]:
        return {self._base, self.serving, self.learning}

    def _fingerprint(self, entry: BackgroundPiece | Calibration) -> str:
        """Name the model that the deployed one becomes with this background."""
        own = self.deployed.fingerprint
        return entry.model if entry.base == own else migrated_fingerprint(entry.model, own)

    def _add_head(self, record: HeadRecord) -> None:
        # Until the switch, what only the newcomer has learnt is not missing from the other.
        is_newcomers = record.model == self.learning.fingerprint
        for store in self._stores:
            if store is self.learning or not (is_newcomers and store is self.serving):
                store.add(record)
        if self._is_behind(record.label_id):
            self.behind.add(record.label_id)
        else:
            self.behind.discard(record.label_id)

    def _begin(self, calibration: Calibration) -> None:
        """Start learning with a calibration, if all the pieces of its background have come."""
        keys = (key for key in calibration.piece_keys if key in self._pieces)
        background = b"".join(self._pieces.pop(key).data for key in keys)
        has_own = self.calibration and self.calibration.base == self.deployed.fingerprint
        if has_own and calibration.base != self.deployed.fingerprint:
            return
        if calibration.undoes:
            self.learning = self._base
        elif calibration.describes(background):
            fingerprint = self._fingerprint(calibration)
            build = partial(_build, self.deployed, fingerprint, calibration, background)
            self.learning = self.serving.successor(LazyModel(fingerprint, build))
        else:
            return
        self.calibration = calibration
        self.behind = set(filter(self._is_behind, self.serving.records))

    def _is_behind(self, label: str) -> bool:
        old, new = self.serving.records.get(label), self.learning.records.get(label)
        return bool(old and not (new and (new.offset >= old.offset or new.digest == old.digest)))


def _build(deployed: Model, fingerprint: str, calibration: Calibration, data: bytes) -> Model:
    if not (model := _built.get((deployed, fingerprint))):
        model = StreamFit.decode(calibration, data).applied_to(deployed)
        model.fingerprint, _built[deployed, fingerprint] = fingerprint, model
    return model
