"""Sheets such as users bring, tagged by the `tag` command from CSV files."""

import csv
import json
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Self

import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks.suite.sets import Draw
from sin.data.dataset import Dataset
from sin.labels import label_id
from sin.metrics import Counts
from streamer.commands.tag import tag

NEW_LABELS = 3
_HISTORY = 1000


@dataclass(frozen=True)
class Job:
    """A sheet of examples with its labels as they are marked, and items with their true ones."""

    sheet: Dataset
    items: Dataset

    @classmethod
    def five_rows(cls, draw: Draw, labels: int) -> Self:
        """Give each of the draw's first labels five rows, each with all its true labels."""
        data = draw.data.with_labels(draw.data.labels[:labels])
        rows = dict.fromkeys(row for x in draw.lessons[:labels] for row in x.positives)
        return cls(data.with_items(rows), data.with_items(draw.scored))

    @classmethod
    def history(cls, draw: Draw, labels: int) -> Self:
        """List rows that were sorted before the first labels existed, then five rows of each."""
        data = draw.data.with_labels(draw.data.labels[:labels])
        new = dict.fromkeys(row for x in draw.lessons[:NEW_LABELS] for row in x.positives)
        old = [row for row in draw.pool if row not in new][:_HISTORY]
        sheet = data.with_items([*old, *new])
        sheet.truth[: len(old), :NEW_LABELS] = False
        return cls(sheet, data.with_items(draw.scored))

    def f1(self, tags: NDArray[np.bool_]) -> dict[str, float]:
        """Measure the micro-F1 of (items, labels) tags, of all labels and of the new ones."""
        truth = self.items.truth
        return {
            "f1": Counts.of(tags, truth).f1,
            "new": Counts.of(tags[:, :NEW_LABELS], truth[:, :NEW_LABELS]).f1,
        }


def jobs_of(draw: Draw, most_labels: int) -> dict[str, Job]:
    """Make each protocol's job, with all labels and with a few in the same stream."""
    few = min(max(len(draw.lessons) // 4, 5), 12)
    return {
        "five rows, all labels": Job.five_rows(draw, most_labels),
        "five rows, a few labels": Job.five_rows(draw, few),
        "history, all labels": Job.history(draw, most_labels),
        "history, a few labels": Job.history(draw, few),
        "no history": Job.five_rows(draw, NEW_LABELS),
    }


def tagged_by_command(job: Job, model: str) -> NDArray[np.bool_]:
    """Run `tag ITEMS --examples SHEET --model MODEL`, and return its (items, labels) tags."""
    command, names = typer.Typer(), np.array(job.sheet.labels)
    command.command()(tag)
    cells = (json.dumps(names[row].tolist()) if row.any() else "" for row in job.sheet.truth)
    with tempfile.TemporaryDirectory() as folder:
        sheet, items, out = (Path(folder, x) for x in ("sheet.csv", "items.csv", "out.jsonl"))
        _write_csv(sheet, ["text", "labels"], zip(job.sheet.contents, cells, strict=True))
        _write_csv(items, ["text"], zip(job.items.contents))
        with out.open("w") as file, redirect_stdout(file), redirect_stderr(StringIO()):
            command([str(items), "--examples", str(sheet), "--model", model], standalone_mode=False)
        predictions = map(json.loads, out.read_bytes().splitlines())
    ids = list(map(label_id, job.sheet.labels))
    tags = np.zeros_like(job.items.truth)
    for row, prediction in zip(tags, predictions, strict=True):
        row[[ids.index(label_id(x["label"])) for x in prediction["tags"]]] = True
    return tags


def _write_csv(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
