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
from sin.evaluation.protocols import Method, Rows, Scores, Task
from sin.labels import Evidence
from sin.models.paper.extractor import Extractor

_LOGISTIC_STRENGTHS = (0.3, 3.0, 30.0)  # scikit-learn's C
_SCRIPT_THRESHOLD = 0.5
_NAME_WEIGHTS = (1.0, 2.0, 5.0)
_NEGATIVE_WEIGHT = 20.0  # beside a background item's


class VectorSpace(NamedTuple):
    """Items as unit vectors, and label names in the same space unless the items are features."""

    items: NDArray[np.float32]
    background: NDArray[np.float32]
    names: dict[str, NDArray[np.float32]] | None
    centred: bool


def vector_spaces(
    items: EncodedDataset, background: Rows, extractor: Extractor | None
) -> list[VectorSpace]:
    """List the encoder's space and, if given, an extractor's: each as it is, and centred."""
    sources = [(items.inputs, items.name_vectors if items.text else None)]
    if extractor:
        sources += [(extractor.features(items.inputs), extractor.label_vectors(items.name_vectors))]

    def unit(vectors: Tensor) -> NDArray[np.float32]:
        return normalize(vectors.cpu().numpy())

    found = []
    for vectors, labels in sources:
        names = (
            None if labels is None else dict(zip(items.label_columns, unit(labels), strict=True))
        )
        for centred in (False, True):
            every = unit(vectors - vectors[background].mean(0) * centred)
            found.append(VectorSpace(every, every[background], names, centred))
    return found


def always_yes(tasks: Sequence[Task], /) -> list[Scores]:
    """Give every item every label."""
    ones = (np.ones((len(task.queries), len(task.lessons))) for task in tasks)
    return [Scores(values, values > 0) for values in ones]


class _Baseline(ABC):
    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        with threadpool_limits(1, "blas"):  # on work this small, threads only wait for each other
            return [Scores(self._scores(task.lessons, task.queries)) for task in tasks]

    @abstractmethod
    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        """Learn the labels, and return the (queries, labels) scores."""


def _rate(lesson: Evidence[int]) -> float:
    return lesson.reviewed_positives / (lesson.reviewed + 1)


class RateOnly(_Baseline):
    """Score every item with the rate that reviews reveal for the label."""

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        return np.tile([_rate(lesson) for lesson in lessons], (len(queries), 1))


class NameCentroid(_Baseline):
    """Score by the cosine to a weighted sum of the label's name and its shots."""

    def __init__(self, space: VectorSpace, name_weight: float, shot_weight: float = 1) -> None:
        self._items, self._names = space.items, space.names or {}
        self._name_weight, self._shot_weight = name_weight, shot_weight

    @classmethod
    def forms(cls, spaces: Sequence[VectorSpace]) -> list[Method]:
        return [cls(space, weight) for space in spaces if space.names for weight in _NAME_WEIGHTS]

    @classmethod
    def name_only_forms(cls, spaces: Sequence[VectorSpace]) -> list[Method]:
        return [cls(space, name_weight=1, shot_weight=0) for space in spaces if space.names]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        shots = np.stack([self._items[list(x.positives)].sum(0) for x in lessons])
        names = np.stack([self._names[x.name] for x in lessons])
        sums = self._shot_weight * shots + self._name_weight * names
        return self._items[queries] @ normalize(sums).T


class Centroid(_Baseline):
    """Score by the cosine to the mean of the shots."""

    def __init__(self, items: NDArray[np.float32]) -> None:
        self._items = items

    @classmethod
    def forms(cls, spaces: Sequence[VectorSpace]) -> list[Method]:
        return [cls(space.items) for space in spaces]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        means = [self._items[list(lesson.positives)].mean(0) for lesson in lessons]
        return self._items[queries] @ normalize(means).T


