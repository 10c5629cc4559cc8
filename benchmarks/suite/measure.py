"""The figures of one draw: of a model, and of what it is compared with."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from numpy.typing import NDArray

from benchmarks.suite.sets import Draw
from sin.evaluation.methods import baselines
from sin.evaluation.methods.baselines import Script, full_supervision
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.methods.models import ModelMethod
from sin.evaluation.protocols import Method, Scores, Task
from sin.evaluation.studies import answered
from sin.insight.review import review_order
from sin.labels import Evidence
from sin.metrics import Counts, best_threshold, mean_average_precision
from sin.model import Model
from sin.progress import untracked

ANSWERED_LABELS = 20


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


def of_model(model: Model, draw: Draw) -> dict[str, Figures]:
    """Measure a model under each kind of evidence.

    It must be uncalibrated, and should have an encoding cache.
    """
    contents, shots, few = draw.data.contents, draw.lessons, draw.lessons[:ANSWERED_LABELS]
    calibrated = draw.calibrated(model)
    method, truth = ModelMethod(calibrated, contents), draw.data.truth[draw.pool, : len(few)]
    suffixed = [replace(x, name=f"{x.name} questions") for x in shots]
    coded = [replace(x, name=f"L{number}") for number, x in enumerate(shots)]

    def renamed(lessons: list[Evidence[int]]) -> list[Evidence[int]]:
        return [replace(x, former_names=[old.name]) for x, old in zip(lessons, shots, strict=True)]

    lessons = {
        "five shots": shots,
        "before answers": few,
        "twenty answers": answered(
            method, few, draw.pool, truth, partial(review_order, calibrated)
        ),
        "renamed with a suffix": renamed(suffixed),
        "renamed to a code": renamed(coded),
        "born with a suffix": suffixed,
        "born with a code": coded,
        "whole pool": [
            Evidence[int](x.name, draw.pool[uses].tolist(), draw.pool[~uses].tolist())
            for x, uses in zip(few, truth.T, strict=True)
        ],
    }
    figures = {name: figures_of(method, each, draw) for name, each in lessons.items()}
    return figures | {"uncalibrated": figures_of(ModelMethod(model, contents), shots, draw)}


def of_baselines(model: Model, draw: Draw) -> dict[str, Figures]:
    """Measure the baselines on the model's encoder. Name plus centroid takes its best form."""
    items = EncodedDataset.encode(draw.data, model.encoder, model.text_encoder, untracked)
    vectors, truth = items.inputs.cpu().numpy(), draw.data.truth[:, :ANSWERED_LABELS]
    full = full_supervision(vectors[draw.pool], truth[draw.pool], vectors[draw.scored])
    forms = baselines.NameCentroid.forms(baselines.vector_spaces(items, draw.pool, None))
    return {
        "script": figures_of(Script(vectors, draw.pool), draw.lessons, draw),
        "name plus centroid": max(figures_of(form, draw.lessons, draw) for form in forms),
        "full supervision": Figures.of(truth[draw.scored], Scores(full)),
    }


def figures_of(method: Method, lessons: Sequence[Evidence[int]], draw: Draw) -> Figures:
    """Teach a method the draw's first labels, and measure it on the scored items."""
    (scores,) = method([Task(list(lessons), draw.scored)])
    return Figures.of(draw.data.truth[draw.scored, : len(lessons)], scores)
