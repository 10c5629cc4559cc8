"""A model's figures on one draw: with shots, with answers, and with and without calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks.suite.sets import Draw
from sin.calibration import calibrate
from sin.evaluation.methods.models import ModelMethod
from sin.evaluation.protocols import Method, Rows, Scores, Task
from sin.evaluation.studies import answered
from sin.insight.review import review_order
from sin.labels import Evidence
from sin.metrics import Counts, best_threshold, mean_average_precision
from sin.model import Model

Measured: TypeAlias = dict[str, float]  # by the figure's name

ANSWERED_LABELS = 20
SHARES = (0.05, 0.25, 0.5, 0.9)
_LABELS_OF_A_HUNDRED = 6
_GROUP = 3
_SHORTEST_STREAM, _LONGEST_STREAM = 60, 1000
_BURST, _BEFORE_BURST = 2100, 900


class Figures(NamedTuple):
    """The mAP, and the micro-averaged F1, precision and recall."""

    map: float
    f1: float
    precision: float
    recall: float

    @classmethod
    def of(cls, truth: NDArray, scores: Scores) -> "Figures":
        """Measure scores. A method with no threshold gets the one that is best on these items."""
        values, tags = scores
        if tags is None:
            tags = values >= best_threshold(values.ravel(), truth.ravel())
        counts = Counts.of(tags, truth)
        return cls(
            mean_average_precision(values, truth), counts.f1, counts.precision, counts.recall
        )


def of_shots(model: Model, draw: Draw) -> Measured:
    """Measure five shots a label, twenty answers, and the whole pool."""
    contents, shots, few = draw.data.contents, draw.lessons, draw.lessons[:ANSWERED_LABELS]
    calibrated = draw.calibrated(model)
    method, truth = ModelMethod(calibrated, contents), draw.data.truth[draw.pool, : len(few)]
    order = partial(review_order, calibrated)
    lessons = {
        "five shots": shots,
        "before answers": few,
        "twenty answers": answered(method, few, draw.pool, truth, order),
        "whole pool": [
            Evidence[int](x.name, draw.pool[uses].tolist(), draw.pool[~uses].tolist())
            for x, uses in zip(few, truth.T, strict=True)
        ],
    }
    return flattened({name: figures_of(method, each, draw) for name, each in lessons.items()})


def of_wrong_answers(model: Model, draw: Draw, seed: int) -> Measured:
    """Measure a hundred answers a label, with none and with one in ten wrong."""
    calibrated, few = draw.calibrated(model), draw.lessons[:_LABELS_OF_A_HUNDRED]
    method, order = ModelMethod(calibrated, draw.data.contents), partial(review_order, calibrated)
    truth = draw.data.truth[draw.pool, : len(few)]
    wrong = np.random.default_rng(seed).random(truth.shape) < 0.1
    lessons = {"no answers": few} | {
        name: answered(method, few, draw.pool, said, order, answers=100, at_a_time=10)
        for name, said in (("none wrong", truth), ("a tenth wrong", truth ^ wrong))
    }
    return {name: figures_of(method, each, draw).f1 for name, each in lessons.items()}


def of_calibration(model: Model, draw: Draw) -> Measured:
    """Measure the F1 before and after calibrating, on lopsided streams and after a burst."""
    contents, measured = draw.data.contents, {}

    def compare(name: str, lessons: list[Evidence[int]], scored: Draw, sample: list) -> None:
        for state, each in (("uncalibrated", model), ("calibrated", calibrate(model, sample))):
            method = ModelMethod(each, contents)
            measured[f"{name}: {state}"] = figures_of(method, lessons, scored).f1

    commonest = [draw.lessons[x] for x in np.argsort(-draw.data.truth.sum(0), kind="stable")]
    group = [replace(x, group="group") for x in commonest[:_GROUP]]
    for kind, lessons in (("label", commonest[:1]), ("group", group)):
        data = draw.data.with_labels([x.name for x in lessons])
        others = np.setdiff1d(range(len(contents)), [row for x in lessons for row in x.positives])
        for share in SHARES:
            stream = _with_share(others, data.truth[others].sum(1) > 0, share)
            if len(stream) >= _SHORTEST_STREAM:
                scored = Draw(data, stream, stream, lessons)
                compare(f"{kind} at {share:.0%}", lessons, scored, [contents[x] for x in stream])
    burst = [f"Order {10_000 + 7 * number} has shipped" for number in range(_BURST)]
    before = [contents[row] for row in draw.pool[:_BEFORE_BURST]]
    compare("burst", draw.lessons[:ANSWERED_LABELS], draw, before + burst)
    return measured


def _with_share(rows: Rows, marked: NDArray[np.bool_], share: float) -> Rows:
    """Take as many of the rows as can be, so that this share of them is marked."""
    size = min(_LONGEST_STREAM, marked.sum() / share, (~marked).sum() / (1 - share))
    yes, no = rows[marked][: round(size * share)], rows[~marked][: round(size * (1 - share))]
    return np.union1d(yes, no)


def figures_of(method: Method, lessons: Sequence[Evidence[int]], draw: Draw) -> Figures:
    """Teach a method the draw's first labels, and measure it on the scored items."""
    (scores,) = method([Task(list(lessons), draw.scored)])
    return Figures.of(draw.data.truth[draw.scored, : len(lessons)], scores)


def flattened(figures: Mapping[str, Figures]) -> Measured:
    """Name each figure by its row and its field, as in "five shots: f1"."""
    return {f"{row}: {k}": x for row, each in figures.items() for k, x in each._asdict().items()}
