"""Choosing among competing labels: which is likeliest, and whether the item fits it at all."""

from collections.abc import Iterator, Sequence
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
_SHARPNESS = 2.0
_NAME_RIDGE, _SHOT_RIDGE = 0.1, 0.2
_SCALE = 18.0  # from a regression's output to a logit
# Beyond this many rows, each group of labels is solved against its nearest other rows only, so
# that the cost grows with the labels and not with their cube.
ROWS_AT_ONCE = 3072
_LABELS_A_GROUP, _NEIGHBOURS = 8, 48
_KERNEL_CELLS = 2**24


class ClassVectors(NamedTuple):
    """The vectors of all classes in one matrix, with the class of each row."""

    vectors: Tensor  # (rows, width)
    owners: Tensor  # (rows,), each one's class

    @classmethod
    def of(cls, groups: Sequence[NDArray[np.float32]], device: torch.device) -> "ClassVectors":
        """Join one (rows, width) array for each class."""
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return cls(*(torch.from_numpy(x).to(device) for x in (np.concatenate(groups), owners)))

    def nearest(self, items: Tensor, classes: int) -> Tensor:
        """Find the (items, classes) cosines to each class's nearest row, or -1 if it has none."""
        cosines = items @ self.vectors.T
        none = items.new_full((len(items), classes), -1.0)
        return none.scatter_reduce(1, self.owners.expand_as(cosines), cosines, "amax")


class Weighing(NamedTuple):
    """The two factors of an item's scores, `choice` and `scope`."""

    choice: Tensor  # (items, classes), each one's probability among all
    best: Tensor  # (items, 1), the likeliest class
    margins: Tensor  # (items, 1), by how much the item clears that class's bar

    @property
    def scope(self) -> Tensor:
        """The (items, 1) probability that the item fits any class at all."""
        return (self.margins / _SOFTNESS).sigmoid()


class Classes:
    """The shots of competing labels, and how near an item must be to get each one's tag.

    That least nearness to a class's prototype is its bar.

    The bars come from the shots themselves, each measured against its class without it. So they are
    high for tight intents and low for broad topics, with nothing to tune. A head's threshold, if it
    has one, decides in place of its bar.
    """

    def __init__(self, heads: Sequence[Shots], unrelated: float, device: torch.device) -> None:
        """Take one head or more, and the mean cosine of two `unrelated` items."""
        self.count, self._unrelated = len(heads), unrelated
        self.names = ClassVectors.of([head.names for head in heads], device)
        self.positives = ClassVectors.of([head.positives for head in heads], device)
        self._negatives = ClassVectors.of([head.negatives for head in heads], device)
        sums = np.array([head.names.sum(0) + head.positives.sum(0) for head in heads])
        self._sums = torch.from_numpy(sums).to(device)
        self.prototypes = normalize(self._sums, dim=1)
        self._bars = self._measure_bars()
        self._thresholds = np.array([head.threshold for head in heads], float)  # NaN for none

    def rescaled(self, cosines: Tensor) -> Tensor:
        """Rescale cosines so that unrelated items have 0 and identical ones 1."""
        return (cosines - self._unrelated) / (1 - self._unrelated)

    def choose(self, items: Tensor, logits: Tensor) -> tuple[NDArray, NDArray]:
        """Return (items, classes) scores and tags. An item gets its likeliest label or none."""
        weighing = self.weigh(items, logits)
        scores = (weighing.choice * weighing.scope).float().cpu().numpy()
        likeliest = weighing.best.cpu().numpy() == np.arange(self.count)
        near = (weighing.margins >= 0).cpu().numpy()
        enough = np.where(np.isnan(self._thresholds), near, scores >= self._thresholds)
        return scores, likeliest & enough & (scores > 0)

    def weigh(self, items: Tensor, logits: Tensor) -> Weighing:
        """Work out the factors from (items, width) unit vectors and (items, classes) logits."""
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
        """Estimate the (classes,) bars from each shot's nearness to the rest of its class."""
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
    """Estimate the mean cosine of two of these (items, width) unit vectors."""
    return min(float(background.double().mean(0).square().sum()), 0.99)


class KernelClassifier:
    """Kernel ridge regression over all classes' shots and names.

    Unlike a centroid, it learns what tells a label from its neighbours. It has no trained weights.
    """

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._vectors, self._owners = map(
            torch.cat, zip(classes.names, classes.positives, strict=True)
        )
        ridges = torch.full_like(self._owners, _SHOT_RIDGE, dtype=torch.double)
        ridges[: len(classes.names.owners)] = _NAME_RIDGE
        self._solved = []
        for rows, columns in self._groups():
            vectors = self._vectors[rows].double()
            gram = self._kernel(vectors @ vectors.T) + ridges[rows].diag()
            targets = (self._owners[rows, None] == columns).double()
            weights = torch.cholesky_solve(targets, torch.linalg.cholesky(gram))
            self._solved.append((rows, weights.float()))

    def logits(self, items: Tensor) -> Tensor:
        """Score (items, width) unit vectors, giving (items, classes) logits."""
        parts = []
        for batch in items.split(max(_KERNEL_CELLS // len(self._vectors), 1)):
            kernel = self._kernel(self._vectors @ batch.T)
            parts += [torch.cat([weights.T @ kernel[rows] for rows, weights in self._solved]).T]
        return torch.cat(parts) * _SCALE

    def _kernel(self, cosines: Tensor) -> Tensor:
        return ((self._classes.rescaled(cosines) - 1) * _SHARPNESS).exp()

    def _groups(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each regression's training rows and the classes that it predicts."""
        device = self._owners.device
        every = torch.arange(self._classes.count, device=device)
        if len(self._owners) <= ROWS_AT_ONCE:
            yield torch.arange(len(self._owners), device=device), every
            return
        for block in every.split(32 * _LABELS_A_GROUP):
            cosines = self._classes.prototypes[block] @ self._vectors.T
            cosines[self._owners == block[:, None]] = 2  # a label's own rows come first
            nearest = cosines.topk(int((cosines == 2).sum(1).max()) + _NEIGHBOURS).indices
            groups = nearest.split(_LABELS_A_GROUP), block.split(_LABELS_A_GROUP)
            yield from ((rows.unique(), columns) for rows, columns in zip(*groups, strict=True))
