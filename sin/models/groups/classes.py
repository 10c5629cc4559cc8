"""The live labels' shots side by side, and whether an item belongs to any of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from sin.heads import Shots

# Nearness is a cosine, rescaled so that unrelated items have 0 whatever the encoder.
_DEVIATIONS = 1.7  # below a label's usual nearness; about one fitting item in twenty is further
_USUAL, _SPREAD = 0.6, 0.14  # assumed until there are shots enough to measure them
_ASSUMED_SHOTS = 4  # the weight of that assumption
_POOLED_SHOTS = 10  # the weight of all labels' usual nearness beside one label's own
_LOWEST_BAR, _NAME_BAR = 0.12, 0.25
_SOFTNESS = 0.03


class Rows(NamedTuple):
    vectors: Tensor  # (rows, width)
    owners: Tensor  # (rows,), each one's class

    @classmethod
    def of(cls, groups: Sequence[NDArray[np.float32]], device: torch.device) -> "Rows":
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return cls(*(torch.from_numpy(x).to(device) for x in (np.concatenate(groups), owners)))

    def nearest(self, items: Tensor, classes: int) -> Tensor:
        """(items, classes): the cosine to each class's nearest row, or -1 if it has none."""
        cosines = items @ self.vectors.T
        none = items.new_full((len(items), classes), -1.0)
        return none.scatter_reduce(1, self.owners.expand_as(cosines), cosines, "amax")


class Weighing(NamedTuple):
    """An item's scores are `choice` times `scope`."""

    choice: Tensor  # (items, classes), each one's probability among all
    best: Tensor  # (items, 1), the likeliest class
    margins: Tensor  # (items, 1), by how much the item clears that class's bar

    @property
    def scope(self) -> Tensor:
        """(items, 1): the probability that the item fits at all."""
        return (self.margins / _SOFTNESS).sigmoid()


class Classes:
    """Each class has a bar: how near its prototype an item must be to get its tag.

    The bars come from the shots themselves, each measured against its class without it. So they
    are high for tight intents and low for broad topics, with nothing to tune. A head's
    threshold, if it has one, decides in place of its bar.
    """

    def __init__(self, heads: Sequence[Shots], unrelated: float, device: torch.device) -> None:
        """`heads` is not empty. `unrelated` is the mean cosine of two random items."""
        self.count, self._unrelated = len(heads), unrelated
        self.names = Rows.of([head.names for head in heads], device)
        self.positives = Rows.of([head.positives for head in heads], device)
        self._negatives = Rows.of([head.negatives for head in heads], device)
        sums = np.array([head.names.sum(0) + head.positives.sum(0) for head in heads])
        self._sums = torch.from_numpy(sums).to(device)
        self.prototypes = normalize(self._sums, dim=1)
        self._bars = self._measure_bars()
        self._thresholds = np.array([head.threshold for head in heads], float)  # NaN for none

    def rescaled(self, cosines: Tensor) -> Tensor:
        return (cosines - self._unrelated) / (1 - self._unrelated)

    def choose(self, items: Tensor, logits: Tensor) -> tuple[NDArray, NDArray]:
        """(items, classes) probabilities, and at most one tag an item: its likeliest label."""
        verdict = self.weigh(items, logits)
        scores = (verdict.choice * verdict.scope).float().cpu().numpy()
        likeliest = verdict.best.cpu().numpy() == np.arange(self.count)
        near = (verdict.margins >= 0).cpu().numpy()
        enough = np.where(np.isnan(self._thresholds), near, scores >= self._thresholds)
        return scores, likeliest & enough & (scores > 0)

    def weigh(self, items: Tensor, logits: Tensor) -> Weighing:
        """From (items, width) unit vectors and their (items, classes) logits."""
        cosines = items @ self.prototypes.T
        if len(self._negatives.owners):
            # A label is ruled out for an item that is most like one rejected for it.
            alike = torch.maximum(cosines, self.positives.nearest(items, self.count))
            rejected = self._negatives.nearest(items, self.count) > alike - 1e-5
            logits = logits.masked_fill(rejected, -torch.inf)
        best = logits.argmax(1, keepdim=True)
        margins = (self.rescaled(cosines) - self._bars).gather(1, best)
        return Weighing(logits.softmax(1).nan_to_num(), best, margins)

    def _measure_bars(self) -> Tensor:
        shots, owners = self.positives
        counts = owners.bincount(minlength=self.count)
        others = normalize(self._sums[owners] - shots, dim=1)
        measured = counts[owners] > 1
        nearness, owners = self.rescaled((shots * others).sum(1))[measured], owners[measured]

        total = len(nearness) + _ASSUMED_SHOTS
        pooled = (nearness.sum() + _ASSUMED_SHOTS * _USUAL) / total
        own = (_POOLED_SHOTS * pooled).repeat(self.count).index_add(0, owners, nearness)
        usual = own / (owners.bincount(minlength=self.count) + _POOLED_SHOTS)
        squares = (nearness - usual[owners]).square().sum() + _ASSUMED_SHOTS * _SPREAD**2
        bars = usual - _DEVIATIONS * (squares / total).sqrt()
        # A name, or a single shot, lies further from its class's items than a mean of shots does.
        return torch.where(counts > 1, bars, bars.clamp(max=_NAME_BAR)).clamp(min=_LOWEST_BAR)


def unrelated_cosine(background: Tensor) -> float:
    """The mean cosine of two of these (items, width) unit vectors."""
    return min(float(background.double().mean(0).square().sum()), 0.99)
