"""The ledger: the evidence log, folded into labels and their examples."""

import math
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sin.labels import example_rank, label_id, ordered_former_names
from streamer.ledger import register, verdict_index
from streamer.ledger.evidence import Example, LabelEvidence
from streamer.ledger.register import LabelRegister
from streamer.ledger.scratch import either_side, scratch_database
from streamer.ledger.verdicts import Resolution, Verdict, resolve
from topics.codec import key_text
from topics.messages import Content
from topics.records import (
    Command,
    Definition,
    Forgetting,
    Measurement,
    Policy,
    Snapshot,
    Statement,
    digest,
)

# `item` is the hash of an item's id, and the next three columns are its snapshot's order.
# `labels` holds each name's first spelling, and its source.
_SCHEMA = """
CREATE TABLE statements (
    key TEXT PRIMARY KEY, item TEXT, seen INT, offset INT, content TEXT, body BLOB
);
CREATE INDEX statements_item ON statements (item, seen, offset, content);
CREATE TABLE labels (id TEXT PRIMARY KEY, name TEXT, ts INT, offset INT, place INT, key TEXT);
CREATE INDEX labels_key ON labels (key);
CREATE TABLE touched (label TEXT PRIMARY KEY, position INT);
CREATE INDEX touched_position ON touched (position);
CREATE TABLE superseded (key TEXT PRIMARY KEY);
CREATE TABLE forgettings (position INT PRIMARY KEY, item TEXT, ts INT);
CREATE TABLE marks (position INT);
"""
_TABLES = _SCHEMA + verdict_index.SCHEMA + register.SCHEMA
# Raise the number when the same records would fill the tables in another way.
SCHEMA_DIGEST = digest(f"1 {_TABLES}".encode())
_REVIEWS_NOTED = 2000
_MOST_UNSETTLED = 10_000


