"""One method's best and worst labels, with the mistakes that it was surest of."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sin.evaluation.pool import Pool, Rows
from sin.evaluation.results import AnswerCurve
from sin.metrics import Quality, average_precisions, quality

_LABELS = 8
_MISTAKES = 3
_CHARACTERS = 160
_OWN_LABELS = 8


class Mistake(NamedTuple):
    score: float
    item: str
    labels: str  # the item's true ones


@dataclass(frozen=True)
class LabelResult:
    label: str
    seed: int
    positives: int
    average_precision: float
    quality: Quality
    false_tags: list[Mistake]
    missed: list[Mistake]


def extremes(
    answers: dict[int, AnswerCurve], method: str
) -> tuple[list[LabelResult], list[LabelResult]]:
    """The best and the worst by average precision, over all seeds. No label is in both."""
    found = []
    for seed, (exam, scores) in answers.items():
        columns = defaultdict(list)
        for task, result, truth in zip(exam.tasks, scores[method], exam.truths, strict=True):
            for index, label in enumerate(task.labels):
                parts = result.values, result.decisions, truth
                columns[label].append((task.queries, *(part[:, index] for part in parts)))
        for label, pieces in columns.items():
            joined = map(np.concatenate, zip(*pieces, strict=True))
            found.append(_result(exam.pool, label, seed, *joined))
    found.sort(key=lambda result: -result.average_precision)
    count = min(_LABELS, (len(found) + 1) // 2)
    return found[:count], found[count:][::-1][:_LABELS]


def _result(
    pool: Pool,
    label: str,
    seed: int,
    rows: Rows,
    scores: NDArray[np.floating],
    emitted: NDArray[np.bool_],
    truth: NDArray[np.bool_],
) -> LabelResult:
    def mistakes(wrong: NDArray[np.bool_], sign: int) -> list[Mistake]:
        by_row = dict(zip(rows[wrong].tolist(), scores[wrong].tolist(), strict=True))
        surest = sorted(by_row, key=lambda row: sign * by_row[row])[:_MISTAKES]
        return [Mistake(by_row[row], *_describe(pool, row)) for row in surest]

    return LabelResult(
        label,
        seed,
        int(truth.sum()),
        average_precisions(scores[:, None], truth[:, None])[0],
        quality(emitted[:, None], truth[:, None]),
        mistakes(emitted & ~truth, -1),
        mistakes(truth & ~emitted, 1),
    )


def _describe(pool: Pool, row: int) -> tuple[str, str]:
    content, data = pool.data.contents[row], pool.data
    labels = list(compress(data.labels, data.truth[row]))
    shown = ", ".join(labels[:_OWN_LABELS]) + (", …" if len(labels) > _OWN_LABELS else "")
    if not isinstance(content, str):
        return "a feature vector", shown
    return content[:_CHARACTERS] + ("…" if len(content) > _CHARACTERS else ""), shown
