"""The commands in the evidence log, folded: names, settings, audits, and forgotten items."""

import json
import sqlite3
from dataclasses import dataclass, fields, replace
from typing import Any

from sin.labels import example_rank, label_id
from streamer.ledger.aliases import Names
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


@dataclass(frozen=True)
class LabelSettings:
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
        """Spellings of a group are equal as those of a label are."""
        return label_id(self.group) or None


_FIELDS = [field.name for field in fields(LabelSettings)]


class LabelRegister:
    """Its state is a function of the set of commands. `latest` is the time of the newest.

    Answers and measurements replace the earlier ones of their key, as they do in the log.
    """

    def __init__(self, db: sqlite3.Connection | None = None) -> None:
        """`db` has the tables of `SCHEMA`, perhaps filled by an earlier register."""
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
        db = scratch_database(SCHEMA)
        for table, columns in (("commands", 2), ("forgotten", 3), ("answers", 4)):
            rows = source.execute(f"SELECT * FROM {table} ORDER BY rowid")
            db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * columns)})", rows)
        return cls(db)

    @property
    def approval(self) -> bool:
        """Whether new labels wait for it."""
        return self._policy.approval

    def add(self, command: Command) -> set[str]:
        """Returns the ids that a definition has renamed or regrouped."""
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
        """With the threshold that the audits give for its target, if there is one."""
        said, found = self.as_set(label), self.measurements.get(label)
        if found and found.threshold and found.target and found.target.precision == said.precision:
            return replace(said, threshold=found.threshold)
        return said

    def as_set(self, label: str) -> LabelSettings:
        """A label that was merged into this one brings its examples, but not its settings."""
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
        """Newest first."""
        query = (
            "SELECT body FROM answers WHERE label = ? AND audited >= ? "
            "ORDER BY audited DESC, item LIMIT ?"
        )
        return [Answer.decode(body) for (body,) in self._db.execute(query, [label, since, limit])]

    def defined(self) -> set[str]:
        """The labels that a command has named."""
        return set(map(self.names.of, self._settings))

    def has_forgotten(self, item_id: str, ts: int) -> bool:
        """Whether what was sent or said of this item at that time is to be forgotten."""
        return bool(self.forgettings) and self.has_forgotten_rank(example_rank(item_id), ts)

    def dated(self, item_id: str, ts: int, place: int | None, offset: int) -> int | None:
        """None if a message about this item is forgotten. Otherwise its time, after any forgetting.

        `place` and `offset` say where in Kafka it lay, which no producer's clock can sway.
        """
        return self.dated_rank(example_rank(item_id), ts, place, offset) if self.forgettings else ts

    def dated_rank(self, rank: str, ts: int, place: int | None, offset: int) -> int | None:
        query = "SELECT ts, ends FROM forgotten WHERE item = ?"
        if not (row := self._db.execute(query, [rank]).fetchone()):
            return ts
        until, end = row[0], dict(json.loads(row[1])).get(place)
        if end is None or ts > until + _RECREATED_AFTER:
            return ts if ts > until else None
        return None if offset < end else ts if ts > until else until + 1 + offset - end

    def forgotten_until(self, item_id: str) -> int | None:
        query = "SELECT ts FROM forgotten WHERE item = ?"
        return (self._db.execute(query, [example_rank(item_id)]).fetchone() or [None])[0]

    def has_forgotten_rank(self, rank: str, ts: int) -> bool:
        """As `has_forgotten`, by the hash of the id."""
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
