"""The baselines that a user could write in an afternoon.

Each comes in a few forms, of which the validation labels choose one. The forms include the
past-label extractor's output as the items' vectors, which takes more than an afternoon.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits
from torch import Tensor

from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.pool import Rows
from sin.evaluation.protocols import Task
from sin.evaluation.scores import Method, Scores
from sin.labels import Evidence
from sin.models.past_labels.extractor import Extractor

_LOGISTIC_STRENGTHS = (0.3, 3.0, 30.0)  # scikit-learn's C
_NAME_WEIGHTS = (1.0, 2.0, 5.0)
_NEGATIVE_WEIGHT = 20.0  # beside a background item's


class View(NamedTuple):
    """Unit vectors in one space. Names lie in it too, unless it is one of features."""

    items: NDArray[np.float32]
    background: NDArray[np.float32]
    names: dict[str, NDArray[np.float32]] | None
    centred: bool


def views(items: EncodedDataset, background: Rows, extractor: Extractor | None) -> list[View]:
    """The encoder's vectors and, if given, an extractor's: each as they are, and centred."""
    spaces = [(items.inputs, items.name_vectors if items.text else None)]
    if extractor:
        spaces += [(extractor.features(items.inputs), extractor.label_vectors(items.name_vectors))]

    def unit(vectors: Tensor) -> NDArray[np.float32]:
        return normalize(vectors.cpu().numpy())

    found = []
    for vectors, labels in spaces:
        names = (
            None if labels is None else dict(zip(items.label_columns, unit(labels), strict=True))
        )
        for centred in (False, True):
            every = unit(vectors - vectors[background].mean(0) * centred)
            found.append(View(every, every[background], names, centred))
    return found


def always_yes(tasks: Sequence[Task], /) -> list[Scores]:
    ones = (np.ones((len(task.queries), len(task.lessons))) for task in tasks)
    return [Scores(values, values > 0) for values in ones]


class _LabelByLabel(ABC):
    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        with threadpool_limits(1, "blas"):  # on work this small, threads only wait for each other
            return [Scores(self._scores(task.lessons, task.queries)) for task in tasks]

    @abstractmethod
    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        """(queries, labels)."""


def _rate(lesson: Evidence[int]) -> float:
    return lesson.reviewed_positives / (lesson.reviewed + 1)


class RateOnly(_LabelByLabel):
    """Ignores the item, and so always emits the labels that reviews show to be frequent."""

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        return np.tile([_rate(lesson) for lesson in lessons], (len(queries), 1))


class NameOnly(_LabelByLabel):
    """The cosine to the label's name."""

    def __init__(self, items: NDArray[np.float32], names: dict[str, NDArray[np.float32]]) -> None:
        self._items = items
        self._names = names

    @classmethod
    def forms(cls, views: Sequence[View]) -> list[Method]:
        return [cls(view.items, view.names) for view in views if view.names]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        return self._items[queries] @ np.stack([self._names[x.name] for x in lessons], axis=1)


class Centroid(_LabelByLabel):
    """The cosine to the mean of the shots."""

    def __init__(self, items: NDArray[np.float32]) -> None:
        self._items = items

    @classmethod
    def forms(cls, views: Sequence[View]) -> list[Method]:
        return [cls(view.items) for view in views]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        means = [self._items[list(lesson.positives)].mean(0) for lesson in lessons]
        return self._items[queries] @ normalize(means).T


class NameCentroid(_LabelByLabel):
    """The cosine to the shots and the name together, where the name weighs as several shots."""

    def __init__(self, view: View, weight: float) -> None:
        self._items, self._names, self._weight = view.items, view.names or {}, weight

    @classmethod
    def forms(cls, views: Sequence[View]) -> list[Method]:
        return [cls(view, weight) for view in views if view.names for weight in _NAME_WEIGHTS]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        sums = [
            self._items[list(x.positives)].sum(0) + self._weight * self._names[x.name]
            for x in lessons
        ]
        return self._items[queries] @ normalize(sums).T


class Multinomial(_LabelByLabel):
    """For single-label data: logistic regression of the task's labels against each other."""

    def __init__(self, view: View, strength: float) -> None:
        self._items, self._strength = view.items, strength

    @classmethod
    def forms(cls, views: Sequence[View]) -> list[Method]:
        return [cls(view, c) for view in views if view.centred for c in _LOGISTIC_STRENGTHS]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        if len(lessons) == 1:
            return np.ones((len(queries), 1))
        rows = [row for lesson in lessons for row in lesson.positives]
        answers = np.repeat(np.arange(len(lessons)), [len(x.positives) for x in lessons])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # for one shot each
            fitted = LogisticRegression(C=self._strength).fit(self._items[rows], answers)
        return fitted.predict_proba(self._items[queries])


class Logistic(_LabelByLabel):
    """Logistic regression of the shots against the background and any negatives.

    All those together weigh as much as the shots. Where reviews reveal a rate, it is the prior.
    """

    def __init__(self, view: View, strength: float) -> None:
        self._view = view
        self._strength = strength

    @classmethod
    def forms(cls, views: Sequence[View]) -> list[Method]:
        return [cls(view, c) for view in views if view.centred for c in _LOGISTIC_STRENGTHS]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        weights, bias = map(np.array, zip(*map(self._fit, lessons), strict=True))
        return expit(self._view.items[queries] @ weights.T + bias)

    def _fit(self, lesson: Evidence[int]) -> tuple[NDArray[np.float32], float]:
        items, background = self._view.items, self._view.background
        shots, others = len(lesson.positives), len(background) + len(lesson.passed_over)
        noes = np.r_[np.full(len(lesson.negatives), _NEGATIVE_WEIGHT), np.ones(others)]
        rows = [*lesson.positives, *lesson.negatives, *lesson.passed_over]
        weights = np.r_[np.ones(shots), noes * shots / noes.sum()]
        fitted = LogisticRegression(C=self._strength, max_iter=1000).fit(
            np.vstack([items[rows], background]), np.arange(len(weights)) < shots, weights
        )
        prior = np.log(_rate(lesson) / (1 - _rate(lesson))) if lesson.reviewed else 0.0
        return fitted.coef_[0], fitted.intercept_[0] + prior
