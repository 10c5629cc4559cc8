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

from streamer.ledger.label_settings import LabelRegister
from streamer.ledger.ledger import SCHEMA_DIGEST, Ledger
from streamer.ledger.scratch import tuned
from topics.records import digest

log = logging.getLogger(__name__)


class Checkpoint:
    """`identity` is that of the evidence topic, which changes if that is made again."""

    def __init__(self, home: Path, cluster: str, identity: str) -> None:
        self._folder, self._stem = home / "checkpoints", digest(cluster.encode())
        self.path = self._folder / f"{self._stem}-{digest(f'{identity} {SCHEMA_DIGEST}'.encode())}"

    def ledger(self, end: int) -> Ledger:
        """An empty one, if there is no checkpoint that a log with this `end` can have given."""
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
        """Only the commands, which are few, and the position that they are read up to."""
        with (
            suppress(sqlite3.Error, ValueError),
            closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True)) as db,
        ):
            if (position := Ledger.position_in(db)) <= end:
                return LabelRegister.copied(db), position
        return LabelRegister(), 0

    def save(self, ledger: Ledger) -> None:
        """Those of this cluster's earlier topics or releases go. Failing costs only time."""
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
