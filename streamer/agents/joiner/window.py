"""Pairing annotations with their items' content, whichever comes first."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count

from pydantic import ValidationError

from sin.labels import example_rank
from streamer.agents.joiner import packed
from streamer.ledger.ledger import Ledger
from streamer.ledger.register import hinted_range
from streamer.ledger.scratch import either_side, scratch_database
from topics.codec import decode_annotation, partition_hash
from topics.messages import Annotation, Claims, DeadLetter
from topics.plain import PackedItem, PackedItems
from topics.records import JoinAnnotation, JoinBatch, Snapshot, Statement

# `record` is an offset in this partition of the join topic, and `item` the hash of an id. `paired`
# is the order of the snapshot that an annotation was last paired with. A record's snapshots
# have the rowids from `record << _ROW_BITS` on, which saves an index.
_SCHEMA = """
CREATE TABLE records (record INTEGER PRIMARY KEY, at INT, size INT);
CREATE TABLE snapshots (
    row INTEGER PRIMARY KEY, item TEXT, ts INT, offset INT, place INT, body BLOB
);
CREATE INDEX snapshots_item ON snapshots (item, ts, offset);
CREATE TABLE annotations (record INT, item TEXT, ts INT, body BLOB, paired TEXT);
CREATE INDEX annotations_record ON annotations (record);
CREATE INDEX annotations_item ON annotations (item);
CREATE INDEX annotations_pending ON annotations (record) WHERE paired IS NULL;
"""
_ROW_BITS = 22  # no record holds that many entries
_ROWS_A_STATEMENT = 128


@dataclass
class Joined:
    """The evidence and the dead letters that one join record causes."""

    statements: list[Statement] = field(default_factory=list)
    dead: list[DeadLetter] = field(default_factory=list)


class Joiner:
    """The window of one join partition.

    An annotation stays for the whole window, and is paired again if content that fits its time
    better turns up late. The ledger keeps the better pairing, so arrival order does not matter.

    A record of items stays packed until an annotation or a forgetting names one of them.

    Records of `join` from up to the time `forgotten_at` may hold a forgotten item.
    """

    def __init__(self, ledger: Ledger, most_pending: int = sys.maxsize) -> None:
        self._db = scratch_database(_SCHEMA + packed.SCHEMA)
        self._packed = packed.PackedRecords(self._db)
        self._ledger = ledger
        self._most_pending = most_pending
        self._pending = 0  # annotations that have no content yet
        self._purged = 0  # the ledger's position at the last purge
        self.forgotten_at = 0
        self._at = 0  # of the record that is being added
        self._bytes, self._shed = 0, -1  # of the records after the last whose items were shed

    def add(
        self, record: int, size: int, batch: JoinBatch | PackedItems, replay: bool = False
    ) -> Joined:
        """Store one record of `join`, given by its offset and size, and pair what it completes.

        The result of a `replay` is not published, so nothing is evicted during one.
        """
        joined = Joined()
        self.purge()
        self._db.execute("INSERT INTO records VALUES (?, ?, ?)", [record, batch.at, size])
        self._bytes, self._at = self._bytes + size, batch.at
        if isinstance(batch, PackedItems) and self._pack(record, batch):
            return joined if replay else self._evict(joined)
        rowids = count(record << _ROW_BITS)
        self._keep(((item.id, item.place, item) for item in batch.items), rowids)
        for entry in batch.annotations:
            annotation = decode_annotation(entry.payload.encode())
            if (ts := self._dated(example_rank(annotation.item_id), entry)) is None:
                self._note_forgotten(self._at)
                continue
            if annotation.item:
                # Dated before a forgetting, and with no item since: a producer is replaying it.
                if ts != entry.ts and not self._best(annotation.item_id, ts):
                    self._note_forgotten(self._at)
                    continue
                snapshot = Snapshot(content=annotation.item, ts=ts, offset=entry.origin.offset)
                place = partition_hash(*entry.origin[:2])
                self._keep([(annotation.item_id, place, snapshot)], rowids)
                joined.statements.append(_statement(entry, ts, annotation, snapshot))
            elif annotation.needs_content:
                row = record, example_rank(annotation.item_id), entry.ts, entry.encode()
                self._db.execute("INSERT INTO annotations VALUES (?, ?, ?, ?, NULL)", row)
                self._pending += 1
            else:
                joined.statements.append(_statement(entry, ts, annotation, None))
        self._pair(record, joined)
        return joined if replay else self._evict(joined)

    def purge(self) -> None:
        """Remove what has been forgotten since the last call."""
        forgotten, self._purged = self._ledger.forgotten_since(self._purged), self._ledger.position
        dated, run = self._ledger.register.dated_rank, self._db.execute
        self._note_forgotten(max((until for _, until in forgotten), default=0))
        self._unpack(hinted_range(x)[0] for x, _ in forgotten)
        near = (
            "SELECT item FROM snapshots WHERE item BETWEEN :low AND :high "
            "UNION SELECT item FROM annotations WHERE item BETWEEN :low AND :high"
        )
        bounds = (dict(zip(("low", "high"), hinted_range(x), strict=True)) for x, _ in forgotten)
        for item in {item for each in bounds for (item,) in run(near, each)}:
            query = "SELECT rowid, ts, place, offset FROM snapshots WHERE item = ?"
            for rowid, *sent in run(query, [item]).fetchall():
                if (ts := dated(item, *sent)) is None:
                    run("DELETE FROM snapshots WHERE rowid = ?", [rowid])
                else:
                    run("UPDATE snapshots SET ts = ? WHERE rowid = ?", [ts, rowid])
            for rowid, body in run(
                "SELECT rowid, body FROM annotations WHERE item = ?", [item]
            ).fetchall():
                if self._dated(item, JoinAnnotation.model_validate_json(body)) is None:
                    run("DELETE FROM annotations WHERE rowid = ?", [rowid])
        if forgotten:
            self._count_pending()

    def shed(self, most_bytes: int) -> None:
        """Drop the oldest items beyond this size, whether or not their records can be deleted."""
        if self._bytes <= most_bytes:
            return
        rows = self._db.execute("SELECT record, size FROM records WHERE record > ?", [self._shed])
        while self._bytes > most_bytes and (row := rows.fetchone()):
            self._shed, self._bytes = row[0], self._bytes - row[1]
        rows.close()
        self._db.execute("DELETE FROM snapshots WHERE row < ?", [(self._shed + 1) << _ROW_BITS])
        self._packed.drop(self._shed + 1)

    def cut(self, older_than: int, most_bytes: int) -> int | None:
        """Return the offset before which records are out of the window, if there are any."""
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
        """Turn up to `limit` unpaired annotations from before an offset into dead letters."""
        rows = self._db.execute(
            "SELECT rowid, body FROM annotations WHERE record < ? AND paired IS NULL "
            "ORDER BY record LIMIT ?",
            [before, limit],
        ).fetchall()
        self._db.executemany("DELETE FROM annotations WHERE rowid = ?", (row[:1] for row in rows))
        self._pending -= len(rows)
        entries = (JoinAnnotation.model_validate_json(body) for _, body in rows)
        return [entry.refused(reason) for entry in entries]

    def drop(self, before: int) -> None:
        """Remove everything from before an offset."""
        self._db.execute("DELETE FROM snapshots WHERE row < ?", [before << _ROW_BITS])
        self._packed.drop(before)
        for table in ("records", "annotations"):
            self._db.execute(f"DELETE FROM {table} WHERE record < ?", [before])
        query = "SELECT total(size) FROM records WHERE record > ?"
        self._bytes = int(self._db.execute(query, [self._shed]).fetchone()[0])
        self._count_pending()

    def _note_forgotten(self, at: int) -> None:
        self.forgotten_at = max(self.forgotten_at, at)

    def _dated(self, item: str, entry: JoinAnnotation) -> int | None:
        topic, partition, offset = entry.origin
        return self._ledger.register.dated_rank(
            item, entry.ts, partition_hash(topic, partition), offset
        )

    def _pack(self, record: int, batch: PackedItems) -> bool:
        """Keep a record packed, unless an annotation or a forgetting names one of its items."""
        register, ranks = self._ledger.register, [example_rank(item.id) for item in batch.items]
        if register.forgettings and set(map(register.forgotten_rank_until, ranks)) - {None}:
            return False
        query = "SELECT 1 FROM annotations WHERE item IN (SELECT value FROM json_each(?))"
        if self._has_annotations() and self._db.execute(query, [json.dumps(ranks)]).fetchone():
            return False
        self._packed.add(record, batch, ranks)
        return True

    def _unpack(self, ranks: Iterable[str]) -> None:
        """Give snapshots to the packed items whose ranks begin so, and to their records' others."""
        for record, batch in self._packed.take(ranks):
            items = ((item.id, item.place, item) for item in batch.items)
            self._keep(items, count(record << _ROW_BITS), is_new=False)

    def _has_annotations(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM annotations LIMIT 1").fetchone())

    def _keep(
        self,
        snapshots: Iterable[tuple[str, int | None, Snapshot | PackedItem]],
        rowids: Iterator[int],
        is_new: bool = True,
    ) -> None:
        """Store items' contents, except those that are forgotten."""
        dated = self._ledger.register.dated
        rows = []
        for item_id, place, snapshot in snapshots:
            if (ts := dated(item_id, snapshot.ts, place, snapshot.offset)) is not None:
                item = example_rank(item_id)
                rows.append((next(rowids), item, ts, snapshot.offset, place, snapshot.encode()))
            elif is_new:
                self._note_forgotten(self._at)
        # One statement for many rows: each hands Python's lock to another thread and waits for it.
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            places = ",".join(["(?, ?, ?, ?, ?, ?)"] * len(some))
            self._db.execute(f"INSERT INTO snapshots VALUES {places}", [*chain.from_iterable(some)])

    def _pair(self, record: int, joined: Joined) -> None:
        """Pair this record's annotations, and those of the items in it."""
        query = (
            "SELECT rowid, body, paired FROM annotations WHERE record = :record "
            "OR item IN (SELECT item FROM snapshots WHERE row >= :row AND row < :end)"
        )
        if not self._has_annotations():
            return
        places = {"record": record, "row": record << _ROW_BITS, "end": (record + 1) << _ROW_BITS}
        for rowid, body, paired in self._db.execute(query, places).fetchall():
            entry = JoinAnnotation.model_validate_json(body)
            annotation = decode_annotation(entry.payload.encode())
            ts = self._dated(example_rank(annotation.item_id), entry) or entry.ts
            if not annotation.sin_shown:
                snapshot = self._best(annotation.item_id, ts)
            else:  # no later content can fit it better
                snapshot = None if paired else self._shown(annotation.item_id, annotation.sin_shown)
            if snapshot and paired != repr(snapshot.order):
                joined.statements.append(_statement(entry, ts, annotation, snapshot))
                self._pending -= paired is None
                row = repr(snapshot.order), rowid
                self._db.execute("UPDATE annotations SET paired = ? WHERE rowid = ?", row)

    def _best(self, item_id: str, ts: int) -> Snapshot | None:
        """Find the item's content that best fits this time, in the window or the ledger."""
        self._unpack([example_rank(item_id)])
        # Within one array message, the later element is the newer.
        query = (
            "SELECT body FROM snapshots WHERE item = ? AND ts {side} ? "
            "ORDER BY ts {order}, offset {order}, rowid {order}"
        )
        held = self._decoded(item_id, either_side(self._db, query, example_rank(item_id), ts))
        candidates = chain(self._ledger.snapshots(item_id, ts), held)
        return max(candidates, key=lambda snapshot: snapshot.fit(ts), default=None)

    def _shown(self, item_id: str, digest: str) -> Snapshot | None:
        """Find the item's content that has this digest, in the window or the ledger."""
        self._unpack([example_rank(item_id)])
        query = "SELECT body FROM snapshots WHERE item = ? ORDER BY ts DESC"
        bodies = (body for (body,) in self._db.execute(query, [example_rank(item_id)]))
        examples = (said.snapshot for said in self._ledger.statements(item_id) if said.snapshot)
        versions = chain(self._decoded(item_id, bodies), examples)
        return next((each for each in versions if each.content_digest == digest), None)

    def _decoded(self, item_id: str, bodies: Iterable[bytes]) -> Iterator[Snapshot]:
        for body in bodies:
            with suppress(ValidationError):  # a stranger wrote it to `join`
                found = Snapshot.model_validate_json(body)
                # All that is kept came after any forgetting, whatever its producer's clock said.
                until = self._ledger.register.forgotten_until(item_id)
                found.ts = found.ts if until is None else max(found.ts, until + 1)
                yield found

    def _evict(self, joined: Joined) -> Joined:
        """Expire the oldest unpaired annotations, so that a flood of them starves no later one."""
        if (excess := self._pending - self._most_pending) > 0:
            reason = (
                f"item_id: its item has not come, and {self._most_pending} later annotations of "
                "this partition are waiting too; send it inline as item, or raise SIN_MAX_PENDING"
            )
            joined.dead += self.expire(sys.maxsize, reason, excess)
        return joined

    def _count_pending(self) -> None:
        query = "SELECT count(*) FROM annotations WHERE paired IS NULL"
        (self._pending,) = self._db.execute(query).fetchone()


def _statement(
    entry: JoinAnnotation, ts: int, claims: Annotation, snapshot: Snapshot | None
) -> Statement:
    said = {name: getattr(claims, name) for name in Claims.model_fields}
    said["source"] = claims.source or entry.origin.topic
    return Statement(**said, ts=ts, offset=entry.origin.offset, snapshot=snapshot)
