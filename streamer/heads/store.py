"""The heads topic, folded: for each label, the head made from the latest evidence."""

import threading
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sin.heads import AnyHead, Head, Shots, Table, Unlearnt
from sin.labels import NO_RULES, Rules
from sin.model import Model
from topics.heads import HeadRecord, HeadShots, HeadVerdicts, HeadWeights, StoredHead

_DTYPES = {
    "examples": "<f2",
    **dict.fromkeys(("terms", "example_terms", "example_sizes"), "<i4"),
    **dict.fromkeys(("example_keys", "confirmed", "denied", "believed"), "<i8"),
}


class Served(NamedTuple):
    """The table that tags items, and the labels in it that are not muted."""

    table: Table
    live: dict[str, str]  # the id and the name of each label that can fire
    topics: dict[str, str]  # by the name of such a label, the topic that its items also go to


class LazyModel(NamedTuple):
    """A model that takes seconds to make, and may never be needed."""

    fingerprint: str
    build: Callable[[], Model]


class HeadStore:
    """Keeps the heads of one model. `revision` grows whenever they change."""

    def __init__(self, model: Model | LazyModel) -> None:
        self.fingerprint = model.fingerprint
        self.records: dict[str, HeadRecord] = {}
        self.superseded: set[str] = set()  # keys that await a tombstone
        self.revision = 0
        self._model = model
        self._served: tuple[int, Served] | None = None  # with the revision that it shows
        self._building = threading.RLock()
        # Decoded once, so that a table can tell by identity which heads are new.
        self._decoded: dict[str, tuple[HeadRecord, AnyHead]] = {}
        self._known_to_other_models: set[str] = set()
        self._latest_elsewhere: dict[str, tuple[int, str]] = {}  # label -> offset and digest

    @property
    def model(self) -> Model:
        """The model. The first use may build it, so that must not be on an event loop."""
        if isinstance(self._model, LazyModel):
            with self._building:
                if isinstance(self._model, LazyModel):
                    self._model = self._model.build()
        return self._model

    def successor(self, model: LazyModel) -> "HeadStore":
        """Make the store of a new model, which knows the labels that it has yet to learn."""
        store = HeadStore(model)
        store._known_to_other_models = set(self._known_to_other_models)
        store._latest_elsewhere = dict(self._latest_elsewhere)
        for record in self.records.values():
            store.add(record)
        return store

    def add(self, record: HeadRecord) -> None:
        """Fold in a record. Of another model's, only note that its label exists."""
        if record.model != self.fingerprint:
            if record.head or record.withdrawn:
                self._known_to_other_models.add(record.label_id)
            seen = self._latest_elsewhere.get(record.label_id, (-1, ""))
            self._latest_elsewhere[record.label_id] = max(seen, (record.offset, record.digest))
            return
        held = self.records.get(record.label_id)
        if held and held.offset != record.offset:
            self.superseded.add(min(held, record, key=lambda each: each.offset).key)
        if not held or record.offset >= held.offset:
            self.records[record.label_id] = record
            self._decoded.pop(record.label_id, None)
            self.revision += 1

    def mark_tombstoned(self, key: str) -> None:
        """Note that a record was deleted from the topic.

        A head that is deleted before its successor comes serves on, but is never up to date.
        """
        self.superseded.discard(key)
        held = self.records.get(key.partition("/")[2].rpartition("/")[0])
        if held and held.key == key:
            self.records[held.label_id] = held.model_copy(update={"digest": "deleted"})

    def heads(self) -> dict[str, AnyHead]:
        """Return the heads by label id, with the muted ones, which still compete."""
        return self._heads(self.records)

    def served(self, only: Collection[str] | None = None) -> Served:
        """Return the table of all labels, or of `only` these ids.

        The whole table is built again only after a change. Any thread may call this.
        """
        if only is not None:
            return self._build(only)
        with self._building:
            if not self._served or self._served[0] != self.revision:
                self._served = self.revision, self._build(None)
            return self._served[1]

    def if_built(self) -> Served | None:
        """Return what `served` would, or None if that would take work."""
        built = self._served
        return built[1] if built and built[0] == self.revision else None

    def to_relearn(self) -> set[str]:
        """List the labels that another model has a record of, and this one has not."""
        return self._known_to_other_models - self.records.keys()

    def outdated(self) -> set[str]:
        """List the labels for which another model has seen later and different evidence."""
        return {
            label
            for label, (offset, digest) in self._latest_elsewhere.items()
            if (own := self.records.get(label)) and own.offset < offset and own.digest != digest
        }

    @cached_property
    def _past(self) -> dict[str, AnyHead]:
        return dict(zip(self.model.past_labels, self.model.past_heads(), strict=True))

    def _build(self, only: Collection[str] | None) -> Served:
        records = dict(self.records)
        heads = {x: h for x, h in self._heads(records).items() if only is None or x in only}
        live = {x: h.label for x, h in heads.items() if not (x in records and records[x].muted)}
        muted = {head.label for x, head in heads.items() if x not in live}
        topics = {live[x]: r.topic for x, r in records.items() if r.topic and x in live}
        return Served(self.model.table(list(heads.values()), muted), live, topics)

    def _heads(self, records: Mapping[str, HeadRecord]) -> dict[str, AnyHead]:
        past = {x: h for x, h in self._past.items() if not (x in records and records[x].withdrawn)}
        return past | {x: self._head(r, r.head) for x, r in records.items() if r.head}

    def _head(self, record: HeadRecord, stored: StoredHead) -> AnyHead:
        held = self._decoded.get(record.label_id)
        if not held or held[0] is not record:
            held = self._decoded[record.label_id] = record, from_wire(stored)
        return held[1]


def to_wire(head: AnyHead) -> StoredHead:
    """Convert a head to its form in a record, with arrays as little-endian bytes."""
    fields = {
        name: value.astype(_dtype(name)).tobytes() if isinstance(value, np.ndarray) else value
        for name, value in vars(head).items()
    }
    fields["rules"] = None if head.rules == NO_RULES else vars(head.rules)
    if isinstance(head, Unlearnt):
        return HeadVerdicts.model_validate(fields)
    if isinstance(head, Shots):
        return HeadShots.model_validate({**fields, "width": head.names.shape[1]})
    return HeadWeights.model_validate(fields)


def _dtype(field: str) -> str:
    return _DTYPES.get(field, "<f4")


def from_wire(head: StoredHead) -> AnyHead:
    """Convert a record's head back to the model's form."""
    fields = dict(head)
    fields |= {name: np.frombuffer(x, _dtype(name)) for name, x in head if isinstance(x, bytes)}
    fields["rules"] = Rules(**dict(head.rules or ()))
    if isinstance(head, HeadVerdicts):
        return Unlearnt(**fields)
    if isinstance(head, HeadWeights):
        return Head(**fields)
    width = fields.pop("width")
    fields |= {x: fields[x].reshape(-1, width) for x in ("names", "positives", "negatives")}
    return Shots(**fields)
