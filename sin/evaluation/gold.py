"""Precision, recall and F1 of given tags against true labels, with the worst mistakes."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import binomtest

from sin.content import Content

_MISTAKES = 10  # of each kind, for each label
_SHOWN_CHARS = 300


class Mistake(BaseModel):
    row: int  # among the file's items, from 1
    item: str
    score: float
    labels: str  # its true ones


class Figures(BaseModel):
    """An interval is Wilson's, at 90%. A figure that nothing was counted for is 0, and has none."""

    precision: float
    recall: float
    f1: float
    tagged: int
    positives: int
    precision_interval: tuple[float, float] | None
    recall_interval: tuple[float, float] | None

    def shown(self) -> list[str]:
        """The precision and the recall, as text."""
        pairs = (self.precision, self.precision_interval), (self.recall, self.recall_interval)
        return [f"{x:.2f} ({ends[0]:.2f} to {ends[1]:.2f})" if ends else "-" for x, ends in pairs]


class LabelFigures(Figures):
    label: str
    served: bool  # whether it has a head. If not, it tags nothing
    false_tags: list[Mistake]
    missed: list[Mistake]


class GoldScores(BaseModel):
    """`overall` is micro-averaged over the labels that are served."""

    items: int
    examples_among_them: int
    overall: Figures
    labels: list[LabelFigures]


def score(
    served: Mapping[str, bool],
    contents: Sequence[Content],
    truth: NDArray[np.bool_],
    scores: NDArray,
    tags: NDArray[np.bool_],
    overlap: int = 0,
) -> GoldScores:
    """The arrays are (items, labels), with the labels in the order of `served`."""
    names, labels = np.array(list(served)), []

    def mistakes(wrong: NDArray, column: int, sign: int) -> list[Mistake]:
        rows = np.flatnonzero(wrong)
        return [
            Mistake(
                row=row + 1,
                item=text[:_SHOWN_CHARS] if isinstance(text := contents[row], str) else "features",
                score=round(float(scores[row, column]), 6),
                labels=", ".join(names[truth[row]]),
            )
            for row in rows[np.argsort(sign * scores[rows, column], kind="stable")][:_MISTAKES]
        ]

    for column, (name, has_head) in enumerate(served.items()):
        true, given = truth[:, column], tags[:, column]
        wrong = mistakes(given & ~true, column, -1), mistakes(true & ~given, column, 1)
        own = {"label": name, "served": has_head, "false_tags": wrong[0], "missed": wrong[1]}
        labels.append(LabelFigures.model_validate(dict(_figures(true, given)) | own))
    live = np.array(list(served.values()), bool)
    overall = _figures(truth[:, live], tags[:, live])
    return GoldScores(
        items=len(contents), examples_among_them=overlap, overall=overall, labels=labels
    )


def _figures(truth: NDArray[np.bool_], tags: NDArray[np.bool_]) -> Figures:
    hits, tagged, positives = (int(x.sum()) for x in (truth & tags, tags, truth))
    return Figures(
        precision=hits / max(tagged, 1),
        recall=hits / max(positives, 1),
        f1=2 * hits / max(tagged + positives, 1),
        tagged=tagged,
        positives=positives,
        precision_interval=_interval(hits, tagged),
        recall_interval=_interval(hits, positives),
    )


def _interval(hits: int, count: int) -> tuple[float, float] | None:
    if not count:
        return None
    low, high = binomtest(hits, count).proportion_ci(0.9, "wilson")
    return round(low, 3), round(high, 3)
