"""Figures of a multi-label decision. Scores, decisions and truth are (items, labels)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve


@dataclass(frozen=True)
class Quality:
    micro_f1: float
    macro_f1: float
    precision: float
    recall: float
    tags_per_item: float


def quality(emitted: NDArray[np.bool_], truth: NDArray[np.bool_]) -> Quality:
    """A ratio of nothing to nothing is zero."""
    # scikit-learn reads a single label's column as two classes, and would score its noes too.
    right, said, true = (emitted & truth).sum(0), emitted.sum(0), truth.sum(0)
    return Quality(
        micro_f1=float(2 * right.sum() / max(said.sum() + true.sum(), 1)),
        macro_f1=float(np.mean(2 * right / np.maximum(said + true, 1))),
        precision=float(right.sum() / max(said.sum(), 1)),
        recall=float(right.sum() / max(true.sum(), 1)),
        tags_per_item=float(emitted.sum(1).mean()),
    )


def average_precisions(scores: NDArray[np.floating], truth: NDArray[np.bool_]) -> list[float]:
    """One for each label. Their mean is the mAP."""
    return [float(average_precision_score(*pair)) for pair in zip(truth.T, scores.T, strict=True)]


def best_threshold(
    scores: NDArray[np.floating], truth: NDArray[np.bool_], weights: NDArray | None = None
) -> float:
    """The one threshold, for all labels, that gives the highest micro-F1."""
    precision, recall, thresholds = precision_recall_curve(
        truth.ravel(), scores.ravel(), sample_weight=weights
    )
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return float(thresholds[f1[:-1].argmax()])


def accuracies(
    scores: NDArray[np.floating], emitted: NDArray[np.bool_] | None, truth: NDArray[np.bool_]
) -> dict[str, float]:
    """For single-label items. `accuracy` is that of the best label, be it emitted or not."""
    in_scope = truth.any(1)
    right = truth & (scores.argmax(1)[:, None] == np.arange(truth.shape[1]))
    figures = {
        "accuracy": right.sum() / in_scope.sum(),
        "balanced_accuracy": np.mean(right.sum(0) / truth.sum(0).clip(1)),
    }
    if emitted is not None:
        figures["tagged_right"] = (emitted & truth).sum() / in_scope.sum()
        if not in_scope.all():
            figures["out_of_scope_untagged"] = 1 - emitted[~in_scope].any(1).mean()
    return {name: float(value) for name, value in figures.items()}
