"""Local state: on disk so that memory stays bounded, and always rebuilt from Kafka."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path


def keep_scratch_in(folder: Path) -> None:
    """Set where this process's scratch databases live, before any is opened."""
    folder.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect("")
    quoted = str(folder).replace("'", "''")
    connection.execute(f"PRAGMA temp_store_directory = '{quoted}'")
    connection.close()


def scratch_database(schema: str) -> sqlite3.Connection:
    """A nameless database, which the system frees when the process ends, however it ends.

    One thread at a time may use it. It stays in one transaction, since a commit for each row
    would cost more than the row, and nothing here has to survive.
    """
    connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    connection.executescript(
        f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000; {schema}"
    )
    connection.execute("BEGIN")
    return connection


def either_side(db: sqlite3.Connection, query: str, item: str, ts: int) -> Iterator[bytes]:
    """Of an item's rows, the newest up to a time and the first after it.

    `query` compares the time by `{side}`, sorts by `{order}`, and selects one column.
    """
    for side, order in (("<=", "DESC"), (">", "ASC")):
        rows = db.execute(f"{query.format(side=side, order=order)} LIMIT 1", [item, ts])
        yield from (body for (body,) in rows.fetchall())
