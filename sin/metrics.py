"""Metrics of multi-label tagging. Scores, decisions and truth are (items, labels) arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve


@dataclass(frozen=True)
class Quality:
    """The metrics of a set of tags. Precision and recall are micro-averaged."""

    micro_f1: float
    macro_f1: float
    precision: float
    recall: float
    tags_per_item: float


class Counts(NamedTuple):
    """The right tags, all tags and all true labels. A ratio of nothing to nothing is zero."""

    hits: int
    tagged: int
    positives: int

    @classmethod
    def of(cls, emitted: NDArray[np.bool_], truth: NDArray[np.bool_]) -> "Counts":
        """Count over two arrays of the same shape."""
        return cls(int((emitted & truth).sum()), int(emitted.sum()), int(truth.sum()))

    @property
    def precision(self) -> float:
        return self.hits / max(self.tagged, 1)

    @property
    def recall(self) -> float:
        return self.hits / max(self.positives, 1)

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(self.tagged + self.positives, 1)


def quality(emitted: NDArray[np.bool_], truth: NDArray[np.bool_]) -> Quality:
    """Measure the emitted tags against the true labels."""
    # scikit-learn reads a single label's column as two classes, and would score its noes too.
    counts = Counts.of(emitted, truth)
    return Quality(
        micro_f1=counts.f1,
        macro_f1=float(np.mean([each.f1 for each in map(Counts.of, emitted.T, truth.T)])),
        precision=counts.precision,
        recall=counts.recall,
        tags_per_item=float(emitted.sum(1).mean()),
    )


def average_precisions(scores: NDArray[np.floating], truth: NDArray[np.bool_]) -> list[float]:
    """Compute each label's average precision."""
    return [float(average_precision_score(*pair)) for pair in zip(truth.T, scores.T, strict=True)]


def mean_average_precision(scores: NDArray[np.floating], truth: NDArray[np.bool_]) -> float:
    return float(np.mean(average_precisions(scores, truth)))


def best_threshold(
    scores: NDArray[np.floating], truth: NDArray[np.bool_], weights: NDArray | None = None
) -> float:
    """Find the one threshold, for all labels, that gives the highest micro-F1."""
    precision, recall, thresholds = precision_recall_curve(
        truth.ravel(), scores.ravel(), sample_weight=weights
    )
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return float(thresholds[f1[:-1].argmax()])


def accuracies(
    scores: NDArray[np.floating], emitted: NDArray[np.bool_] | None, truth: NDArray[np.bool_]
) -> dict[str, float]:
    """Measure accuracy on single-label items.

    `accuracy` is that of the best label, whether it is emitted or not.
    """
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
