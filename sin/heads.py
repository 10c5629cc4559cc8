"""Heads, and scoring items against many of them with one matrix product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sin.content import Content
from sin.mentions import Mentions
from sin.network.tensors import Linear


@dataclass(frozen=True, eq=False)
class Head:
    """All that a model needs to tag with one label."""

    label: str
    weights: NDArray[np.float32]
    bias: float
    mention: float
    threshold: float


class Tag(NamedTuple):
    label: str
    score: float


@dataclass(frozen=True)
class Tagged:
    """An item's tags, best first; every label's score if asked for; whether the text was cut."""

    tags: list[Tag]
    scores: dict[str, float] | None = None
    truncated: bool = False


class HeadTable:
    """A fixed set of heads, stacked."""

    def __init__(self, heads: Sequence[Head], width: int, device: torch.device) -> None:
        heads = sorted(heads, key=lambda head: head.label)
        self.labels = [head.label for head in heads]
        self.thresholds = np.array([head.threshold for head in heads])
        weights = np.array([head.weights for head in heads], dtype=np.float32).reshape(-1, width)
        self._linear = Linear(
            torch.from_numpy(weights).to(device),
            torch.tensor([head.bias for head in heads], device=device),
            torch.tensor([head.mention for head in heads], device=device),
        )
        self._mentions = Mentions(self.labels)

    def scores(self, items: Tensor, contents: Sequence[Content]) -> NDArray[np.float32]:
        """(items, width) representations of `contents` -> (items, labels) probabilities."""
        mentions = self._mentions.find(contents).to(items.device)
        return self._linear.logits(items, mentions).sigmoid().cpu().numpy()

    def tags(self, scores: NDArray[np.float32]) -> list[Tag]:
        """One item's (labels,) scores -> its tags."""
        columns = np.flatnonzero((scores >= self.thresholds) & (scores > 0))
        columns = columns[np.argsort(-scores[columns], kind="stable")]
        return [Tag(self.labels[column], float(scores[column])) for column in columns]
