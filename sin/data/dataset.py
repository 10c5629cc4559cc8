"""Labelled items in memory, and holding some of their labels out of training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from sin.content import Content
from sin.labels import label_id

_FEWEST_FOR_THIRDS = 36  # fewer would leave too few past labels to train on


@dataclass(frozen=True)
class Dataset:
    """Items with their true labels.

    `truth` is (items, labels). `width` is the number of features, or None for text.
    """

    contents: Sequence[Content]
    labels: Sequence[str]
    truth: NDArray[np.bool_]
    width: int | None = None

    @classmethod
    def from_rows(
        cls, rows: Iterable[tuple[Content, Iterable[str]]], width: int | None = None
    ) -> Self:
        """Build a data set from pairs of content and label names.

        Labels are sorted, and spellings of one label are joined under the first.
        """
        contents, cells = [], []
        names: dict[str, str] = {}
        for row, (content, labels) in enumerate(rows):
            contents.append(content)
            for name in labels:
                names.setdefault(label_id(name), name.strip())
                cells.append((row, label_id(name)))
        columns = {label: column for column, label in enumerate(sorted(names))}
        truth = np.zeros((len(contents), len(columns)), dtype=bool)
        for row, label in cells:
            truth[row, columns[label]] = True
        return cls(contents, [names[label] for label in columns], truth, width)

    @property
    def single_label(self) -> bool:
        """Whether no item has more than one label. One with none is out of scope."""
        return bool((self.truth.sum(1) <= 1).all())

    def with_labels(self, names: Sequence[str]) -> "Dataset":
        """Select these labels, in this order."""
        columns = {name: column for column, name in enumerate(self.labels)}
        truth = self.truth[:, [columns[name] for name in names]]
        return Dataset(self.contents, list(names), truth, self.width)

    def with_items(self, rows: Iterable[int]) -> "Dataset":
        """Select the items at these indices, in this order."""
        rows = list(rows)
        return Dataset([self.contents[i] for i in rows], self.labels, self.truth[rows], self.width)


class LabelSplit(BaseModel, frozen=True):
    """A benchmark's labels: trained on, kept for tuning, and new."""

    data: str
    seed: int
    past: list[str]
    validation: list[str]
    new: list[str]


def split_labels(name: str, data: Dataset, seed: int) -> LabelSplit:
    """Split the labels at random into past, validation and new ones.

    The shares are 60/20/20, or thirds for single-label data, as MGIMN's authors split theirs.
    """
    labels = data.labels
    thirds = data.single_label and len(labels) >= _FEWEST_FOR_THIRDS
    cuts = (1 / 3, 2 / 3) if thirds else (0.6, 0.8)
    order = np.random.default_rng(seed).permutation(len(labels))
    parts = np.split(order, [round(cut * len(labels)) for cut in cuts])
    past, validation, new = ([labels[i] for i in sorted(part)] for part in parts)
    return LabelSplit(data=name, seed=seed, past=past, validation=validation, new=new)
