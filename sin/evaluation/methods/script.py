"""What a user would write in minutes with scikit-learn. Its settings are the library's defaults."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sin.evaluation.pool import Rows
from sin.evaluation.protocols import Task
from sin.evaluation.scores import Scores
from sin.labels import Evidence

_CUT = 0.5  # the probability from which the script tags


class Script:
    """For each label, a balanced logistic regression of its positives against an unlabelled pool.

    Its negatives and passed-over items join that pool.
    """

    def __init__(self, vectors: NDArray, pool: Rows) -> None:
        self._vectors, self._pool = vectors, pool

    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        with threadpool_limits(1, "blas"):  # on work this small, threads only wait for each other
            scores = [np.stack([self._scores(x, t.queries) for x in t.lessons], 1) for t in tasks]
        return [Scores(values, values >= _CUT) for values in scores]

    def _scores(self, lesson: Evidence[int], queries: Rows) -> NDArray[np.floating]:
        vectors = self._vectors[[*lesson.examples, *self._pool]]
        truth = np.arange(len(vectors)) < len(lesson.positives)
        fitted = LogisticRegression(class_weight="balanced").fit(vectors, truth)
        return fitted.predict_proba(self._vectors[queries])[:, 1]


def full_supervision(
    pool_vectors: NDArray, pool_truth: NDArray[np.bool_], item_vectors: NDArray
) -> NDArray[np.floating]:
    """(items, labels) probabilities, by logistic regression on the (pool, labels) truth."""

    def scores(truth: NDArray[np.bool_]) -> NDArray[np.floating]:
        if truth.all() or not truth.any():
            return np.full(len(item_vectors), truth.mean())
        fitted = LogisticRegression(C=10, max_iter=1000).fit(pool_vectors, truth)
        return fitted.predict_proba(item_vectors)[:, 1]

    with threadpool_limits(1, "blas"):
        return np.stack([scores(truth) for truth in pool_truth.T], axis=1)
