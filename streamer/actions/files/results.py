"""`tag --out`: the user's own rows, each with its tags."""

import json
import logging
import os
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from sin.data import parquet
from sin.data.columns import SourceRow
from sin.data.writing import ABSENT, FORMS, XLSX_ROWS, write_rows
from sin.labels import label_id
from streamer.errors import UserError
from topics.plain import PlainPrediction

log = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv", ".xlsx")
_DECIMALS = 3  # of the scores in a cell


class TaggedFile:
    """A collector of rows and their predictions, which must come in the same order.

    They wait in temporary files until all columns are known.
    """

    def __init__(self, form: str, rows: IO[bytes], predictions: IO[bytes]) -> None:
        self._form, self._rows, self._predictions = form, rows, predictions
        self._places: dict[tuple[str, int], int] = {}  # (name, occurrence) -> output position
        self._header: tuple[Sequence[str], list[int]] = (), []
        self._scored: list[str] = []
        self.count = self.tagged = 0

    def add_row(self, source: SourceRow) -> None:
        if source.names != self._header[0]:
            self._header = source.names, self._output_columns(source.names)
        self.count += 1
        if self._form == ".xlsx" and self.count > XLSX_ROWS:
            raise UserError(f"a workbook holds {XLSX_ROWS:,} rows: write .csv, .jsonl or .parquet")
        pickle.dump((self._header[1], source.values), self._rows)

    def add_prediction(self, prediction: PlainPrediction) -> None:
        self._scored = self._scored or list(prediction.scores or ())
        self.tagged += bool(prediction.tags)
        pickle.dump(self._prediction_cells(prediction), self._predictions)

    def write(self, file: IO[bytes]) -> None:
        """Write the user's columns, followed by ours under names that do not clash."""
        repeats = self._form not in _TABLES
        names = [f"{name}.{n - 1}" if repeats and n > 1 else name for name, n in self._places]
        if self._form == ".jsonl":
            added = ["tags", "model", "scores", "truncated", "unreadable"]
        else:
            added = ["tags", "scores", *(f"score: {label}" for label in self._scored)]
        for name in added:
            taken, free = set(map(label_id, names)), name
            while label_id(free) in taken:
                free = f"predicted_{free}"
            if free != name:
                log.warning("the items have a column %r already, so ours is %r", name, free)
            names.append(free)
        write_rows(file, self._form, names, self._joined)

    def _output_columns(self, names: Sequence[str]) -> list[int]:
        """Return each name's position in the output, and add the columns that are new."""
        seen: Counter[str] = Counter()
        positions = []
        for name in names:
            seen[name] += 1
            positions.append(self._places.setdefault((name, seen[name]), len(self._places)))
        return positions

    def _prediction_cells(self, prediction: PlainPrediction) -> list[Any]:
        labels, scores = [x.label for x in prediction.tags], [x.score for x in prediction.tags]
        if self._form == ".jsonl":
            tags = [{"label": x.label, "score": x.score} for x in prediction.tags]
            marks = prediction.scores, prediction.truncated, prediction.unreadable
            return [tags, prediction.model, *(mark or ABSENT for mark in marks)]
        every = (prediction.scores or {}).values()
        if self._form not in _TABLES:
            return [labels, scores, *every]
        # As the readers of examples split them, so that a corrected file can teach.
        plain = not any(mark in label for label in labels for mark in ",;|[{(")
        cell = ", ".join(labels) if plain else json.dumps(labels, ensure_ascii=False)
        return [cell, ", ".join(f"{score:.{_DECIMALS}f}" for score in scores), *every]

    def _joined(self) -> Iterator[list[Any]]:
        self._rows.seek(0)
        self._predictions.seek(0)
        for _ in range(self.count):
            row: list[Any] = [ABSENT] * len(self._places)
            for place, value in zip(*pickle.load(self._rows), strict=False):
                row[place] = value
            yield list(chain(row, pickle.load(self._predictions)))


@contextmanager
def open_results(path: Path, inputs: Sequence[str | None]) -> Iterator[TaggedFile]:
    """Collect results for `path`, which is written or replaced only if all goes well."""
    if (form := path.suffix.lower()) not in FORMS:
        raise UserError(f"--out cannot write {path.name}: end its name in {', '.join(FORMS)}")
    if path.exists() and any(x and Path(x).exists() and path.samefile(x) for x in inputs):
        raise UserError(f"--out would overwrite the input {path}: name another file")
    if form == ".parquet":
        parquet.check_installed()
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            partial.open("wb") as file,
            tempfile.TemporaryFile(dir=path.parent) as rows,
            tempfile.TemporaryFile(dir=path.parent) as predictions,
        ):
            yield (results := TaggedFile(form, rows, predictions))
            results.write(file)
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if partial.exists():
            partial.unlink()
