"""Holding labels out of training."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel


class LabelSplit(BaseModel, frozen=True):
    """A benchmark's labels: trained on (60%), kept for tuning (20%) and new (20%)."""

    data: str
    seed: int
    past: list[str]
    validation: list[str]
    new: list[str]


def split_labels(data: str, labels: Sequence[str], seed: int) -> LabelSplit:
    order = np.random.default_rng(seed).permutation(len(labels))
    parts = np.split(order, [round(0.6 * len(labels)), round(0.8 * len(labels))])
    past, validation, new = ([labels[i] for i in sorted(part)] for part in parts)
    return LabelSplit(data=data, seed=seed, past=past, validation=validation, new=new)
