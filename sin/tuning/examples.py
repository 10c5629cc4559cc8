"""The evidence of all labels as one table, and the rows that are held out of a tuning."""

from collections.abc import Collection, Sequence
from itertools import filterfalse
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sin.content import Content
from sin.labels import Evidence, content_key

MOST_ROWS = 16_384
_HELD_OUT, _MOST_HELD_OUT = 0.15, 1000  # a share of each label's examples, and rows in all
_ENOUGH_HELD_OUT, _MOST_FOLDS = 150, 3
_FEWEST_TO_SPLIT = 3  # positives
_KEPT_FIRST = 8  # positives of each label, where there are too many rows


class Examples(NamedTuple):
    """Distinct contents, in the order of their keys, with what is known of each label."""

    keys: list[bytes]
    contents: list[Content]
    yes: NDArray[np.bool_]  # (rows, labels)
    no: NDArray[np.bool_]  # the same. Where neither holds, nobody has said

    @classmethod
    def of(cls, evidence: Sequence[Evidence[Content]], most: int = MOST_ROWS) -> Self:
        """Join the labels' examples. Beyond `most` rows, a sample stays that has every label."""
        by_key: dict[bytes, Content] = {}
        said = []
        for each in evidence:
            keys = list(map(content_key, each.examples))
            by_key.update(zip(keys, each.examples, strict=True))
            said.append((sorted(keys[: len(each.positives)]), keys[len(each.positives) :]))
        first = {key for yes, _ in said for key in yes[:_KEPT_FIRST]}
        keys = sorted(sorted(by_key, key=lambda key: (key not in first, key))[:most])
        rows = {key: row for row, key in enumerate(keys)}
        table = np.zeros((2, len(keys), len(said)), bool)
        for column, sides in enumerate(said):
            for cells, side in zip(table, sides, strict=True):
                cells[[rows[key] for key in side if key in rows], column] = True
        return cls(keys, [by_key[key] for key in keys], table[0], table[1] & ~table[0])

    def folds(self, preferred: Collection[bytes]) -> list[list[int]]:
        """Choose the rows to judge a tuning by: a share of each label's, `preferred` keys first.

        If those are too few to judge by, there are several such folds, of different rows.
        """
        kinds = np.c_[self.yes, ~self.yes.any(1)]  # rows without a label are one more kind
        counts = kinds.sum(0)
        rows = sorted(range(len(self.keys)), key=lambda row: self.keys[row] not in preferred)
        folds: list[list[int]] = []
        while len(folds) < _MOST_FOLDS and sum(map(len, folds)) < _ENOUGH_HELD_OUT:
            quotas = (_HELD_OUT * counts).round().clip(1) * (counts >= _FEWEST_TO_SPLIT)
            fold: list[int] = []
            for row in rows:
                if len(fold) < _MOST_HELD_OUT and (quotas[kinds[row]] > 0).all():
                    quotas -= kinds[row]
                    fold.append(row)
            rows = [*filterfalse(set(fold).__contains__, rows)]
            folds.append(fold)
        return [fold for fold in folds if fold]


def restricted(
    labels: Sequence[Evidence[Content]], keys: Collection[bytes]
) -> list[Evidence[Content]]:
    """Keep, of each label, the examples that have these keys."""
    return [x.mapped(lambda some: [y for y in some if content_key(y) in keys]) for x in labels]
