"""A ledger kept on disk, so that a start folds only the end of the evidence.

It can be deleted at any time. A process works on a nameless copy, and never changes the file. The
file's name ends in its checksum, since SQLite would not notice a damaged text.
"""

import logging
import os
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

from streamer.ledger.ledger import SCHEMA_DIGEST, Ledger
from streamer.ledger.register import LabelRegister
from streamer.ledger.scratch import tuned
from topics.records import digest

log = logging.getLogger(__name__)

_UNUSABLE = OSError, sqlite3.Error, ValueError


class Checkpoint:
    """The saved ledger of one evidence topic. Its `identity` changes if the topic is made again."""

    def __init__(self, home: Path, topic: str, identity: str) -> None:
        self._folder = home / "checkpoints" / topic
        self._stem = digest(f"{identity} {SCHEMA_DIGEST}".encode())
        self._verified: Path | None = None

    def ledger(self, end: int) -> Ledger:
        """Open a copy of the saved ledger, or an empty one if none fits a log with this `end`."""
        with suppress(*_UNUSABLE), self._open() as db:
            if Ledger.position_in(db) <= end:
                copy = tuned(sqlite3.connect("", isolation_level=None, check_same_thread=False))
                db.backup(copy)
                return Ledger(copy)
        return Ledger()

    def register(self, end: int) -> tuple[LabelRegister, int]:
        """Read only the commands, which are few, and the position that they are read up to."""
        with suppress(*_UNUSABLE), self._open() as db:
            if (position := Ledger.position_in(db)) <= end:
                return LabelRegister.copied(db), position
        return LabelRegister(), 0

    def times_since(self, end: int, since: int) -> tuple[dict[str, int], int]:
        """Read only `Ledger.times_since_in`, and the position that it holds for."""
        with suppress(*_UNUSABLE), self._open() as db:
            if (position := Ledger.position_in(db)) <= end:
                return Ledger.times_since_in(db, since), position
        return {}, 0

    def save(self, ledger: Ledger) -> None:
        """Save a ledger, and delete the older checkpoints. A failure is only logged."""
        partial = self._folder / f"partial.{os.getpid()}"
        try:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            with closing(tuned(sqlite3.connect(partial))) as db:
                ledger.copy_to(db)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            self.delete(but=partial.replace(self._folder / self._name_for(partial)))
        except (OSError, sqlite3.Error) as error:
            log.warning("Could not write a checkpoint to %s: %s", self._folder, error)
            with suppress(OSError):
                partial.unlink()

    def delete(self, but: Path | None = None) -> None:
        """Delete every file that may hold this topic's evidence, whoever left it.

        Earlier releases kept theirs beside the topics' folders, under names that tell nothing.
        """
        for path in {*self._folder.glob("*"), *self._folder.parent.glob("*")} - {but}:
            with suppress(OSError):  # as for a folder
                path.unlink()

    def _open(self) -> closing[sqlite3.Connection]:
        """Open the checkpoint read-only. Raise `OSError` if there is no undamaged one."""
        for path in self._folder.glob(f"{self._stem}-*"):
            if path == self._verified or path.name == self._name_for(path):
                self._verified = path
                return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True))
            log.warning("Discarding the damaged checkpoint %s, and reading Kafka instead", path)
            path.unlink()
        raise FileNotFoundError(self._folder)

    def _name_for(self, path: Path) -> str:
        """Return the name that a checkpoint with this file's bytes has."""
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
        return f"{self._stem}-{checksum:08x}"
