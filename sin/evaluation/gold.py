"""Precision, recall and F1 of given tags against true labels, with the worst mistakes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import binomtest

from sin.content import Content
from sin.data.dataset import Dataset
from sin.metrics import Counts

_MISTAKES = 10  # of each kind, for each label
_SHOWN_CHARS = 300


class Mistake(BaseModel):
    """An item that was tagged wrongly, or missed."""

    row: int  # among the file's items, from 1
    item: str
    score: float
    labels: str  # its true ones


class TagAccuracy(BaseModel):
    """Precision, recall and F1, with Wilson's intervals at 90%.

    A figure for which nothing was counted is 0, and has no interval.
    """

    precision: float
    recall: float
    f1: float
    tagged: int
    positives: int
    precision_interval: tuple[float, float] | None
    recall_interval: tuple[float, float] | None

    def shown(self) -> list[str]:
        """Format the precision and the recall, each with its interval."""
        pairs = (self.precision, self.precision_interval), (self.recall, self.recall_interval)
        return [f"{x:.2f} ({ends[0]:.2f} to {ends[1]:.2f})" if ends else "-" for x, ends in pairs]


class LabelAccuracy(TagAccuracy):
    """One label's figures, and its worst mistakes."""

    label: str
    served: bool  # whether it has a head. If not, it tags nothing
    false_tags: list[Mistake]
    missed: list[Mistake]
    parent: str | None = None


class GoldScores(BaseModel):
    """Each label's figures on a labelled file, and the micro-average of the served labels."""

    items: int
    examples_among_them: int
    overall: TagAccuracy
    labels: list[LabelAccuracy]


def score(
    served: Mapping[str, bool],
    contents: Sequence[Content],
    truth: Sequence[Collection[str]],
    scores: NDArray,
    tags: NDArray[np.bool_],
    overlap: int = 0,
    listed: int = 0,
) -> GoldScores:
    """Compare the tags with the truth, label by label and overall.

    `served` says of each label whether it has a head, and `truth` gives each item's labels. The
    arrays are (items, labels with a head), in the order of `served`. `overlap` counts the items
    that are also examples. The labels share room for `listed` mistakes, and each has some.
    """
    most = max(_MISTAKES, listed // (2 * len(served) or 1))
    positives = defaultdict(list)
    for row, names in enumerate(truth):
        for name in names:
            positives[name].append(row)
    columns = {name: column for column, name in enumerate(compress(served, served.values()))}
    live_truth, every_row, labels = np.zeros_like(tags), np.arange(len(contents)), []
    shown = cache(lambda row: _shown(contents[row], sorted(truth[row], key=str.casefold)))
    for name in served:
        rows, measure = (
            np.array(positives[name], int),
            partial(_label_accuracy, name, shown, mistakes=most),
        )
        if (column := columns.get(name)) is None:  # it tags nothing, so only its own items count
            missed = np.ones(len(rows), bool)
            labels.append(measure(rows, missed, np.zeros(len(rows)), ~missed, served=False))
        else:
            live_truth[rows, column] = True
            labels.append(measure(every_row, *(x[:, column] for x in (live_truth, scores, tags))))
    overall = _figures(live_truth, tags)
    return GoldScores(
        items=len(contents), examples_among_them=overlap, overall=overall, labels=labels
    )


def score_label(
    data: Dataset,
    label: str,
    rows: NDArray[np.int64],
    scores: NDArray,
    tags: NDArray[np.bool_],
    mistakes: int = _MISTAKES,
) -> LabelAccuracy:
    """Measure one label on these rows of `data`, and find the mistakes that it was surest of."""

    def shown(row: int) -> dict[str, str]:
        return _shown(data.contents[row], list(compress(data.labels, data.truth[row])))

    truth = data.truth[rows, data.labels.index(label)]
    return _label_accuracy(label, shown, rows, truth, scores, tags, mistakes=mistakes)


def _shown(content: Content, labels: Sequence[str]) -> dict[str, str]:
    """Word an item and its true labels for a `Mistake`."""
    item = content if isinstance(content, str) else "features"
    return {"item": item[:_SHOWN_CHARS], "labels": ", ".join(labels)[:_SHOWN_CHARS]}


def _label_accuracy(
    label: str,
    shown: Callable[[int], dict[str, str]],
    rows: NDArray[np.int64],
    truth: NDArray[np.bool_],
    scores: NDArray,
    tags: NDArray[np.bool_],
    *,
    served: bool = True,
    mistakes: int = _MISTAKES,
) -> LabelAccuracy:
    def surest(wrong: NDArray[np.bool_], sign: int) -> list[Mistake]:
        by_row = dict(zip(rows[wrong].tolist(), scores[wrong].tolist(), strict=True))
        worst = sorted(by_row, key=lambda row: sign * by_row[row])[:mistakes]
        return [Mistake(row=row + 1, score=round(by_row[row], 6), **shown(row)) for row in worst]

    return LabelAccuracy(
        **dict(_figures(truth, tags)),
        label=label,
        served=served,
        false_tags=surest(tags & ~truth, -1),
        missed=surest(truth & ~tags, 1),
    )


def _figures(truth: NDArray[np.bool_], tags: NDArray[np.bool_]) -> TagAccuracy:
    counts = Counts.of(tags, truth)
    return TagAccuracy(
        precision=counts.precision,
        recall=counts.recall,
        f1=counts.f1,
        tagged=counts.tagged,
        positives=counts.positives,
        precision_interval=_interval(counts.hits, counts.tagged),
        recall_interval=_interval(counts.hits, counts.positives),
    )


@lru_cache(1000)
def _interval(hits: int, count: int) -> tuple[float, float] | None:
    if not count:
        return None
    low, high = binomtest(hits, count).proportion_ci(0.9, "wilson")
    return round(low, 3), round(high, 3)
