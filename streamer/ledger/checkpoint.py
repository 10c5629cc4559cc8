"""A ledger kept on disk, so that a start folds only the end of the evidence.

It can be deleted at any time. A process works on a copy of its own, and never changes the file.
"""

import logging
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from streamer.ledger.ledger import SCHEMA_DIGEST, Ledger
from streamer.ledger.register import LabelRegister
from streamer.ledger.scratch import tuned
from topics.records import digest

log = logging.getLogger(__name__)


class Checkpoint:
    """The saved ledger of one evidence topic. Its `identity` changes if the topic is made again."""

    def __init__(self, home: Path, cluster: str, identity: str) -> None:
        self._folder, self._stem = home / "checkpoints", digest(cluster.encode())
        self.path = self._folder / f"{self._stem}-{digest(f'{identity} {SCHEMA_DIGEST}'.encode())}"

    def ledger(self, end: int) -> Ledger:
        """Open a copy of the saved ledger, or an empty one if none fits a log with this `end`."""
        with suppress(OSError, sqlite3.Error, ValueError):
            with tempfile.NamedTemporaryFile(dir=self._folder, prefix=self._stem) as copy:
                shutil.copyfile(self.path, copy.name)
                db = tuned(
                    sqlite3.connect(copy.name, isolation_level=None, check_same_thread=False)
                )
                ledger = Ledger(db)  # the open file outlives its name
            if ledger.position <= end:
                return ledger
        return Ledger()

    def register(self, end: int) -> tuple[LabelRegister, int]:
        """Read only the commands, which are few, and the position that they are read up to."""
        with suppress(sqlite3.Error, ValueError), self._read_only() as db:
            if (position := Ledger.position_in(db)) <= end:
                return LabelRegister.copied(db), position
        return LabelRegister(), 0

    def times_since(self, end: int, since: int) -> tuple[dict[str, int], int]:
        """Read only `Ledger.times_since_in`, and the position that it holds for."""
        with suppress(sqlite3.Error), self._read_only() as db:
            if (position := Ledger.position_in(db)) <= end:
                return Ledger.times_since_in(db, since), position
        return {}, 0

    def save(self, ledger: Ledger) -> None:
        """Save a ledger, and delete this cluster's older checkpoints. A failure is only logged."""
        partial = self.path.with_suffix(f".{os.getpid()}")
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(tuned(sqlite3.connect(partial))) as db:
                ledger.copy_to(db)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(self.path)
            self.delete(but=self.path)
        except (OSError, sqlite3.Error) as error:
            log.warning("Could not write a checkpoint to %s: %s", self._folder, error)
            with suppress(OSError):
                partial.unlink()

    def delete(self, but: Path | None = None) -> None:
        with suppress(OSError):
            for path in set(self._folder.glob(f"{self._stem}-*")) - {but}:
                path.unlink(missing_ok=True)

    def _read_only(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True))
