"""The commands in the evidence log, folded: names, settings, audits, and forgotten items."""

import bisect
import json
import math
import sqlite3
from dataclasses import dataclass, fields, replace
from typing import Any

from sin.labels import example_rank, label_id
from streamer.ledger.scratch import scratch_database
from topics.records import (
    Answer,
    Command,
    Definition,
    Forgetting,
    Measurement,
    Policy,
    decode_command,
)

_RECREATED_AFTER = 86_400_000  # ms: an item that is so much later has an offset of a new topic
# `commands` has those that are held in memory too.
SCHEMA = """
CREATE TABLE commands (key TEXT PRIMARY KEY, body BLOB);
CREATE TABLE forgotten (item TEXT PRIMARY KEY, ts INT, ends TEXT);
CREATE TABLE answers (label TEXT, item TEXT, audited INT, body BLOB, PRIMARY KEY (label, item));
"""


_ALWAYS = -1


class Names:
    """Which label each name means. A label keeps its id: renaming and merging only add aliases.

    The state depends only on the set of definitions, which are applied in the order of their times.
    """

    def __init__(self) -> None:
        self._definitions: list[Definition] = []
        self._links: dict[str, tuple[str, int]] = {}  # name -> the label it joined, and when
        self._members: dict[str, set[str]] = {}
        self._shown: dict[str, str] = {}
        self.refolds = 0  # how often a definition has come after a later one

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
        self.refolds += 1
        changed = {*self._links, *self._members, *self._shown}
        self._links, self._members, self._shown = {}, {}, {}
        return changed.union(*map(self._apply, self._definitions))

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

    @property
    def group_id(self) -> str | None:
        """The group's name, normalised as a label's is."""
        return label_id(self.group) or None


_FIELDS = [field.name for field in fields(LabelSettings)]


class LabelRegister:
    """The labels' names, settings and audits, and the forgotten items.

    The state depends only on the set of commands. `latest` is the time of the newest.

    Answers and measurements replace the earlier ones of their key, as they do in the log.
    """

    def __init__(self, db: sqlite3.Connection | None = None) -> None:
        """Open a register on `db`, which has the tables of `SCHEMA`, empty or filled."""
        self.names = Names()
        self.latest = 0
        self.forgettings = 0  # grows whenever more is forgotten
        self._settings: dict[str, dict[str, tuple[int, str, Any]]] = {}
        self._policy = Policy(approval=False, ts=-1)
        self.measurements: dict[str, Measurement] = {}
        self._db = db or scratch_database(SCHEMA)
        (self.forgettings,) = self._db.execute("SELECT count(*) FROM forgotten").fetchone()
        stored = self._db.execute("SELECT body FROM commands ORDER BY rowid").fetchall()
        for command in filter(None, (decode_command(body) for (body,) in stored)):
            self.add(command)

    @classmethod
    def copied(cls, source: sqlite3.Connection) -> "LabelRegister":
        """Make a register from a copy of another's tables."""
        db = scratch_database(SCHEMA)
        for table, columns in (("commands", 2), ("forgotten", 3), ("answers", 4)):
            rows = source.execute(f"SELECT * FROM {table} ORDER BY rowid")
            db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * columns)})", rows)
        return cls(db)

    @property
    def approval(self) -> bool:
        """Whether new labels wait for approval."""
        return self._policy.approval

    def add(self, command: Command) -> set[str]:
        """Apply a command, and return the ids that it has renamed or merged."""
        if isinstance(command, Forgetting):
            self.forgettings += self._db.execute(
                "INSERT INTO forgotten VALUES (:forget, :ts, :ends) ON CONFLICT (item) "
                "DO UPDATE SET ts = :ts, ends = :ends WHERE (:ts, :ends) > (ts, ends)",
                dict(command) | {"ends": json.dumps(command.ends or [])},
            ).rowcount
            return set()
        if isinstance(command, Answer):
            row = command.answered, command.item, command.audited and command.ts, command.encode()
            self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", row)
            return set()
        stored = command.key, command.encode()
        self._db.execute("INSERT OR REPLACE INTO commands VALUES (?, ?)", stored)
        if isinstance(command, Measurement):
            self.measurements[command.measured] = command
            return set()
        self.latest = max(self.latest, command.ts)
        if isinstance(command, Policy):
            self._policy = max(self._policy, command, key=lambda each: (each.ts, each.key))
            return set()
        self._set(command)
        return self.names.add(command)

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
        said = sorted(
            (ts, key, field, value)
            for name in self.names.members(label)
            for field, (ts, key, value) in self._settings.get(name, {}).items()
            if self.names.of(name, ts) == label
        )
        latest = {field: value for *_, field, value in said}
        return LabelSettings(**{k: value for k, value in latest.items() if value is not None})

    def answer(self, label: str, item_id: str) -> Answer | None:
        query = "SELECT body FROM answers WHERE label = ? AND item = ?"
        row = self._db.execute(query, [label, example_rank(item_id)]).fetchone()
        return row and Answer.decode(row[0])

    def audited(self, label: str, since: int = 0, limit: int = -1) -> list[Answer]:
        """List a label's audit answers, newest first."""
        query = (
            "SELECT body FROM answers WHERE label = ? AND audited >= ? "
            "ORDER BY audited DESC, item LIMIT ?"
        )
        return [Answer.decode(body) for (body,) in self._db.execute(query, [label, since, limit])]

    def defined(self) -> set[str]:
        """Return the labels that a command has named."""
        return set(map(self.names.of, self._settings))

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
        query = "SELECT ts, ends FROM forgotten WHERE item = ?"
        if not (row := self._db.execute(query, [rank]).fetchone()):
            return ts
        until, end = row[0], dict(json.loads(row[1])).get(place)
        if end is None or ts > until + _RECREATED_AFTER:
            return ts if ts > until else None
        return None if offset < end else ts if ts > until else until + 1 + offset - end

    def forgotten_until(self, item_id: str) -> int | None:
        """Return the time up to which an item is forgotten, if it is."""
        query = "SELECT ts FROM forgotten WHERE item = ?"
        return (self._db.execute(query, [example_rank(item_id)]).fetchone() or [None])[0]

    def has_forgotten_rank(self, rank: str, ts: int) -> bool:
        """Do as `has_forgotten` does, by the hash of the id."""
        query = "SELECT 1 FROM forgotten WHERE item = ? AND ts >= ?"
        return bool(self._db.execute(query, [rank, ts]).fetchone())

    def _set(self, definition: Definition) -> None:
        said = self._settings.setdefault(label_id(definition.label), {})
        for field in _FIELDS:
            value = getattr(definition, field)
            if value is not None or field in (definition.unset or ()):
                held = said.get(field)
                if not held or (definition.ts, definition.key) > held[:2]:
                    said[field] = definition.ts, definition.key, value