class Multinomial(_Baseline):
    """For single-label data: logistic regression of the task's labels against each other."""

    def __init__(self, space: VectorSpace, strength: float) -> None:
        self._items, self._strength = space.items, strength

    @classmethod
    def forms(cls, spaces: Sequence[VectorSpace]) -> list[Method]:
        return [cls(space, c) for space in spaces if space.centred for c in _LOGISTIC_STRENGTHS]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        if len(lessons) == 1:
            return np.ones((len(queries), 1))
        rows = [row for lesson in lessons for row in lesson.positives]
        answers = np.repeat(np.arange(len(lessons)), [len(x.positives) for x in lessons])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # for one shot each
            fitted = LogisticRegression(C=self._strength).fit(self._items[rows], answers)
        return fitted.predict_proba(self._items[queries])


class Logistic(_Baseline):
    """Logistic regression of the shots against the background and any negatives.

    All those together weigh as much as the shots. Where reviews reveal a rate, it is the prior.
    """

    def __init__(self, space: VectorSpace, strength: float) -> None:
        self._space = space
        self._strength = strength

    @classmethod
    def forms(cls, spaces: Sequence[VectorSpace]) -> list[Method]:
        return [cls(space, c) for space in spaces if space.centred for c in _LOGISTIC_STRENGTHS]

    def _scores(self, lessons: list[Evidence[int]], queries: Rows) -> NDArray[np.floating]:
        weights, bias = map(np.array, zip(*map(self._fit, lessons), strict=True))
        return expit(self._space.items[queries] @ weights.T + bias)

    def _fit(self, lesson: Evidence[int]) -> tuple[NDArray[np.float32], float]:
        items, background = self._space.items, self._space.background
        shots, others = len(lesson.positives), len(background) + len(lesson.passed_over)
        noes = np.r_[np.full(len(lesson.negatives), _NEGATIVE_WEIGHT), np.ones(others)]
        rows = [*lesson.positives, *lesson.negatives, *lesson.passed_over]
        weights = np.r_[np.ones(shots), noes * shots / noes.sum()]
        fitted = LogisticRegression(C=self._strength, max_iter=1000).fit(
            np.vstack([items[rows], background]), np.arange(len(weights)) < shots, weights
        )
        prior = np.log(_rate(lesson) / (1 - _rate(lesson))) if lesson.reviewed else 0.0
        return fitted.coef_[0], fitted.intercept_[0] + prior


class Script:
    """What a user would write in minutes, with scikit-learn's default settings.

    For each label it fits a balanced logistic regression of the positives against an unlabelled
    pool. Negatives and passed-over items join that pool.
    """

    def __init__(self, vectors: NDArray, pool: Rows) -> None:
        self._vectors, self._pool = vectors, pool

    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        with threadpool_limits(1, "blas"):  # on work this small, threads only wait for each other
            scores = [np.stack([self._scores(x, t.queries) for x in t.lessons], 1) for t in tasks]
        return [Scores(values, values >= _SCRIPT_THRESHOLD) for values in scores]

    def _scores(self, lesson: Evidence[int], queries: Rows) -> NDArray[np.floating]:
        vectors = self._vectors[[*lesson.examples, *self._pool]]
        truth = np.arange(len(vectors)) < len(lesson.positives)
        fitted = LogisticRegression(class_weight="balanced").fit(vectors, truth)
        return fitted.predict_proba(self._vectors[queries])[:, 1]


def full_supervision(
    pool_vectors: NDArray, pool_truth: NDArray[np.bool_], item_vectors: NDArray
) -> NDArray[np.floating]:
    """Fit logistic regression to the (pool, labels) truth, and score (items, labels)."""

    def scores(truth: NDArray[np.bool_]) -> NDArray[np.floating]:
        if truth.all() or not truth.any():
            return np.full(len(item_vectors), truth.mean())
        fitted = LogisticRegression(C=10, max_iter=1000).fit(pool_vectors, truth)
        return fitted.predict_proba(item_vectors)[:, 1]

    with threadpool_limits(1, "blas"):
        return np.stack([scores(truth) for truth in pool_truth.T], axis=1)
