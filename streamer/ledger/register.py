"""The evidence log's commands, folded: names, settings, audits, reverts and forgotten items."""

import bisect
import hmac
import json
import math
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any

from sin.labels import example_rank, label_id
from sin.taxonomy import without_circles
from streamer.ledger.scratch import scratch_database
from topics.records import (
    Answer,
    Command,
    Definition,
    Forgetting,
    Measurement,
    Policy,
    Revert,
    Secret,
    Statement,
    decode_command,
)

_RECREATED_AFTER = 86_400_000  # ms: an item that is so much later has an offset of a new topic
# `commands` has those that are held in memory too. `doomed` has keys that await a tombstone.
SCHEMA = """
CREATE TABLE commands (key TEXT PRIMARY KEY, body BLOB);
CREATE TABLE forgotten (key TEXT PRIMARY KEY, item TEXT, ts INT, ends TEXT, keyed INT);
CREATE INDEX forgotten_item ON forgotten (item);
CREATE INDEX forgotten_plain ON forgotten (key) WHERE keyed IS NULL;
CREATE TABLE answers (label TEXT, item TEXT, audited INT, body BLOB, PRIMARY KEY (label, item));
CREATE INDEX answers_item ON answers (item);
CREATE TABLE reverts (key TEXT PRIMARY KEY, ts INT, request TEXT, names TEXT, body BLOB);
CREATE TABLE voids (target TEXT, revert TEXT, PRIMARY KEY (target, revert)) WITHOUT ROWID;
CREATE TABLE doomed (key TEXT PRIMARY KEY);
"""
WHOLE = ""  # among the names for which a record is reverted: all of them
_ALWAYS = -1
# A keyed hash begins with so many digits of the plain one. That tells few items from the rest,
# and spares hashing all of them to find the one that is meant.
_HINT = 4


class Names:
    """Which label each name means. A label keeps its id: renaming and merging only add aliases.

    The state depends only on the set of definitions, which are applied in the order of their times.
    """

    def __init__(self) -> None:
        self._definitions: list[Definition] = []
        self._links: dict[str, tuple[str, int]] = {}  # name -> the label it joined, and when
        self._members: dict[str, set[str]] = {}
        self._shown: dict[str, str] = {}
        self.refolds = 0  # how often a definition has come after a later one, or was reverted

    def add(self, definition: Definition) -> set[str]:
        """Apply a definition, and return the ids whose meaning or shown name may have changed."""
        if not (definition.name or definition.into):
            return set()
        place = bisect.bisect(self._definitions, _order(definition), key=_order)
        if place and self._definitions[place - 1].key == definition.key:
            return set()
        self._definitions.insert(place, definition)
        if place == len(self._definitions) - 1:
            return self._apply(definition)
        return self.refold(self._definitions)

    def refold(self, definitions: Iterable[Definition]) -> set[str]:
        """Start again from these definitions, and return what `add` does."""
        self.refolds += 1
        before = self._meanings()
        self._definitions = sorted((x for x in definitions if x.name or x.into), key=_order)
        self._links, self._members, self._shown = {}, {}, {}
        for definition in self._definitions:
            self._apply(definition)
        return {name for names, *_ in before ^ self._meanings() for name in names}

    def of(self, name: str, at: float = math.inf) -> str:
        """Return the id of the label that this name meant at a time."""
        label = label_id(name)
        while (link := self._links.get(label)) and link[1] <= at:
            label = link[0]
        return label

    def members(self, label: str) -> list[str]:
        """List the id itself, then every other normalised name that means it."""
        return [label, *sorted(self._members.get(label, ()))]

    def merged(self, label: str) -> list[str]:
        """List the labels that were merged into this one."""
        return [name for name in self.members(label)[1:] if self._links[name][1] != _ALWAYS]

    def shown(self, label: str) -> str | None:
        """Return the name that the label was last renamed to, if any."""
        return self._shown.get(label)

    def aliases(self) -> list[str]:
        return list(self._links)

    def _meanings(self) -> set[tuple]:
        """Describe each label that was renamed or merged into, beginning with all its names."""
        groups = (tuple(self.members(label)) for label in {*self._members, *self._shown})
        return {(x, self._shown.get(x[0]), *map(self._links.get, x)) for x in groups}

    def _apply(self, definition: Definition) -> set[str]:
        label = self.of(definition.label)
        changed = {label}
        if definition.name:
            new = label_id(definition.name)
            # Of two labels that are given one name at once, the first gets it.
            if new != label and not any(new in x for x in (self._links, self._members)):
                changed.add(self._link(new, label, _ALWAYS))
            if self.of(new) == label:
                self._shown[label] = definition.name
        if definition.into and (target := self.of(definition.into)) != label:
            self._link(label, target, definition.ts)
            changed.add(target)
        return changed

    def _link(self, name: str, label: str, since: int) -> str:
        self._links[name] = label, since
        self._members.setdefault(label, set()).update([name, *self._members.pop(name, ())])
        self._shown.pop(name, None)
        return name


