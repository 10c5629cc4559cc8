"""Finding tight groups among items: Ward's tree, cut wherever a branch stands apart."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn.functional import normalize

FEWEST = 5  # items of a group
_NEIGHBOURS = 10
_LARGEST = 0.5  # of a group, as a share of the items
_DOUBT = 4.0  # imagined items whose neighbours are all outside the group
_ALIKE = 0.55  # the cosine from which two groups' means are one subject


def clusters(vectors: Tensor) -> Iterator[NDArray[np.intp]]:
    """Disjoint rows of centred unit vectors. The best groups and their typical rows are first."""
    if len(vectors) < FEWEST:
        return
    neighbours = (vectors @ vectors.T).topk(min(_NEIGHBOURS + 1, len(vectors))).indices[:, 1:]
    smooth = normalize(vectors + vectors[neighbours].mean(1))
    distances = (smooth @ smooth.T).mul_(-2).add_(2).clamp_(min=0).sqrt_().numpy()
    tree = linkage(squareform(distances, checks=False), "ward")
    free, means = np.ones(len(vectors), bool), vectors[:0]
    for rows in _best_first(tree, vectors.numpy(), neighbours.numpy()):
        if free[rows].all():
            free[rows], mean = False, normalize(vectors[rows].mean(0), dim=0)
            if not (means @ mean > _ALIKE).any():
                means = torch.cat([means, mean[None]])
                yield rows[(vectors[rows] @ mean).argsort(descending=True, stable=True).numpy()]


def _best_first(tree: NDArray, vectors: NDArray, neighbours: NDArray) -> list[NDArray[np.intp]]:
    """The branches. A good one is tight, and holds its own items' neighbours."""
    branches = {row: (np.array([row]), vector) for row, vector in enumerate(vectors)}
    rated, inside = [], np.zeros(len(vectors), bool)
    for number, pair in enumerate(tree[:, :2].astype(int).tolist(), len(vectors)):
        (left, left_sum), (right, right_sum) = map(branches.pop, pair)
        rows, total = branches[number] = np.concatenate([left, right]), left_sum + right_sum
        if FEWEST <= (size := len(rows)) <= max(_LARGEST * len(vectors), 4 * FEWEST):
            inside[rows] = True
            closure = inside[neighbours[rows, : size - 1]].mean() * size / (size + _DOUBT)
            inside[rows] = False
            tightness = max(total @ total - size, 0) / (size * (size - 1))
            rated.append((closure * tightness, rows))
    return [rows for _, rows in sorted(rated, key=lambda each: -each[0])]
