"""Records of items that are kept as they came, since most items are never annotated."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from topics.plain import PackedItems, decode_packed, encode

# `hash` begins the `example_rank` of an item's id. The index is cut into runs of records, so that
# writing touches only its last few pages, and a whole run leaves at once.
SCHEMA = """
CREATE TABLE packed (record INTEGER PRIMARY KEY, run INT, body BLOB);
CREATE TABLE hashes (run INT, hash INT, record INT, PRIMARY KEY (run, hash, record)) WITHOUT ROWID;
"""
_ITEMS_A_RUN = 32_768
_DIGITS = 8  # of a rank, which are indexed


class PackedRecords:
    """Whole records of one join partition, which can be found by the ranks of their items."""

    def __init__(self, db: sqlite3.Connection) -> None:
        """Use a database that has `SCHEMA`."""
        self._db = db
        self._items = self._first_run = 0

    def add(self, record: int, batch: PackedItems, ranks: Sequence[str]) -> None:
        """Keep a record. `ranks` are those of its items."""
        run, self._items = self._items // _ITEMS_A_RUN, self._items + len(ranks)
        self._db.execute("INSERT INTO packed VALUES (?, ?, ?)", [record, run, encode(batch)])
        self._db.execute(
            "INSERT OR IGNORE INTO hashes SELECT ?, value, ? FROM json_each(?)",
            [run, record, encode([int(x[:_DIGITS], 16) for x in ranks]).decode()],
        )

    def take(self, beginnings: Iterable[str]) -> Iterator[tuple[int, PackedItems]]:
        """Remove and yield each record that may hold an item whose rank has such a beginning."""
        runs = json.dumps([*range(self._first_run, self._items // _ITEMS_A_RUN + 1)])
        where = "FROM hashes WHERE run IN (SELECT value FROM json_each(?)) AND hash BETWEEN ? AND ?"
        for start in beginnings:
            bounds = runs, *(int(start[:_DIGITS].ljust(_DIGITS, x), 16) for x in "0f")
            records = self._db.execute(f"SELECT DISTINCT record {where}", bounds).fetchall()
            self._db.execute(f"DELETE {where}", bounds)
            for key in records:
                found = self._db.execute("SELECT body FROM packed WHERE record = ?", key).fetchone()
                if found and (batch := decode_packed(found[0])):
                    self._db.execute("DELETE FROM packed WHERE record = ?", key)
                    yield key[0], batch

    def drop(self, before: int) -> None:
        """Remove the records from before an offset."""
        self._db.execute("DELETE FROM packed WHERE record < ?", [before])
        oldest = self._db.execute("SELECT run FROM packed ORDER BY record LIMIT 1").fetchone()
        self._first_run = oldest[0] if oldest else self._items // _ITEMS_A_RUN
        self._db.execute("DELETE FROM hashes WHERE run < ?", [self._first_run])
