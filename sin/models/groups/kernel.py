"""Kernel ridge regression over all live labels' shots and names.

Unlike a centroid, it learns what tells a label from its neighbours. It has no trained weights.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from sin.models.groups.classes import Classes

_SHARPNESS = 2.0
_NAME_RIDGE, _SHOT_RIDGE = 0.1, 0.2
_SCALE = 18.0  # from a regression's output to a logit
# Beyond this many rows, each group of labels is solved against its nearest other rows only, so
# that the cost grows with the labels and not with their cube.
ROWS_AT_ONCE = 3072
_LABELS_A_GROUP, _NEIGHBOURS = 8, 48
_KERNEL_CELLS = 2**24


class KernelClassifier:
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
        """(items, width) unit vectors -> (items, classes)."""
        parts = []
        for some in items.split(max(_KERNEL_CELLS // len(self._vectors), 1)):
            kernel = self._kernel(self._vectors @ some.T)
            parts += [torch.cat([weights.T @ kernel[rows] for rows, weights in self._solved]).T]
        return torch.cat(parts) * _SCALE

    def _kernel(self, cosines: Tensor) -> Tensor:
        return ((self._classes.rescaled(cosines) - 1) * _SHARPNESS).exp()

    def _groups(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Rows, and the classes to solve for on them."""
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
