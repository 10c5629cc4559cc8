"""Figures of a multi-label decision."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve, precision_recall_fscore_support


@dataclass(frozen=True)
class Quality:
    micro_f1: float
    macro_f1: float
    precision: float
    recall: float
    tags_per_item: float


def quality(emitted: NDArray[np.bool_], truth: NDArray[np.bool_]) -> Quality:
    """Both are (items, labels)."""
    precision, recall, micro, _ = precision_recall_fscore_support(
        truth, emitted, average="micro", zero_division=0
    )
    macro = precision_recall_fscore_support(truth, emitted, average="macro", zero_division=0)[2]
    return Quality(*map(float, (micro, macro, precision, recall, emitted.sum(1).mean())))


def best_threshold(scores: NDArray[np.floating], truth: NDArray[np.bool_]) -> float:
    """The one threshold, for all labels, that gives the highest micro-F1."""
    precision, recall, thresholds = precision_recall_curve(truth.ravel(), scores.ravel())
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return float(thresholds[f1[:-1].argmax()])