class Ledger:
    """Each label's examples and settings. The records' order and repeats change nothing.

    `position` is the offset in the evidence log up to which it has been fed. A `label` is an id as
    `names.of` gives it.
    """

    def __init__(self, db: sqlite3.Connection | None = None) -> None:
        """Start empty, or from a database that `copy_to` has filled."""
        self._db = db or scratch_database(_TABLES)
        # Or a copy of the file would hold the bytes of forgotten items.
        self._db.execute("PRAGMA secure_delete = ON")
        if db:
            db.execute("BEGIN")
        self._index = verdict_index.VerdictIndex(self._db)
        self.all_touched = 0  # the position of the last record that can change any label
        self._rechecks: set[str] = set()  # labels that have a verdict on a newly reviewed item
        self.reviews = 0  # grows with each
        # The last changes to all labels: each one's position, and its item if it is a review.
        self._global_changes: deque[tuple[int, str | None]] = deque(maxlen=_REVIEWS_NOTED)
        self.register = LabelRegister(self._db)
        self.names = self.register.names
        self.position = self.position_in(db) if db else 0
        self._unsettled: set[str] | None = None  # items, during a batch
        self._batch_began = math.inf

    @staticmethod
    def position_in(db: sqlite3.Connection) -> int:
        """Return the position of the ledger that was copied to this database."""
        return db.execute("SELECT coalesce(max(position), 0) FROM marks").fetchone()[0]

    @staticmethod
    def times_since_in(db: sqlite3.Connection, since: int) -> dict[str, int]:
        """Return `latest` by the hash of each item's id in a copy, where it is `since` or later."""
        query = (
            "SELECT item, max(ts) FROM (SELECT item, ts FROM forgotten UNION ALL "
            "SELECT item, json_extract(CAST(body AS TEXT), '$.ts') FROM statements) "
            "WHERE ts >= ? GROUP BY item"
        )
        return dict(db.execute(query, [since]))

    def copy_to(self, db: sqlite3.Connection) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO marks (rowid, position) VALUES (1, ?)", [self.position]
        )
        self._db.execute("COMMIT")
        try:
            self._db.backup(db)
        finally:
            self._db.execute("BEGIN")

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Put off resolving each item's verdicts to the end of the block, to do it only once.

        Until then, only `add` and `snapshots` may be used.
        """
        self._unsettled, self._batch_began = set(), self.position
        try:
            yield
        finally:
            self._settle_batch()
            self._unsettled, self._batch_began = None, math.inf

    def fold(self, records: Iterable[tuple[Any, Statement | Command | None]]) -> None:
        """Apply records of the evidence topic, each with what it decodes to: None for a tombstone.

        A statement that comes again after its tombstone needs another.
        """
        tombstoned: set[str] = set()
        with self.batch():
            for record, entry in records:
                if entry:
                    self.add(entry, record.offset)
                    tombstoned.discard(key_text(record.key))
                else:
                    tombstoned.add(key_text(record.key))
                if len(tombstoned) >= _MOST_UNSETTLED:
                    self._settle_batch()
                    self.mark_tombstoned(tombstoned)
                    tombstoned.clear()
        self.mark_tombstoned(tombstoned)

    def add(self, record: Statement | Command, offset: int | None = None) -> None:
        """Apply one record, by default as the next in the log."""
        self.position = (self.position if offset is None else offset) + 1
        if isinstance(record, Statement):
            return self._add_statement(record)
        refolds, regrouped = self.names.refolds, self.register.add(record)
        if isinstance(record, Forgetting):
            row = self.position, record.forget, record.ts
            self._db.execute("INSERT OR REPLACE INTO forgettings VALUES (?, ?, ?)", row)
            self._settle(record.forget)
        elif isinstance(record, Definition):
            self._note_spellings([record.into or record.label], record.ts, 0, record.key)
            self._touch({self.names.of(record.label), *regrouped})
            # A late command can part what was joined, and so revive verdicts that have no row.
            found = (item for label in regrouped for item in self._index.items(label))
            for item in self._items() if self.names.refolds != refolds else set(found):
                self._settle(item)
        elif isinstance(record, Measurement):
            self._touch([self.names.of(record.measured)])
        elif isinstance(record, Policy):
            self._touch_all(None)

    def label_ids(self) -> list[str]:
        named = self._db.execute("SELECT id FROM labels")
        return sorted({self.names.of(name) for (name,) in named})

    def notable(self, needed: int, recent: int) -> set[str]:
        """Return the labels with settings or `needed` positives, and the `recent` last changed."""
        query = "SELECT label FROM touched ORDER BY position DESC LIMIT ?"
        last = (label for (label,) in self._db.execute(query, [recent]))
        return {*self.register.defined(), *self._index.with_positives(needed), *last}

    def knows(self, label: str) -> bool:
        return self.names.of(label) != label or self.spelling(label) is not None

    def spelling(self, label: str) -> str | None:
        """Return how this id was first written."""
        row = self._db.execute("SELECT name FROM labels WHERE id = ?", [label]).fetchone()
        return row and row[0]

    def touched_at(self, label: str) -> int:
        """Return the position at which a record last named or changed this very label."""
        return self._one("SELECT position FROM touched WHERE label = ?", label)

    def changed_since(self, position: int) -> list[str]:
        """List the labels changed since a position, apart from changes to all (`all_touched`)."""
        query = "SELECT label FROM touched WHERE position > ?"
        return [label for (label,) in self._db.execute(query, [position])]

    def reviewed_since(self, position: int) -> tuple[str, set[str]] | None:
        """Return the lowest hash of the items reviewed since, and labels that they may name.

        Return None if all labels may have changed in another way. Each call resets the labels, so
        there can be only one caller.
        """
        items = [item for at, item in self._global_changes if at > position]
        named, self._rechecks = self._rechecks, set()
        if None in items or len(items) == _REVIEWS_NOTED:
            return None
        return min(filter(None, items), default="z"), named

    def latest(self, item_id: str) -> int:
        """Return the time of the last thing that was said of an item, or of its forgetting."""
        said = (statement.ts for statement in self.statements(item_id))
        return max([self.register.forgotten_until(item_id) or 0, *said])

    def evidence(self, label: str) -> LabelEvidence:
        """Gather all that a label's head and receipt are made from."""
        settings, shown = self.register.settings(label), self.names.shown(label)
        members = self.names.members(label)
        return LabelEvidence(
            **vars(self._index.examples(label)),
            id=label,
            name=shown or self.spelling(label) or label,
            renamed=shown is not None,
            settings=settings,
            withdrawn=settings.retired or self.names.of(label) != label,
            held=self.register.approval and not settings.approved,
            former_names=ordered_former_names(label, members[1:], label_id(shown or label)),
            measurement=self.register.measurements.get(label),
            merged=tuple(self.names.merged(label)),
        )

    def sources(self, examples: Iterable[Example]) -> list[Statement]:
        """Return the statements that these examples come from."""
        query = "SELECT body FROM statements WHERE key = ?"
        return [Statement.decode(self._db.execute(query, [x.key]).fetchone()[0]) for x in examples]

    def contents(self, examples: Iterable[Example]) -> list[Content]:
        return [s.snapshot.content for s in self.sources(examples) if s.snapshot]

    def newest(self, label: str, verdict: Verdict, limit: int) -> list[Statement]:
        return self.sources(self._index.newest(label, verdict, limit))

    def said(self, item_id: str, labels: Iterable[str]) -> dict[str, bool]:
        """Return people's verdicts on an item. A review's silence is a no only for `labels`."""
        return self._index.said(example_rank(item_id), labels)

    def verdict(self, rank: str, label: str) -> tuple[bool, Content] | None:
        """Return the explicit yes or no for the hash of an item's id, with the content judged."""
        found = self._index.verdict(rank, label)
        return found and next(((found[0], x) for x in self.contents(found[1:])), None)

    def statements(self, item_id: str) -> list[Statement]:
        return self._statements(example_rank(item_id))

    def snapshots(self, item_id: str, ts: int) -> list[Snapshot]:
        """Return the item's newest stored content up to that time, and its first after it."""
        query = (
            "SELECT body FROM statements WHERE item = ? AND seen {side} ? "
            "ORDER BY seen {order}, offset {order}, content DESC"
        )
        found = map(Statement.decode, either_side(self._db, query, example_rank(item_id), ts))
        return [statement.snapshot for statement in found if statement.snapshot]

    def resolutions(self) -> Iterator[Resolution]:
        """Yield each item's resolved verdicts."""
        return (resolve(self._statements(item), self.names) for item in self._items())

    def forgotten_since(self, position: int) -> list[tuple[str, int]]:
        """List the hashes of newly forgotten ids, each with the time that it is forgotten up to."""
        query = "SELECT item, ts FROM forgettings WHERE position > ?"
        return self._db.execute(query, [position]).fetchall()

    def superseded(self, limit: int) -> list[str]:
        """List keys of statements that no longer matter and are still in the log."""
        return [key for (key,) in self._db.execute("SELECT key FROM superseded LIMIT ?", [limit])]

    def names_to_preserve(self, keys: Iterable[str]) -> list[Definition]:
        """Return definitions that keep the first spellings held by these doomed statements."""
        query = "SELECT name, ts FROM labels WHERE key = ?"
        rows = (row for key in keys for row in self._db.execute(query, [key]).fetchall())
        return [Definition(label=name, ts=ts - 1) for name, ts in rows]

    def mark_tombstoned(self, keys: Iterable[str]) -> None:
        """Note that these keys have had their tombstones."""
        self._db.executemany("DELETE FROM superseded WHERE key = ?", ([key] for key in keys))

    def _one(self, query: str, *arguments: object) -> int:
        row = self._db.execute(query, arguments).fetchone()
        return row[0] if row else 0

    def _items(self) -> Iterator[str]:
        query, item = "SELECT min(item) FROM statements WHERE item > ?", ""
        while item := self._db.execute(query, [item]).fetchone()[0]:
            yield item

    def _statements(self, item: str) -> list[Statement]:
        rows = self._db.execute("SELECT body FROM statements WHERE item = ?", [item])
        return [Statement.decode(body) for (body,) in rows]

    def _add_statement(self, statement: Statement) -> None:
        item = example_rank(statement.item_id)
        if self._one("SELECT 1 FROM statements WHERE key = ?", statement.key):
            return
        order = statement.snapshot.order if statement.snapshot else (None, None, None)
        row = statement.key, item, *order, statement.encode()
        self._db.execute("INSERT INTO statements VALUES (?, ?, ?, ?, ?, ?)", row)
        names = [*statement.labels, *statement.not_labels]
        self._note_spellings(names, statement.ts, statement.offset, statement.key)
        self._touch(map(self.names.of, [*names, *statement.retract]))
        if self._unsettled is None:
            return self._settle(item)
        self._unsettled.add(item)
        if len(self._unsettled) >= _MOST_UNSETTLED:
            self._settle_batch()

    def _settle_batch(self) -> None:
        while self._unsettled:
            self._settle(self._unsettled.pop())

    def _settle(self, item: str) -> None:
        """Work out an item's verdicts from all its statements, and drop those that are spent."""
        statements = self._statements(item)
        kept = {s.key: s for s in statements if not self.register.has_forgotten(s.item_id, s.since)}
        resolution = resolve(list(kept.values()), self.names)
        changed = self._index.store_verdicts(item, resolution)
        # A label that this batch has named keeps that position, which any batching gives it.
        self._touch([label for label in changed if self.touched_at(label) <= self._batch_began])
        reviewed = self._index.reviewed_at(item)
        if self._index.store_review(item, review := resolution.review):
            self.reviews += 1
            plain = review and (reviewed is None or reviewed <= review.ts)
            self._touch_all(item if plain else None)
            self._rechecks.update(resolution.verdicts)
        for key in {statement.key for statement in statements} - resolution.needed:
            if key not in kept or not self._one("SELECT 1 FROM labels WHERE key = ?", key):
                self._db.execute("DELETE FROM statements WHERE key = ?", [key])
                self._db.execute("INSERT OR IGNORE INTO superseded VALUES (?)", [key])

    def _note_spellings(self, names: list[str], ts: int, offset: int, key: str) -> None:
        for place, name in enumerate(names):
            self._db.execute(
                "INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
                "(name, ts, offset, place, key) = "
                "(excluded.name, excluded.ts, excluded.offset, excluded.place, excluded.key) "
                "WHERE (excluded.ts, excluded.offset, excluded.place, excluded.key) "
                "< (ts, offset, place, key)",
                [label_id(name), name, ts, offset, place, key],
            )

    def _touch_all(self, item: str | None) -> None:
        self.all_touched = self.position
        self._global_changes.append((self.position, item))

    def _touch(self, labels: Iterable[str]) -> None:
        rows = ((label, self.position) for label in labels)
        self._db.executemany("INSERT OR REPLACE INTO touched VALUES (?, ?)", rows)
