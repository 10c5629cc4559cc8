"""`tag --out`: the user's own rows, each with its tags, and marks on those most worth checking."""

import json
import logging
import math
import pickle
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sin.content import Content, is_blank
from sin.data import parquet
from sin.data.columns import CHECK, GUESS, OWN_PREFIX, TAGS, Original, SourceRow, most_prefixed
from sin.data.files import suffix, write_whole
from sin.data.writing import ABSENT, FORMS, XLSX_ROWS, write_rows
from sin.heads import Table
from sin.insight.review import review_order
from sin.labels import content_key
from sin.model import Model
from streamer.errors import UserError
from topics.plain import PlainPrediction

log = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv", ".xlsx")
_DECIMALS = 3  # of the scores in a cell
_MARKED, _ROWS_A_MARK = 20, 4
# Names that a reader of examples would split, or a spreadsheet would turn into a number or a date.
_FRAGILE = re.compile(r"[,;|\[{(]|^(?![1-9]\d{0,9}$|0$)[\W\d]+$")


class DoubtfulRows:
    """The rows whose answers would teach each label most, found in bounded memory.

    `answered` holds the content keys of the examples, which nobody need check.
    """

    def __init__(self, model: Model, table: Table, answered: Collection[bytes]) -> None:
        self._model, self._table, self._answered = model, table, answered
        self._best: list[dict[bytes, tuple[int, float]]] = [{} for _ in table.labels]
        self._count = 0

    def add(self, contents: Sequence[Content], predictions: Sequence[PlainPrediction]) -> None:
        """Consider the next rows. Their predictions must hold every label's score."""
        rows: dict[bytes, tuple[int, dict[str, float]]] = {}
        for row, (content, found) in enumerate(zip(contents, predictions, strict=True)):
            key = content_key(content)
            if found.scores and not (
                key in self._answered or found.unreadable or is_blank(content)
            ):
                rows.setdefault(key, (self._count + row, found.scores))
        self._count += len(contents)
        keys, by_label = list(rows), np.array([[*x.values()] for _, x in rows.values()]).T
        for column, scores in enumerate(by_label):
            new = {keys[i]: (rows[keys[i]][0], scores[i]) for i in self._doubtful(scores, column)}
            pairs = list((new | self._best[column]).items())
            scores = np.array([score for _, (_, score) in pairs])
            self._best[column] = dict(pairs[i] for i in self._doubtful(scores, column))

    def _doubtful(self, scores: NDArray[np.float64], column: int) -> list[int]:
        return review_order(self._model, scores, self._table.threshold(column))[:_MARKED].tolist()

    def marks(self) -> dict[int, str]:
        """Map the chosen rows, counted from 0, to the label in doubt. The labels take turns."""
        queues = (
            [(row, label) for row, _ in best.values()]
            for label, best in zip(self._table.labels, self._best, strict=True)
        )
        marks: dict[int, str] = {}
        for row, label in filter(None, chain.from_iterable(zip_longest(*queues))):
            marks.setdefault(row, label)
        count = min(max(_MARKED, len(self._best)), math.ceil(self._count / _ROWS_A_MARK))
        return dict(islice(marks.items(), count))


