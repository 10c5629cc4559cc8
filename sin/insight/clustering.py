"""Finding the topics among some items, narrow or broad. Discovery and drift both start here.

Each vector is first moved towards its neighbours, which lets a broad topic's parts meet. Ward's
method then builds a tree, and a branch that stands apart is the core of a topic.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

SMALLEST = 5  # items of a topic
_LARGEST = 0.8  # of a core, as a share of the items
_SMOOTHED_OVER, _SMOOTHING_STEPS, _OWN_WEIGHT = 15, 2, 0.5
_PSEUDO_COUNT = 10  # imagined items whose neighbours are all outside the core
_JUDGED = 128  # the most items of a branch whose neighbours are looked at
_STRAY = 0.35  # a member has at least this share of the core's own cosine, before any smoothing
_REACH, _GROWTH_STEPS = 0.78, 2  # an item joins at this share of the members' own likeness
_NEIGHBOURS, _SURROUNDED = 10, 0.4  # an item is more typical by this if those are all members


class Topic(NamedTuple):
    rows: NDArray[np.intp]  # the most typical first. Topics can overlap
    core: NDArray[np.intp]  # the rows from which it grew, which no other core has
    quality: float  # how tight it is, and how far apart
    likeness: NDArray[np.float32]  # of every item to it


def find_topics(vectors: Tensor) -> list[Topic]:
    """Cluster (items, width) centred unit vectors without copies. The clearest topic is first."""
    if _LARGEST * len(vectors) < SMALLEST:
        return []
    cosines = vectors @ vectors.T
    closest, nearest = cosines.topk(min(_SMOOTHED_OVER + 1, len(vectors)))
    weights, smooth = normalize(closest[:, 1:].clamp(min=0), p=1), vectors
    for _ in range(_SMOOTHING_STEPS):
        around = embedding_bag(nearest[:, 1:], smooth, per_sample_weights=weights, mode="sum")
        smooth = normalize(_OWN_WEIGHT * smooth + around)
    distances = (smooth @ smooth.T).mul_(-2).add_(2).clamp_(min=0).sqrt_().numpy()
    tree = linkage(squareform(distances, checks=False), "ward")
    neighbours = nearest[:, 1 : _NEIGHBOURS + 1].numpy()
    cores = _best_branches(tree, cosines.numpy())
    inside = torch.zeros(len(cores), len(vectors))
    for row, (core, _) in zip(inside, cores, strict=True):
        row[core] = 1
    centres = normalize(inside @ vectors)
    plain = centres @ vectors.T
    typical, near = (plain + centres @ smooth.T) / 2, plain >= _STRAY * _means(plain, inside)
    members = inside
    for _ in range(_GROWTH_STEPS):
        likeness = normalize(members @ smooth) @ smooth.T
        members = torch.maximum(inside, likeness >= _REACH * _means(likeness, members)) * near
    topics = []
    for number, (core, quality) in enumerate(cores):
        rows = np.flatnonzero(held := members[number].numpy())
        rank = typical[number].numpy()[rows] + _SURROUNDED * held[neighbours[rows]].mean(1)
        rows = rows[np.argsort(-rank, kind="stable")]
        topics.append(Topic(rows, core, quality, likeness[number].numpy()))
    return topics


def _means(values: Tensor, members: Tensor) -> Tensor:
    """Average each row of (topics, items) values over that topic's members, as (topics, 1)."""
    return (values * members).sum(1, keepdim=True) / members.sum(1, keepdim=True)


def _best_branches(tree: NDArray, cosines: NDArray) -> list[tuple[NDArray[np.intp], float]]:
    """Choose disjoint branches with their qualities, those that stand most apart first.

    A branch of n items stands apart if each one's n nearest are its own, which favours no size.
    """
    count, ascending = len(cosines), np.sort(cosines)
    branches, rated = {row: np.array([row]) for row in range(count)}, []
    for number, pair in enumerate(tree[:, :2].astype(int).tolist(), count):
        rows = branches[number] = np.concatenate([*map(branches.pop, pair)])
        if SMALLEST <= (size := len(rows)) <= _LARGEST * count:
            some = rows[:: size // _JUDGED + 1]
            within, pairs = cosines[np.ix_(some, rows)], len(some) * (size - 1)
            held = ((within >= ascending[some, -size, None]).sum() - len(some)) / pairs
            apart = max(held - size / count, 0) / (1 - size / count) * size / (size + _PSEUDO_COUNT)
            rated.append((apart, max(within.sum() - len(some), 0) / pairs, rows))
    chosen, taken = [], np.zeros(count, bool)
    for apart, tightness, rows in sorted(rated, key=lambda each: -each[0]):
        if not taken[rows].any():
            taken[rows] = True
            chosen.append((rows, float(apart**2 * tightness)))
    return chosen