def _order(definition: Definition) -> tuple[int, str]:
    return definition.ts, definition.key


@dataclass(frozen=True)
class LabelSettings:
    """What people have set for a label."""

    description: str = ""
    shots: int | None = None
    threshold: float | None = None
    muted: bool = False
    retired: bool = False
    approved: bool = False
    group: str = ""
    precision: float = 0.0  # a target
    parent: str = ""  # any of its names
    always: str = ""
    never: str = ""
    fallback: bool = False
    topic: str = ""

    @property
    def group_id(self) -> str | None:
        """The group's name, normalised as a label's is."""
        return label_id(self.group) or None


_FIELDS = [field.name for field in fields(LabelSettings)]
_NO_POLICY = Policy(approval=False, ts=-1)


class LabelRegister:
    """The labels' names, settings and audits, what is reverted, and the forgotten items.

    The state depends only on the set of commands. `latest` is the time of the newest.

    Answers and measurements replace the earlier ones of their key, as they do in the log.
    """

    def __init__(self, db: sqlite3.Connection | None = None) -> None:
        """Open a register on `db`, which has the tables of `SCHEMA`, empty or filled."""
        self.names = Names()
        self.latest = 0
        self.forgettings = 0  # grows whenever more is forgotten
        self._settings: dict[str, dict[str, tuple[int, str, Any]]] = {}
        self._policy = _NO_POLICY
        self._secrets: set[str] = set()
        self.measurements: dict[str, Measurement] = {}
        self._db = db or scratch_database(SCHEMA)
        (self.forgettings,) = self._db.execute("SELECT count(*) FROM forgotten").fetchone()
        (self._has_reverts,) = self._db.execute("SELECT EXISTS (SELECT 1 FROM reverts)").fetchone()
        for command in self.commands():
            self._hold(command)

    @classmethod
    def copied(cls, source: sqlite3.Connection) -> "LabelRegister":
        """Make a register from a copy of another's tables."""
        db = scratch_database(SCHEMA)
        for table in ("commands", "forgotten", "answers", "reverts", "voids"):
            rows = source.execute(f"SELECT * FROM {table}")
            places = ",".join("?" * len(rows.description))
            db.executemany(f"INSERT INTO {table} VALUES ({places})", rows)
        return cls(db)

    @property
    def approval(self) -> bool:
        """Whether new labels wait for approval."""
        return self._policy.approval

    def add(self, command: Command) -> set[str]:
        """Apply a command, and return the ids that it has renamed or merged."""
        if isinstance(command, Forgetting):
            self._add_forgetting(command)
        elif isinstance(command, Answer):
            self._add_answer(command)
        elif isinstance(command, Revert):
            return self._add_revert(command)
        elif isinstance(command, Measurement):
            self._add_measurement(command)
        else:
            stored = command.key, command.encode()
            self._db.execute("INSERT OR REPLACE INTO commands VALUES (?, ?)", stored)
            regrouped = self._hold(command)
            for forgetting in self.forgotten() if isinstance(command, Secret) else ():
                self.forgettings += 1
                self._erase_near(forgetting.forget)
            return regrouped
        return set()

    def commands(self, keys: Iterable[str] | None = None) -> list[Command]:
        """List the definitions, policies, measurements and secrets, or those with these keys."""
        if keys is None:
            rows = self._db.execute("SELECT body FROM commands ORDER BY rowid").fetchall()
        else:
            query = "SELECT body FROM commands WHERE key = ?"
            rows = [row for key in keys for row in self._db.execute(query, [key])]
        return [command for (body,) in rows if (command := decode_command(body))]

    def reverts(self) -> Iterator[Revert]:
        """Yield the reverts, newest first."""
        rows = self._db.execute("SELECT body FROM reverts ORDER BY ts DESC")
        return (Revert.decode(body) for (body,) in rows)

    def has_reverted(self, request: str) -> bool:
        """Tell whether this request has caused a revert."""
        query = "SELECT 1 FROM reverts WHERE request = ?"
        return bool(self._db.execute(query, [request]).fetchone())

    def reverted(self, record: Statement | Definition | Policy | Revert) -> set[str]:
        """Return the normalised names for which a record is void, with `WHOLE` for all."""
        if not self._has_reverts:
            return set()
        origin = record.carries if isinstance(record, Definition) else None
        return self._voided(record.identity) or self._voided(origin)

    def reached_by(self, revert: Revert) -> dict[str, int]:
        """Return the time of each record, by identity, that a revert may void or bring back."""
        reached, pending = dict[str, int](), list(revert.reverts)
        while pending:
            ts, identity = pending.pop()
            if identity not in reached:
                reached[identity] = ts
                rows = self._db.execute("SELECT body FROM reverts WHERE key = ?", [identity])
                pending += [target for (body,) in rows for target in Revert.decode(body).reverts]
        return reached

    def settings(self, label: str) -> LabelSettings:
        """Return a label's settings, with the threshold that audits give for its target."""
        said, found = self.as_set(label), self.measurements.get(label)
        if found and found.threshold and found.target and found.target.precision == said.precision:
            return replace(said, threshold=found.threshold)
        return said

    def as_set(self, label: str) -> LabelSettings:
        """Return a label's settings as people gave them.

        A label that was merged into this one brings its examples, but not its settings.
        """
        latest = {field: value for *_, field, value in self._said_of(label)}
        return LabelSettings(**{k: value for k, value in latest.items() if value is not None})

    def threshold_origin(self, label: str) -> tuple[int, str]:
        """Return when a label's threshold was last set, and the key of it before any carrying."""
        *_, (ts, key, _, _) = (said for said in self._said_of(label) if said[2] == "threshold")
        (last,) = self.commands([key])
        return ts, (isinstance(last, Definition) and last.carries) or key

    def parents(self) -> dict[str, str]:
        """Map each child to its parent. Of the links in a circle, the one set last is void."""
        links = []
        for label in {self.names.of(x) for x, said in self._settings.items() if "parent" in said}:
            if found := [said for said in self._said_of(label) if said[2] == "parent"]:
                ts, key, _, parent = found[-1]
                links += [(ts, key, label, self.names.of(parent))] if parent else []
        return without_circles(link[2:] for link in sorted(links))

    def answer(self, label: str, item_id: str) -> Answer | None:
        query = "SELECT body FROM answers WHERE label = ? AND item = ?"
        row = self._db.execute(query, [label, example_rank(item_id)]).fetchone()
        return row and Answer.decode(row[0])

    def audited(self, label: str, since: int = 0, limit: int | None = None) -> list[Answer]:
        """List a label's audit answers that are not reverted, newest first."""
        query = (
            "SELECT body FROM answers WHERE label = ? AND audited >= ? ORDER BY audited DESC, item"
        )
        answers = (Answer.decode(body) for (body,) in self._db.execute(query, [label, since]))
        return list(islice((x for x in answers if not self._voided(x.statement)), limit))

    def answers(self) -> Iterator[Answer]:
        """Yield the audit answers of all labels."""
        rows = self._db.execute("SELECT body FROM answers WHERE audited IS NOT NULL")
        return (Answer.decode(body) for (body,) in rows)

    def defined(self) -> set[str]:
        """Return the labels that a command has named."""
        return {*map(self.names.of, self._settings), *self.parents().values()}

    def has_forgotten(self, item_id: str, ts: int) -> bool:
        """Tell whether what was sent or said of this item at that time is to be forgotten."""
        return bool(self.forgettings) and self.has_forgotten_rank(example_rank(item_id), ts)

    def dated(self, item_id: str, ts: int, place: int | None, offset: int) -> int | None:
        """Return a message's time, moved past any forgetting of its item. None if forgotten.

        `place` and `offset` say where in Kafka it lay, which no producer's clock can sway.
        """
        return self.dated_rank(example_rank(item_id), ts, place, offset) if self.forgettings else ts

    def dated_rank(self, rank: str, ts: int, place: int | None, offset: int) -> int | None:
        """Do as `dated` does, by the hash of the id."""
        if not (row := self._last_forgetting(rank)):
            return ts
        until, end = row[0], dict(json.loads(row[1])).get(place)
        if end is None or ts > until + _RECREATED_AFTER:
            return ts if ts > until else None
        return None if offset < end else ts if ts > until else until + 1 + offset - end

    def forgotten_until(self, item_id: str) -> int | None:
        """Return the time up to which an item is forgotten, if it is."""
        return self.forgotten_rank_until(example_rank(item_id))

    def forgotten_rank_until(self, rank: str) -> int | None:
        """Do as `forgotten_until` does, by the hash of the id."""
        row = self._last_forgetting(rank)
        return row[0] if row else None

    def has_forgotten_rank(self, rank: str, ts: int) -> bool:
        """Do as `has_forgotten` does, by the hash of the id."""
        until = self.forgotten_rank_until(rank)
        return until is not None and until >= ts

    def forgotten(self, plain: bool = False, limit: int = -1) -> list[Forgetting]:
        """List the forgettings, or only those that still hold a `plain` hash."""
        where = "WHERE keyed IS NULL" * plain
        rows = self._db.execute(f"SELECT * FROM forgotten {where} LIMIT ?", [limit])
        return [
            Forgetting(forget=item, ts=ts, ends=json.loads(ends) or None, keyed=bool(keyed) or None)
            for _, item, ts, ends, keyed in rows
        ]

    def keyed(self, plain: Iterable[Forgetting]) -> list[Secret | Forgetting]:
        """Make the records that replace these forgettings, beginning with their secret."""
        secret = min(self._secrets, default=None) or secrets.token_hex(32)
        replacements = [
            Forgetting(forget=_keyed_hash(secret, x.forget), ts=x.ts, ends=x.ends, keyed=True)
            for x in plain
        ]
        return [Secret(secret=secret), *replacements] if replacements else []

    def _said_of(self, label: str) -> list[tuple[int, str, str, Any]]:
        """List a label's settings, oldest first, each as its time, key, field and value."""
        return sorted(
            (ts, key, field, value)
            for name in self.names.members(label)
            for field, (ts, key, value) in self._settings.get(name, {}).items()
            if self.names.of(name, ts) == label
        )

    def _voided(self, identity: str | None) -> set[str]:
        query = "SELECT key, names FROM voids JOIN reverts ON key = revert WHERE target = ?"
        rows = self._db.execute(query, [identity]).fetchall()
        return {name for key, names in rows if not self._voided(key) for name in json.loads(names)}

    def _last_forgetting(self, rank: str) -> tuple[int, str] | None:
        hashes = [rank, *(_keyed_hash(secret, rank) for secret in self._secrets)]
        query = (
            f"SELECT ts, ends FROM forgotten WHERE item IN ({','.join('?' * len(hashes))}) "
            "ORDER BY ts DESC, length(ends) DESC, ends"
        )
        return self._db.execute(query, hashes).fetchone()

    def _add_forgetting(self, new: Forgetting) -> None:
        row = new.key, new.forget, new.ts, json.dumps(new.ends or []), new.keyed
        added = self._db.execute("INSERT OR IGNORE INTO forgotten VALUES (?, ?, ?, ?, ?)", row)
        self.forgettings += added.rowcount
        self._erase_near(new.forget)

    def _erase_near(self, forgotten: str) -> None:
        """Drop what holds the plain hash of this forgotten id, and is no longer needed."""
        near, run = hinted_range(forgotten), self._db.execute
        for (body,) in run("SELECT body FROM answers WHERE item BETWEEN ? AND ?", near).fetchall():
            self._add_answer(Answer.decode(body))
        query = "SELECT key, item, ts, ends FROM forgotten WHERE item BETWEEN ? AND ?"
        rows = run(query, near).fetchall()
        held = {row[1:] for row in rows}
        for key, item, *facts in rows:
            if any((_keyed_hash(secret, item), *facts) in held for secret in self._secrets):
                run("DELETE FROM forgotten WHERE key = ?", [key])
                run("INSERT OR IGNORE INTO doomed VALUES (?)", [key])

    def _add_answer(self, new: Answer) -> None:
        run = self._db.execute
        if self.has_forgotten_rank(new.item, new.ts):
            run("DELETE FROM answers WHERE label = ? AND item = ?", [new.answered, new.item])
            run("INSERT OR IGNORE INTO doomed VALUES (?)", [new.key])
        else:
            row = new.answered, new.item, new.audited and new.ts, new.encode()
            run("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", row)
            run("DELETE FROM doomed WHERE key = ?", [new.key])

    def _add_measurement(self, new: Measurement) -> None:
        run, held = self._db.execute, self.measurements.get(new.measured, new)
        old, new = sorted([held, new], key=lambda each: each.generation or 0)
        self.measurements[new.measured] = new
        run("INSERT OR REPLACE INTO commands VALUES (?, ?)", [new.key, new.encode()])
        if old.key != new.key:
            run("DELETE FROM commands WHERE key = ?", [old.key])
            run("INSERT OR IGNORE INTO doomed VALUES (?)", [old.key])

    def _add_revert(self, new: Revert) -> set[str]:
        row = new.key, new.ts, new.request, json.dumps(new.only or [WHOLE]), new.encode()
        self._db.execute("INSERT OR IGNORE INTO reverts VALUES (?, ?, ?, ?, ?)", row)
        voids = ((identity, new.key) for _, identity in new.reverts)
        self._db.executemany("INSERT OR IGNORE INTO voids VALUES (?, ?)", voids)
        self._has_reverts = True
        if not self.commands(self.reached_by(new)):
            return set()
        standing = [command for command in self.commands() if not self._voided(command.key)]
        self._settings, self._policy = {}, _NO_POLICY
        regrouped = self.names.refold(x for x in standing if isinstance(x, Definition))
        for command in standing:
            self._hold(command)
        return regrouped

    def _hold(self, command: Command) -> set[str]:
        """Apply a command to what is kept in memory."""
        if isinstance(command, Measurement):
            self.measurements[command.measured] = command
        elif isinstance(command, Secret):
            self._secrets.add(command.secret)
        elif isinstance(command, Definition | Policy):
            self.latest = max(self.latest, command.ts)
            if self.reverted(command):
                return set()
            if isinstance(command, Definition):
                self._set(command)
                return self.names.add(command)
            self._policy = max(self._policy, command, key=lambda each: (each.ts, each.key))
        return set()

    def _set(self, definition: Definition) -> None:
        said = self._settings.setdefault(label_id(definition.label), {})
        for field in _FIELDS:
            value = getattr(definition, field)
            if value is not None or field in (definition.unset or ()):
                held = said.get(field)
                if not held or (definition.ts, definition.key) > held[:2]:
                    said[field] = definition.ts, definition.key, value


def hinted_range(forgotten: str) -> tuple[str, str]:
    """Return the bounds of the plain hashes that a forgetting's hash can stand for."""
    return forgotten[:_HINT], f"{forgotten[:_HINT]}g"


def _keyed_hash(secret: str, rank: str) -> str:
    return (rank[:_HINT] + hmac.digest(secret.encode(), rank.encode(), "sha256").hex())[: len(rank)]
