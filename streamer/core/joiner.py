"""Pairing annotations with their items' content, whichever comes first."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sin.labels import example_rank, label_id
from streamer.core.ledger import Ledger
from streamer.core.scratch import scratch_database
from topics.codec import decode_annotation
from topics.messages import Annotation, Claims, DeadLetter
from topics.records import JoinAnnotation, JoinBatch, Snapshot, Statement

# `record` is an offset in this partition of the join topic, and `item` the hash of an id. `paired`
# is the order of the snapshot that an annotation was last paired with.
_SCHEMA = """
CREATE TABLE records (record INTEGER PRIMARY KEY, at INT, size INT);
CREATE TABLE snapshots (record INT, item TEXT, ts INT, offset INT, body BLOB);
CREATE INDEX snapshots_record ON snapshots (record);
CREATE INDEX snapshots_item ON snapshots (item, ts, offset);
CREATE TABLE annotations (record INT, item TEXT, ts INT, body BLOB, paired TEXT);
CREATE INDEX annotations_record ON annotations (record);
CREATE INDEX annotations_item ON annotations (item);
"""
_REFUSED = "refused"


@dataclass
class Joined:
    statements: list[Statement] = field(default_factory=list)
    dead: list[DeadLetter] = field(default_factory=list)


class LabelQuota:
    """Admits new labels until there are `limit` of them."""

    def __init__(self, ledger: Ledger, limit: int) -> None:
        self.limit = limit
        self._ledger = ledger
        self._on_their_way: set[str] = set()

    def admit(self, claims: Claims) -> bool:
        named = set(map(label_id, [*claims.labels, *claims.not_labels]))
        new = {label for label in named - self._on_their_way if not self._ledger.knows(label)}
        if not new:
            return True
        room = self.limit - self._ledger.label_count() - len(new)
        if len(self._on_their_way) > room:  # some may have reached the ledger, and count twice
            self._on_their_way = {x for x in self._on_their_way if not self._ledger.knows(x)}
        if len(self._on_their_way) > room:
            return False
        self._on_their_way |= new
        return True


class Joiner:
    """The window of one join partition.

    An annotation stays for the whole window, and is paired again if content that fits its time
    better turns up late. The ledger keeps the better pairing, so arrival order does not matter.
    """

    def __init__(self, ledger: Ledger, quota: LabelQuota) -> None:
        self._db = scratch_database(_SCHEMA)
        self._ledger = ledger
        self._quota = quota
        self._purged = ledger.position

    def add(self, record: int, size: int, batch: JoinBatch) -> Joined:
        joined = Joined()
        self.purge()
        self._db.execute("INSERT INTO records VALUES (?, ?, ?)", [record, batch.at, size])
        self._keep(record, ((item.id, item) for item in batch.items))
        for entry in batch.annotations:
            annotation = decode_annotation(entry.payload.encode())
            if self._ledger.register.has_forgotten(annotation.item_id, entry.ts):
                continue
            if annotation.item:
                snapshot = Snapshot(
                    content=annotation.item, ts=entry.ts, offset=entry.origin.offset
                )
                self._keep(record, [(annotation.item_id, snapshot)])
                self._emit(entry, annotation, snapshot, joined)
            elif annotation.needs_content:
                row = record, example_rank(annotation.item_id), entry.ts, entry.encode()
                self._db.execute("INSERT INTO annotations VALUES (?, ?, ?, ?, NULL)", row)
            else:
                self._emit(entry, annotation, None, joined)
        self._pair(record, joined)
        return joined

    def purge(self) -> None:
        """Remove what has been forgotten since the last call."""
        forgotten, self._purged = self._ledger.forgotten_since(self._purged), self._ledger.position
        for table in ("snapshots", "annotations") if forgotten else ():
            self._db.executemany(f"DELETE FROM {table} WHERE item = ? AND ts <= ?", forgotten)

    def cut(self, older_than: int, most_bytes: int) -> int | None:
        """The offset before which records are out of the window, if there are any."""
        (by_age,) = self._db.execute(
            "SELECT coalesce((SELECT min(record) FROM records WHERE at >= ?), "
            "(SELECT max(record) + 1 FROM records))",
            [older_than],
        ).fetchone()
        (first, by_size) = self._db.execute(
            "SELECT min(record), max(record + 1) FILTER (WHERE total > ?) FROM "
            "(SELECT record, sum(size) OVER (ORDER BY record DESC) AS total FROM records)",
            [most_bytes],
        ).fetchone()
        cut = max(by_age or 0, by_size or 0)
        return cut if first is not None and cut > first else None

    def expire(self, before: int, reason: str, limit: int) -> list[DeadLetter]:
        """Remove up to `limit` annotations from before an offset whose item never came."""
        rows = self._db.execute(
            "SELECT rowid, body FROM annotations WHERE record < ? AND paired IS NULL LIMIT ?",
            [before, limit],
        ).fetchall()
        self._db.executemany("DELETE FROM annotations WHERE rowid = ?", (row[:1] for row in rows))
        entries = (JoinAnnotation.model_validate_json(body) for _, body in rows)
        return [entry.refused(reason) for entry in entries]

    def drop(self, before: int) -> None:
        for table in ("records", "snapshots", "annotations"):
            self._db.execute(f"DELETE FROM {table} WHERE record < ?", [before])

    def _keep(self, record: int, snapshots: Iterable[tuple[str, Snapshot]]) -> None:
        rows = (
            (record, example_rank(item_id), snapshot.ts, snapshot.offset, snapshot.encode())
            for item_id, snapshot in snapshots
            if not self._ledger.register.has_forgotten(item_id, snapshot.ts)
        )
        self._db.executemany("INSERT INTO snapshots VALUES (?, ?, ?, ?, ?)", rows)

    def _pair(self, record: int, joined: Joined) -> None:
        """Pair this record's annotations, and those of the items in it."""
        query = (
            "SELECT rowid, body, paired FROM annotations WHERE record = :record "
            "OR item IN (SELECT item FROM snapshots WHERE record = :record)"
        )
        for rowid, body, paired in self._db.execute(query, {"record": record}).fetchall():
            entry = JoinAnnotation.model_validate_json(body)
            annotation = decode_annotation(entry.payload.encode())
            snapshot = self._best(annotation.item_id, entry.ts)
            if snapshot and paired not in (_REFUSED, repr(snapshot.order)):
                admitted = self._emit(entry, annotation, snapshot, joined)
                row = repr(snapshot.order) if admitted else _REFUSED, rowid
                self._db.execute("UPDATE annotations SET paired = ? WHERE rowid = ?", row)

    def _best(self, item_id: str, ts: int) -> Snapshot | None:
        candidates = self._ledger.snapshots(item_id)
        for side, order in (("<=", "DESC"), (">", "ASC")):
            # Within one array message, the later element is the newer.
            rows = self._db.execute(
                f"SELECT body FROM snapshots WHERE item = ? AND ts {side} ? "
                f"ORDER BY ts {order}, offset {order}, rowid {order} LIMIT 1",
                [example_rank(item_id), ts],
            )
            candidates += [Snapshot.model_validate_json(body) for (body,) in rows]
        return max(candidates, key=lambda snapshot: snapshot.fit(ts), default=None)

    def _emit(
        self, entry: JoinAnnotation, claims: Annotation, snapshot: Snapshot | None, joined: Joined
    ) -> bool:
        if not self._quota.admit(claims):
            reason = f"labels: there would be more than {self._quota.limit}; raise SIN_MAX_LABELS"
            joined.dead.append(entry.refused(reason))
            return False
        said = {name: getattr(claims, name) for name in Claims.model_fields}
        joined.statements.append(
            Statement(**said, ts=entry.ts, offset=entry.origin.offset, snapshot=snapshot)
        )
        return True
