"""What a user would write in minutes with scikit-learn. Its settings are the library's defaults."""

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

CUT = 0.5  # the probability from which the script tags


def script_scores(
    positives: NDArray, pool: NDArray, items: NDArray, negatives: NDArray | None = None
) -> NDArray[np.floating]:
    """(items,) probabilities of one label. Every argument is (rows, width).

    A balanced logistic regression of the positives against the unlabelled pool and the negatives.
    """
    vectors = np.vstack([positives, pool] if negatives is None else [positives, pool, negatives])
    fitted = LogisticRegression(class_weight="balanced").fit(
        vectors, np.arange(len(vectors)) < len(positives)
    )
    return fitted.predict_proba(items)[:, 1]


def full_supervision(
    pool_vectors: NDArray, pool_truth: NDArray[np.bool_], item_vectors: NDArray
) -> NDArray[np.floating]:
    """(items, labels) probabilities, by logistic regression on the (pool, labels) truth."""

    def scores(truth: NDArray[np.bool_]) -> NDArray[np.floating]:
        if truth.all() or not truth.any():
            return np.full(len(item_vectors), truth.mean())
        fitted = LogisticRegression(C=10, max_iter=1000).fit(pool_vectors, truth)
        return fitted.predict_proba(item_vectors)[:, 1]

    with threadpool_limits(1, "blas"):  # on work this small, threads only wait for each other
        return np.stack([scores(truth) for truth in pool_truth.T], axis=1)
