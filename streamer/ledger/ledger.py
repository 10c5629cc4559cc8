"""The ledger: the evidence log, folded into labels and their examples."""

import math
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from sin.labels import Rules, example_rank, label_id, ordered_former_names
from sin.taxonomy import lineage
from streamer.ledger import register, verdict_index
from streamer.ledger.evidence import Example, LabelEvidence
from streamer.ledger.register import WHOLE, LabelRegister, hinted_range
from streamer.ledger.scratch import either_side, scratch_database
from streamer.ledger.verdicts import Resolution, Verdict, along_tree, resolve
from topics.codec import key_text
from topics.messages import Content
from topics.records import (
    Command,
    Definition,
    Forgetting,
    Measurement,
    Policy,
    Revert,
    Secret,
    Snapshot,
    Statement,
    digest,
)

# `item` is the hash of an item's id, and the next three columns are its snapshot's order.
# `names` has the labels that it names, each between line feeds. `arrived` is when it was written
# to the log, and `spent` when it was overruled or reverted: from then on it is only history.
# `labels` holds each name's first spelling, and the record that gave it.
_SCHEMA = """
CREATE TABLE statements (
    key TEXT PRIMARY KEY, item TEXT, seen INT, offset INT, content TEXT, ts INT, source TEXT,
    feed TEXT, names TEXT, complete INT, replaces INT, arrived INT, spent INT, body BLOB
);
CREATE INDEX statements_item ON statements (item, spent, seen, offset, content);
CREATE INDEX statements_ts ON statements (ts);
CREATE INDEX statements_spent ON statements (spent) WHERE spent IS NOT NULL;
CREATE TABLE labels (id TEXT PRIMARY KEY, name TEXT, ts INT, offset INT, place INT, key TEXT);
CREATE INDEX labels_key ON labels (key);
CREATE TABLE touched (label TEXT PRIMARY KEY, position INT);
CREATE INDEX touched_position ON touched (position);
CREATE TABLE forgettings (position INT PRIMARY KEY, hint TEXT, ts INT);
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
        self.ancestors, self._with_children = self._read_tree()
        self._tree_may_differ = False
        self.position = self.position_in(db) if db else 0
        self._unsettled: set[str] | None = None  # items, during a batch
        self._batch_began = math.inf
        self._now = 0  # when the last record was written to the log

    @staticmethod
    def position_in(db: sqlite3.Connection) -> int:
        """Return the position of the ledger that was copied to this database."""
        return db.execute("SELECT coalesce(max(position), 0) FROM marks").fetchone()[0]

    @staticmethod
    def times_since_in(db: sqlite3.Connection, since: int) -> dict[str, int]:
        """Return `latest` by the hash of each item's id in a copy, where it is `since` or later."""
        query = (
            "SELECT item, max(ts) FROM (SELECT item, ts FROM forgotten WHERE ts >= :since "
            "UNION ALL SELECT item, ts FROM statements WHERE ts >= :since) GROUP BY item"
        )
        return dict(db.execute(query, {"since": since}))

    def copy(self) -> "Ledger":
        """Make a ledger on which records can be tried."""
        db = scratch_database("")
        db.execute("COMMIT")
        self.copy_to(db)
        return Ledger(db)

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
        """Apply records of the evidence topic, each with its value: None for a tombstone."""
        with self.batch():
            for record, entry in records:
                self._now = record.timestamp or 0
                if entry:
                    self.add(entry, record.offset)
                else:
                    self.position = record.offset + 1
                    self.mark_tombstoned([key_text(record.key)])

    def add(self, record: Statement | Command, offset: int | None = None) -> None:
        """Apply one record, by default as the next in the log."""
        self.position = (self.position if offset is None else offset) + 1
        if isinstance(record, Statement):
            return self._add_statement(record)
        refolds, regrouped = self.names.refolds, self.register.add(record)
        self._regroup(regrouped, parted=self.names.refolds != refolds)
        if isinstance(record, Forgetting):
            self._forget(record)
        elif isinstance(record, Secret):
            for forgetting in self.register.forgotten():
                self._erase(forgetting.forget)
        elif isinstance(record, Revert):
            self._revert(record)
        else:
            self._note(record)
        self._tree_may_differ |= bool(regrouped) or isinstance(record, Revert)
        if isinstance(record, Definition):
            self._tree_may_differ |= (record.parent, record.retired) != (None, None)
        if self._unsettled is None:
            self._renew_tree()

    def label_ids(self) -> list[str]:
        named = self._db.execute("SELECT id FROM labels")
        return sorted({self.names.of(name) for (name,) in named})

    def notable(self, needed: int, recent: int) -> set[str]:
        """Return the labels with settings, answers or `needed` positives, and `recent` others."""
        query = "SELECT label FROM touched ORDER BY position DESC LIMIT ?"
        last = (label for (label,) in self._db.execute(query, [recent]))
        return {*self.register.defined(), *self._index.with_positives(needed), *last}

    def knows(self, label: str) -> bool:
        return self.names.of(label) != label or self.spelling(label) is not None

    def spelling(self, label: str) -> str | None:
        """Return how this id was first written."""
        row = self._db.execute("SELECT name FROM labels WHERE id = ?", [label]).fetchone()
        return row and row[0]

    def named_at(self, label: str) -> int:
        """Return the time of the first record that names this label, or 0."""
        return self._one("SELECT ts FROM labels WHERE id = ?", label)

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
        said = self._one("SELECT max(ts) FROM statements WHERE item = ?", example_rank(item_id))
        return max(self.register.forgotten_until(item_id) or 0, said or 0)

    def evidence(self, label: str) -> LabelEvidence:
        """Gather all that a label's head and receipt are made from."""
        settings, shown = self.register.settings(label), self.names.shown(label)
        members, ancestors = self.names.members(label), self.ancestors.get(label, ())
        key = label if label in self._with_children else None
        return LabelEvidence(
            **vars(self._index.examples(label)),
            id=label,
            name=self.name(label),
            renamed=shown is not None,
            settings=settings,
            withdrawn=settings.retired or self.names.of(label) != label,
            held=self.register.approval and not settings.approved,
            former_names=ordered_former_names(label, members[1:], label_id(shown or label)),
            measurement=self.register.measurements.get(label),
            merged=tuple(self.names.merged(label)),
            rules=Rules(key, ancestors, settings.always, settings.never, settings.fallback),
        )

    def name(self, label: str) -> str:
        """Return the name under which a label is shown."""
        return self.names.shown(label) or self.spelling(label) or label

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

    def judged(self, item_id: str) -> dict[str, tuple[bool, str]]:
        """Return each label's explicit yes or no on an item, with the judged content's digest."""
        return {
            label: (verdict is Verdict.YES, said.snapshot.content_digest)
            for label, (verdict, said) in self.resolution(item_id).verdicts.items()
            if verdict is not Verdict.CLEARED and said.snapshot
        }

    def verdict(self, rank: str, label: str) -> tuple[bool, Content] | None:
        """Return the explicit yes or no for the hash of an item's id, with the content judged."""
        found = self._index.verdict(rank, label)
        return found and next(((found[0], x) for x in self.contents(found[1:])), None)

    def statements(self, item_id: str) -> list[Statement]:
        """List all that is stored of an item, with what is overruled or reverted."""
        return list(self._select("item = ?", example_rank(item_id)))

    def history(
        self,
        names: Sequence[str] = (),
        source: str | None = None,
        since: int = 0,
        until: float = math.inf,
        reviews: bool = False,
    ) -> Iterator[tuple[Statement, int]]:
        """Yield statements newest first, each with the time at which it was written to the log.

        With `names`, only those that give one, or that list all labels of an item which was given
        one. `reviews` adds all other reviews, since they say no by their silence.
        """
        given: dict[str, Any] = {f"name{n}": f"\n{name}\n" for n, name in enumerate(names)}
        named = " OR ".join(f"instr(names, :{each})" for each in given) or "1"
        rows = self._db.execute(
            "SELECT body, arrived FROM statements AS said WHERE ts BETWEEN :since AND :until "
            "AND (:source IS NULL OR :source IN (source, feed)) "
            f"AND ({named} OR complete AND :reviews OR (complete OR replaces) AND EXISTS "
            f"(SELECT 1 FROM statements WHERE item = said.item AND ({named}))) ORDER BY ts DESC",
            given | {"source": source, "since": since, "until": until, "reviews": reviews},
        )
        return ((Statement.decode(body), arrived) for body, arrived in rows)

    def holds(self, record: Statement | Definition | Policy | Revert) -> bool:
        table = {Statement: "statements", Revert: "reverts"}.get(type(record), "commands")
        return bool(self._one(f"SELECT 1 FROM {table} WHERE key = ?", record.key))

    def snapshots(self, item_id: str, ts: int) -> list[Snapshot]:
        """Return the item's newest stored content up to that time, and its first after it."""
        query = (
            "SELECT body FROM statements WHERE item = ? AND spent IS NULL AND seen {side} ? "
            "ORDER BY seen {order}, offset {order}, content DESC"
        )
        found = map(Statement.decode, either_side(self._db, query, example_rank(item_id), ts))
        return [statement.snapshot for statement in found if statement.snapshot]

    def resolutions(self) -> Iterator[Resolution]:
        """Yield each item's resolved verdicts."""
        return (self._resolve(self._unspent(item)) for item in self._items())

    def resolution(self, item_id: str) -> Resolution:
        return self._resolve(self._unspent(example_rank(item_id)))

    def forgotten_since(self, position: int) -> list[tuple[str, int]]:
        """List how the hashes of newly forgotten ids begin, each with its time."""
        query = "SELECT hint, ts FROM forgettings WHERE position > ?"
        return self._db.execute(query, [position]).fetchall()

    def superseded(self, limit: int, spent_before: float = 0) -> list[str]:
        """List keys to delete from the log: what is forgotten, and history from before a time."""
        query = (
            "SELECT key FROM doomed UNION ALL SELECT key FROM statements "
            "WHERE spent < ? AND key NOT IN (SELECT key FROM labels) LIMIT ?"
        )
        return [key for (key,) in self._db.execute(query, [spent_before, limit])]

    def names_to_preserve(self, keys: Iterable[str]) -> list[Definition]:
        """Return definitions that keep the first spellings held by these doomed statements."""
        query = "SELECT name, ts FROM labels WHERE key = ?"
        rows = (row for key in keys for row in self._db.execute(query, [key]).fetchall())
        return [Definition(label=name, ts=ts - 1) for name, ts in rows]

    def mark_tombstoned(self, keys: Iterable[str]) -> None:
        """Drop the records with these keys, as a ledger that starts later will never see them."""
        for key in keys:
            self._db.execute("DELETE FROM doomed WHERE key = ?", [key])
            query = "SELECT item FROM statements WHERE key = ? AND spent IS NULL"
            revived = self._db.execute(query, [key]).fetchone()
            self._db.execute("DELETE FROM statements WHERE key = ?", [key])
            if revived:
                self._reopen(*revived)

    def _one(self, query: str, *arguments: object) -> int:
        row = self._db.execute(query, arguments).fetchone()
        return row[0] if row else 0

    def _items(self) -> Iterator[str]:
        query, item = "SELECT min(item) FROM statements WHERE item > ?", ""
        while item := self._db.execute(query, [item]).fetchone()[0]:
            yield item

    def _select(self, where: str, *arguments: object) -> Iterator[Statement]:
        rows = self._db.execute(f"SELECT body FROM statements WHERE {where}", arguments)
        return (Statement.decode(body) for (body,) in rows)

    def _unspent(self, item: str) -> list[Statement]:
        return list(self._select("item = ? AND spent IS NULL", item))

    def _resolve(self, statements: list[Statement]) -> Resolution:
        reverted = {s.key: names for s in statements if (names := self.register.reverted(s))}
        standing = [s for s in statements if WHOLE not in reverted.get(s.key, ())]
        return resolve(standing, self.names, reverted)

    def _add_statement(self, said: Statement) -> None:
        item = example_rank(said.item_id)
        order = said.snapshot.order if said.snapshot else (None, None, None)
        names = "\n".join(["", *names_in(said), ""])
        facts = said.ts, said.source, said.feed, names, said.complete, said.replace, self._now
        row = said.key, item, *order, *facts, None, said.encode()
        query = f"INSERT OR IGNORE INTO statements VALUES ({','.join('?' * len(row))})"
        if self._db.execute(query, row).rowcount:
            self._note(said)
            self._settle_soon(item)

    def _note(self, record: Statement | Command) -> None:
        """Mark the labels that a record is about as changed, and note how it spells them."""
        if isinstance(record, Statement | Definition):
            self._note_spellings(record)
            self._touch(map(self.names.of, names_in(record)))
        elif isinstance(record, Measurement):
            self._touch([self.names.of(record.measured)])
        elif isinstance(record, Policy):
            self._touch_all(None)

    def _regroup(self, labels: set[str], parted: bool) -> None:
        """Resolve the items of renamed or merged labels again."""
        self._touch(labels)
        # Their children's receipts name them.
        self._touch(
            [x for x, above in self.ancestors.items() if above[0] in labels] if labels else ()
        )
        items = {item for label in labels for item in self._index.items(label)}
        # To part what was joined can revive verdicts that have no row.
        query = "SELECT item FROM statements WHERE instr(names, ?)"
        for label in labels if parted else ():
            items.update(item for (item,) in self._db.execute(query, [f"\n{label}\n"]))
        for item in items:
            self._settle_soon(item)

    def _read_tree(self) -> tuple[dict[str, tuple[str, ...]], set[str]]:
        """Find each child's ancestors, nearest first, and all parents. Retired ones are skipped."""
        parents = self.register.parents()
        in_use = {x for x in {*parents, *parents.values()} if not self.register.as_set(x).retired}
        above = {x: tuple(y for y in lineage(x, parents) if y in in_use) for x in in_use}
        return {x: own for x, own in above.items() if own}, set(chain(*above.values()))

    def _renew_tree(self) -> None:
        """Resolve the items of the labels again whose ancestors have changed."""
        if not self._tree_may_differ:
            return
        before, self._tree_may_differ = self.ancestors, False
        self.ancestors, self._with_children = self._read_tree()
        moved = before.items() ^ self.ancestors.items()
        self._touch({ancestor for _, above in moved for ancestor in above})
        self._regroup({label for label, _ in moved}, parted=False)

    def _forget(self, forgetting: Forgetting) -> None:
        row = self.position, hinted_range(forgetting.forget)[0], forgetting.ts
        self._db.execute("INSERT OR REPLACE INTO forgettings VALUES (?, ?, ?)", row)
        self._erase(forgetting.forget)

    def _erase(self, forgotten: str) -> None:
        """Drop the forgotten statements of the item that a forgetting's hash stands for."""
        query = "SELECT DISTINCT item FROM statements WHERE item BETWEEN ? AND ?"
        for (item,) in self._db.execute(query, hinted_range(forgotten)).fetchall():
            if self.register.forgotten_rank_until(item) is not None:
                self._reopen(item)
                self._settle(item)

    def _revert(self, revert: Revert) -> None:
        reached, unspelt = self.register.reached_by(revert), set[str]()
        said = (s for ts in set(reached.values()) for s in list(self._select("ts = ?", ts)))
        for record in chain(
            self.register.commands(reached), (s for s in said if s.identity in reached)
        ):
            spelt = self._db.execute("SELECT id FROM labels WHERE key = ?", [record.key])
            unspelt.update(name for (name,) in spelt)
            self._note(record)
            if isinstance(record, Statement):
                self._reopen(example_rank(record.item_id))
        for name in unspelt:
            self._spell_again(name)

    def _spell_again(self, name: str) -> None:
        """Find a name's first spelling that is not reverted. With none, there is no such label."""
        self._db.execute("DELETE FROM labels WHERE id = ?", [name])
        for command in self.register.commands():
            if isinstance(command, Definition) and name in map(label_id, _spelt_in(command)):
                self._note_spellings(command)
        for statement in self._select("instr(names, ?) ORDER BY ts", f"\n{name}\n"):
            if self._one("SELECT 1 FROM labels WHERE id = ? AND ts < ?", name, statement.ts):
                return
            self._note_spellings(statement)

    def _reopen(self, item: str) -> None:
        """Resolve an item again from its whole history."""
        self._db.execute("UPDATE statements SET spent = NULL WHERE item = ?", [item])
        self._settle_soon(item)

    def _settle_soon(self, item: str) -> None:
        if self._unsettled is None:
            return self._settle(item)
        self._unsettled.add(item)
        if len(self._unsettled) >= _MOST_UNSETTLED:
            self._settle_batch()

    def _settle_batch(self) -> None:
        self._renew_tree()
        while self._unsettled:
            self._settle(self._unsettled.pop())

    def _settle(self, item: str) -> None:
        """Work out an item's verdicts from its statements, and mark those that are spent."""
        statements = self._unspent(item)
        kept = {s.key: s for s in statements if not self.register.has_forgotten(s.item_id, s.since)}
        resolution = self._resolve(list(kept.values()))
        in_tree = along_tree(resolution, self.ancestors)
        changed = self._index.store_verdicts(item, in_tree)
        changed |= self._index.store_answers(item, in_tree)
        # A label that this batch has named keeps that position, which any batching gives it.
        self._touch([label for label in changed if self.touched_at(label) <= self._batch_began])
        reviewed = self._index.reviewed_at(item)
        if self._index.store_review(item, review := resolution.review):
            self.reviews += 1
            plain = review and (reviewed is None or reviewed <= review.ts)
            self._touch_all(item if plain else None)
            self._rechecks.update(resolution.verdicts)
            self._rechecks.update(*(self.ancestors.get(x, ()) for x in resolution.verdicts))
        for key in {statement.key for statement in statements} - resolution.needed:
            if key in kept:
                self._db.execute("UPDATE statements SET spent = ? WHERE key = ?", [self._now, key])
            else:
                self._db.execute("DELETE FROM statements WHERE key = ?", [key])
                self._db.execute("INSERT OR IGNORE INTO doomed VALUES (?)", [key])

    def _note_spellings(self, record: Statement | Definition) -> None:
        if isinstance(record, Statement):
            names, offset = [*record.labels, *record.not_labels], record.offset
            reverted = self.register.reverted(record)
        else:
            names, offset = _spelt_in(record), 0
            reverted = {WHOLE} if self.register.reverted(record) else set()
        for place, name in enumerate(names):
            if WHOLE in reverted or label_id(name) in reverted:
                continue
            self._db.execute(
                "INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
                "(name, ts, offset, place, key) = "
                "(excluded.name, excluded.ts, excluded.offset, excluded.place, excluded.key) "
                "WHERE (excluded.ts, excluded.offset, excluded.place, excluded.key) "
                "< (ts, offset, place, key)",
                [label_id(name), name, record.ts, offset, place, record.key],
            )

    def _touch_all(self, item: str | None) -> None:
        self.all_touched = self.position
        self._global_changes.append((self.position, item))

    def _touch(self, labels: Iterable[str]) -> None:
        rows = ((label, self.position) for label in labels)
        self._db.executemany("INSERT OR REPLACE INTO touched VALUES (?, ?)", rows)


def _spelt_in(definition: Definition) -> list[str]:
    """List the names that are labels by this definition."""
    return [name for name in (definition.into or definition.label, definition.parent) if name]


def names_in(record: Statement | Definition) -> list[str]:
    """List the labels that a record is about, by their normalised names."""
    if isinstance(record, Definition):
        return [label_id(name) for name in (record.label, record.into) if name]
    return [label_id(name) for name in (*record.labels, *record.not_labels, *record.retract)]
