"""Groups for a model that scores each label alone: of a group's tags, an item keeps the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sin.content import Content
from sin.heads import Decisions, Reasons, Table


@dataclass
class BestTags:
    """A table that keeps only the best of each group's tags from the table `every`."""

    labels: list[str]
    every: Table
    groups: Sequence[list[int]]  # the columns of each

    def decide(self, contents: Sequence[Content]) -> Decisions:
        scores, emitted, cut = self.every.decide(contents)
        for columns in self.groups:
            emitted[:, columns] = best_tag(scores[:, columns], emitted[:, columns])
        return Decisions(scores, emitted, cut)

    def threshold(self, column: int) -> float | None:
        return self.every.threshold(column)

    def explain(self, content: Content, column: int) -> Reasons:
        return self.every.explain(content, column)


def best_tag(scores: NDArray[np.floating], emitted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Keep each item's tag with the highest score, the first if tied. All are (items, labels)."""
    best = emitted & (scores == (scores * emitted).max(1, keepdims=True, initial=0))
    return best & (best.cumsum(1) == 1)
