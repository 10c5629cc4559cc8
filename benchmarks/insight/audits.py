"""Audits that the true labels answer, checked on items that come later."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from benchmarks.suite.sets import Draw
from benchmarks.tables import Row
from sin.content import Content
from sin.insight import audit
from sin.insight.audit import WIDEST_RECALL, Curve
from sin.labels import Evidence
from sin.metrics import Counts
from sin.model import Model

_TARGET = 0.9
_ROUNDS, _ROUNDS_WITH_TARGET = (15, 15), (25, 25)  # answers
_FEWEST_LATER = 10  # tags, for a precision on later items to mean something


@dataclass
class Trial:
    """One label after its audit. `scores` and `truth` are of the later items."""

    targeted: bool
    curve: Curve
    threshold: float  # the model's own
    scores: NDArray
    truth: NDArray[np.bool_]


def simulate(model: Model, draw: Draw, lessons: Sequence[Evidence[int]], seed: int) -> list[Trial]:
    """Audit each label twice, with and without a target precision, and score the later items."""
    contents, rng = draw.data.contents, np.random.default_rng(seed)
    pool, later = ([contents[row] for row in rows] for rows in (draw.pool, draw.scored))
    audited = [(x, rounds) for x in lessons for rounds in (_ROUNDS, _ROUNDS_WITH_TARGET)]
    columns = [list(draw.data.labels).index(lesson.name) for lesson, _ in audited]
    taught = [Evidence[Content](x.name, [contents[row] for row in x.positives]) for x, _ in audited]
    answers: list[list[audit.AuditAnswer]] = [[] for _ in audited]

    # Each label is audited twice, so it gets a table of its own, or it would be its own rival.
    def judged(evidence: Evidence[Content], items: Sequence[Content]) -> tuple[NDArray, float]:
        table = model.table(model.adapt([evidence]))
        return model.decisions(items, table).scores[:, 0], table.threshold(0) or 0.0

    def curve_of(row: int, scores: NDArray, threshold: float) -> Curve:
        def judge(evidence: Evidence[Content], items: Sequence[Content]) -> NDArray:
            return judged(evidence, items)[0].astype(float)

        return audit.measure(judge, taught[row], answers[row], pool, scores, [threshold])

    for turn in range(len(_ROUNDS)):
        for row, (scores, threshold) in enumerate([judged(x, pool) for x in taught]):
            rounds, known = audited[row][1], set(taught[row].examples)
            if turn and rounds is _ROUNDS_WITH_TARGET:
                threshold = curve_of(row, scores, threshold).choose(_TARGET).threshold
            fresh = np.array([x for x, item in enumerate(pool) if item not in known])
            asked = fresh[
                audit.draw(scores[fresh], scores[fresh] >= threshold, rng)[: rounds[turn]]
            ]
            said = [
                audit.AuditAnswer(pool[x], draw.data.truth[draw.pool[x], columns[row]])
                for x in asked
            ]
            yes, no = ([x.item for x in said if x.yes == kind] for kind in (True, False))
            held, answers[row] = taught[row], answers[row] + said
            taught[row] = Evidence(held.name, [*held.positives, *yes], [*held.negatives, *no])
    return [
        Trial(
            audited[row][1] is _ROUNDS_WITH_TARGET,
            curve_of(row, scores[: len(pool)], threshold),
            threshold,
            scores[len(pool) :],
            draw.data.truth[draw.scored, columns[row]],
        )
        for row, (scores, threshold) in enumerate(judged(x, [*pool, *later]) for x in taught)
    ]


def summaries(trials: Sequence[Trial]) -> tuple[list[Row], list[Row]]:
    """Tabulate how often the intervals held, and how well the targets were met."""
    targeted = [x for x in trials if x.targeted]
    return list(_intervals([x for x in trials if not x.targeted])), list(_targets(targeted))


def _intervals(trials: Sequence[Trial]) -> Iterator[Row]:
    found: dict[str, list[tuple[float, ...]]] = {}
    for x in trials:
        counts = Counts.of(x.scores >= x.threshold, x.truth)
        if counts.tagged and x.curve.tags_any(x.threshold):
            precision = (*x.curve.precision(x.threshold), counts.precision)
            found.setdefault("precision", []).append(precision)
            if counts.tagged >= _FEWEST_LATER:
                found.setdefault(f"with {_FEWEST_LATER} later tags or more", []).append(precision)
            if (recall := x.curve.recall(x.threshold)).high - recall.low <= WIDEST_RECALL:
                found.setdefault("recall", []).append((*recall, counts.recall))
    for name, rows in found.items():
        value, low, high, true = np.array(rows).T
        held = ((low <= true) & (true <= high)).mean()
        figures = {"held": held, "width": (high - low).mean(), "bias": (value - true).mean()}
        yield name, {"labels": len(rows), **figures}


def _targets(trials: Sequence[Trial]) -> Iterator[Row]:
    found: dict[str, list[tuple[float, ...]]] = {}
    for x in trials:
        choice = x.curve.choose(_TARGET)
        tagged = x.scores >= choice.threshold
        precisions, recalls, _ = precision_recall_curve(x.truth, x.scores)
        counts = Counts.of(tagged, x.truth)
        found.setdefault(choice.standing, []).append(
            (counts.hits, counts.tagged, counts.recall, recalls[precisions >= _TARGET].max())
        )
    for name, rows in sorted(found.items()):
        hits, tags, recall, best = np.array(rows).T
        precision = (hits[tags > 0] / tags[tags > 0]).mean()
        figures = {
            "precision": precision,
            "pooled": hits.sum() / tags.sum(),
            "recall": recall.mean(),
        }
        yield name, {"labels": len(rows), **figures, "best recall at 0.9": best.mean()}