class TaggedFile:
    """A collector of rows and their predictions, which must come in the same order.

    They wait in temporary files until all columns are known. `marks` are those of `DoubtfulRows`.
    """

    def __init__(
        self, form: str, original: Original, rows: IO[bytes], predictions: IO[bytes]
    ) -> None:
        self.original = original
        self.marks: Mapping[int, str] = {}
        self._form, self._rows, self._predictions = form, rows, predictions
        self._places: dict[tuple[str, int], int] = {}  # (name, occurrence) -> output position
        self._header: tuple[Sequence[str], list[int]] = (), []
        self._scored: list[str] = []
        self._count = self._filled = 0  # rows, and columns up to the last with a value

    def add_row(self, source: SourceRow) -> None:
        if source.names != self._header[0]:
            self._header = source.names, self._output_columns(source.names)
        self._count += 1
        if self._form == ".xlsx" and self._count > XLSX_ROWS:
            raise UserError(f"a workbook holds {XLSX_ROWS:,} rows: write .csv, .jsonl or .parquet")
        self._filled = max(self._filled, _filled(source.values))
        pickle.dump((self._header[1], source), self._rows)

    def add_prediction(self, prediction: PlainPrediction) -> None:
        self._scored = self._scored or list(prediction.scores or ())
        pickle.dump(self._prediction_cells(prediction), self._predictions)

    def write(self, file: IO[bytes], items_suffix: str) -> None:
        """Write the user's columns and ours: into a copy of their file, if the form is its own."""
        from sin.data.extending import extend_delimited, extend_workbook  # openpyxl loads slowly

        original, header = self.original, self.original.header
        delimiter = self._own_delimiter(items_suffix)
        if header and delimiter:
            extend_delimited(file, original, delimiter, self._additions(header, header.names))
        elif header and (original.form, self._form) == ("xlsx", ".xlsx"):
            width = max(self._filled, _filled(header.names))  # not cells that have only a format
            names = [*header.names, *[""] * width][:width]
            extend_workbook(file, original, self._additions(header, names))
        else:
            repeats = self._form not in _TABLES
            names = [f"{name}.{n - 1}" if repeats and n > 1 else name for name, n in self._places]
            ours = self._own_columns(names)
            if (original.form, self._form) == ("parquet", ".parquet") and self._count:
                parquet.extend_parquet(file, original.file, [*ours.values()], self._own_cells)
            else:
                names = [*(dict(enumerate(names)) | ours).values()]
                write_rows(file, self._form, names, lambda: self._joined(ours))

    def _own_delimiter(self, items_suffix: str) -> str | None:
        """Give the items' delimiter, if the output is a table of their kind."""
        original = self.original
        if original.form != "delimited" or self._form not in (".csv", ".tsv"):
            return None
        if original.header and len(original.header.names) == 1:
            return "," if self._form == ".csv" else "\t"
        alike = items_suffix == self._form or (original.delimiter == "\t") == (self._form == ".tsv")
        return original.delimiter if alike else None

    def _own_columns(self, names: Sequence[str]) -> dict[int, str]:
        """Name our columns, by position. They follow the user's, or replace ours from before."""
        if self._form == ".jsonl":
            added = [TAGS, "model", "scores", "truncated", "unreadable"]
        else:
            added = [TAGS, "scores", *(f"score: {label}" for label in self._scored)]
        tags = most_prefixed(TAGS, names) if GUESS in names else None
        ours, end = {}, len(names)
        for name in (*added, CHECK, GUESS):
            held = most_prefixed(name, names)
            if held is not None and tags is not None and (held >= tags or name in (CHECK, GUESS)):
                ours[held] = names[held]
                continue
            ours[end] = name if held is None else OWN_PREFIX + names[held].lower()
            if held is not None:
                log.warning("the items have a column %r already, so ours is %r", name, ours[end])
            end += 1
        return ours

    def _output_columns(self, names: Sequence[str]) -> list[int]:
        """Return each name's position in the output, and add the columns that are new."""
        seen: Counter[str] = Counter()
        positions = []
        for name in names:
            seen[name] += 1
            positions.append(self._places.setdefault((name, seen[name]), len(self._places)))
        return positions

    def _prediction_cells(self, prediction: PlainPrediction) -> tuple[list[Any], str]:
        """Give the cells that go before the mark, and the guess, which no spreadsheet alters."""
        labels, scores = [x.label for x in prediction.tags], [x.score for x in prediction.tags]
        guess = json.dumps(labels, ensure_ascii=False)
        if self._form == ".jsonl":
            tags = msgspec.to_builtins(prediction.tags)
            marks = prediction.scores, prediction.truncated, prediction.unreadable
            return [tags, prediction.model, *(mark or ABSENT for mark in marks)], guess
        every = (prediction.scores or {}).values()
        if self._form not in _TABLES:
            return [labels, scores, *every], guess
        cell = guess if any(map(_FRAGILE.search, labels)) else ", ".join(labels)
        return [cell, ", ".join(f"{score:.{_DECIMALS}f}" for score in scores), *every], guess

    def _own_cells(self) -> Iterator[list[Any]]:
        for row, (cells, guess) in enumerate(self._unpickled(self._predictions)):
            yield [*cells, f"{self.marks[row]}?" if row in self.marks else "", guess]

    def _additions(
        self, header: SourceRow, names: Sequence[str]
    ) -> Iterator[tuple[SourceRow, dict[int, Any]]]:
        yield header, (ours := self._own_columns(names))
        for (_, source), cells in zip(self._unpickled(self._rows), self._own_cells(), strict=True):
            yield source, dict(zip(ours, cells, strict=True))

    def _joined(self, ours: Collection[int]) -> Iterator[list[Any]]:
        rows = zip(self._unpickled(self._rows), self._own_cells(), strict=True)
        for (places, source), cells in rows:
            row: dict[int, Any] = dict.fromkeys(range(len(self._places)), ABSENT)
            row.update(zip(places, source.values, strict=False))
            row.update(zip(ours, cells, strict=True))
            yield list(row.values())

    def _unpickled(self, file: IO[bytes]) -> Iterator[Any]:
        file.seek(0)
        return (pickle.load(file) for _ in range(self._count))


def _filled(cells: Sequence[Any]) -> int:
    return max((count for count, cell in enumerate(cells, 1) if cell != ""), default=0)


@contextmanager
def open_results(path: Path, items: str, others: Sequence[str | None]) -> Iterator[TaggedFile]:
    """Collect results for `path`, which is written or replaced only if all goes well."""
    if (form := path.suffix.lower()) not in FORMS:
        raise UserError(f"--out cannot write {path.name}: end its name in {', '.join(FORMS)}")
    if path.exists() and any(x and Path(x).exists() and path.samefile(x) for x in (items, *others)):
        raise UserError(f"--out would overwrite the input {path}: name another file")
    if form == ".parquet":
        parquet.check_installed()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            write_whole(path) as file,
            tempfile.TemporaryFile(dir=path.parent) as copy,
            tempfile.TemporaryFile(dir=path.parent) as rows,
            tempfile.TemporaryFile(dir=path.parent) as predictions,
        ):
            yield (results := TaggedFile(form, Original(copy), rows, predictions))
            results.write(file, suffix(items))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
