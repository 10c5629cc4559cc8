"""The figures of one draw: of a model, and of what it is compared with."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from benchmarks.suite.sets import Draw
from sin.evaluation.answers import answered
from sin.evaluation.methods import plain
from sin.evaluation.methods.any_model import AnyModel
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.methods.script import Script, full_supervision
from sin.evaluation.protocols import Task
from sin.evaluation.scores import Method, Scores
from sin.insight.review import review_order
from sin.labels import Evidence
from sin.metrics import best_threshold
from sin.model import Model
from sin.progress import untracked

ANSWERED_LABELS = 20


class Figures(NamedTuple):
    """The last three are micro-averaged."""

    map: float
    f1: float
    precision: float
    recall: float

    @classmethod
    def of(cls, truth: NDArray, scores: Scores) -> "Figures":
        """A method with no threshold of its own gets the one that is best on these very items."""
        values, tags = scores
        if tags is None:
            tags = values >= best_threshold(values.ravel(), truth.ravel())
        hits, emitted, true = (int(x.sum()) for x in (tags & truth, tags, truth))
        rates = 2 * hits / (emitted + true), hits / max(emitted, 1), hits / true
        return cls(float(average_precision_score(truth, values)), *rates)


def of_model(model: Model, draw: Draw, briefly: bool = False) -> dict[str, Figures]:
    """`model` is not calibrated. It should remember its encodings.

    `briefly` leaves out the other names and the whole pool.
    """
    contents, shots, few = draw.data.contents, draw.lessons, draw.lessons[:ANSWERED_LABELS]
    calibrated = draw.calibrated(model)
    method, truth = AnyModel(calibrated, contents), draw.data.truth[draw.pool, : len(few)]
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
    }
    further = {
        "renamed with a suffix": renamed(suffixed),
        "renamed to a code": renamed(coded),
        "born with a suffix": suffixed,
        "born with a code": coded,
        "whole pool": [
            Evidence[int](x.name, draw.pool[uses].tolist(), draw.pool[~uses].tolist())
            for x, uses in zip(few, truth.T, strict=True)
        ],
    }
    lessons |= {} if briefly else further
    figures = {name: figures_of(method, each, draw) for name, each in lessons.items()}
    return figures | {"uncalibrated": figures_of(AnyModel(model, contents), shots, draw)}


def of_baselines(model: Model, draw: Draw) -> dict[str, Figures]:
    """On the vectors of the model's encoder. Name plus centroid takes its best form."""
    items = EncodedDataset.encode(draw.data, model.encoder, model.text_encoder, untracked)
    vectors, truth = items.inputs.cpu().numpy(), draw.data.truth[:, :ANSWERED_LABELS]
    full = full_supervision(vectors[draw.pool], truth[draw.pool], vectors[draw.scored])
    forms = plain.NameCentroid.forms(plain.views(items, draw.pool, None))
    return {
        "script": figures_of(Script(vectors, draw.pool), draw.lessons, draw),
        "name plus centroid": max(figures_of(form, draw.lessons, draw) for form in forms),
        "full supervision": Figures.of(truth[draw.scored], Scores(full)),
    }


def figures_of(method: Method, lessons: Sequence[Evidence[int]], draw: Draw) -> Figures:
    """The lessons are of the draw's first labels."""
    (scores,) = method([Task(list(lessons), draw.scored)])
    return Figures.of(draw.data.truth[draw.scored, : len(lessons)], scores)
