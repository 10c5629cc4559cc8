"""The `taught` protocol: a few positives for each label and nothing else; all test items scored."""

from collections.abc import Sequence

import numpy as np

from sin.content import is_blank
from sin.data.benchmarks import Benchmark
from sin.data.dataset import Dataset

FEWEST_USES = 20


def scored_labels(data: Benchmark, labels: Sequence[str], shots: int) -> list[str]:
    """Those with at least 20 uses, enough training positives, and a test positive."""
    train, test = (part.with_labels(labels).truth for part in (data.train, data.test))
    teachable = train[_readable(data.train)].sum(0) >= shots
    keep = teachable & (train.sum(0) + test.sum(0) >= FEWEST_USES) & test.any(0)
    return [label for label, kept in zip(labels, keep, strict=True) if kept]


def draw_shots(
    train: Dataset, labels: Sequence[str], shots: int, seed: int
) -> dict[str, list[int]]:
    """Rows of `train` for each label. They do not depend on which other labels are drawn."""
    readable = _readable(train)
    columns = {label: column for column, label in enumerate(train.labels)}
    drawn = {}
    for label in labels:
        rows = np.flatnonzero(train.truth[:, columns[label]] & readable)
        drawn[label] = (
            np.random.default_rng([seed, columns[label]]).permutation(rows)[:shots].tolist()
        )
    return drawn


def _readable(data: Dataset) -> np.ndarray:
    return np.array([not is_blank(content) for content in data.contents])
