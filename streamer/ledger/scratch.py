"""Local state: on disk so that memory stays bounded, and always rebuilt from Kafka."""

import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from streamer.errors import UserError

_folders: list[Path] = []


def keep_scratch_in(folder: Path) -> None:
    """Set where this process's scratch databases live, before any is opened."""
    folder.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect("")
    quoted = str(folder).replace("'", "''")
    connection.execute(f"PRAGMA temp_store_directory = '{quoted}'")
    connection.close()
    _folders[:] = [folder]


def as_full_disk(error: BaseException) -> BaseException:
    """Reword SQLite's error for a full disk. Return any other error as it is."""
    if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
    ):
        return error
    folder = _folders[0] if _folders else tempfile.gettempdir()
    return UserError(
        f"cannot write to {folder} ({error}): free some space, "
        "set SIN_HOME to a larger disk, or lower SIN_JOIN_BYTES"
    )


def scratch_database(schema: str) -> sqlite3.Connection:
    """Open a nameless database, which the system frees however the process ends.

    One thread at a time may use it. It stays in one transaction, since a commit for each row would
    cost more than the row, and nothing here has to survive.
    """
    connection = tuned(sqlite3.connect("", isolation_level=None, check_same_thread=False))
    connection.executescript(schema)
    connection.execute("BEGIN")
    return connection


def tuned(connection: sqlite3.Connection) -> sqlite3.Connection:
    """Trade a connection's durability for speed."""
    pragmas = "journal_mode = OFF", "synchronous = OFF", "cache_size = -16000"
    connection.executescript("".join(f"PRAGMA {pragma};" for pragma in pragmas))
    return connection


def either_side(db: sqlite3.Connection, query: str, item: str, ts: int) -> Iterator[bytes]:
    """Yield an item's newest row up to a time, and its first after it.

    `query` compares the time by `{side}`, sorts by `{order}`, and selects one column.
    """
    for side, order in (("<=", "DESC"), (">", "ASC")):
        rows = db.execute(f"{query.format(side=side, order=order)} LIMIT 1", [item, ts])
        yield from (body for (body,) in rows.fetchall())
