"""Whether the newest items differ from earlier ones: in what they are about, or in their tags."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import hypergeom
from torch import Tensor
from torch.nn.functional import normalize

from sin.insight.clustering import find_topics

NEWEST, EARLIER = 1000, 2000  # the most items that are compared
_WINDOWS = (125, 250, 500, NEWEST)
FEWEST = 100  # on either side
_CROWDS = (6, 8, 11, 15, 20, 28, 40, 56, 80, 112, 160)  # counts of a topic's likest items
_COPY = 0.9995  # the cosine from which two items count as one
# The p-values that raise an alarm. A check makes thousands of tests, and a day has many checks.
_TOPIC_CHANCE, _RATE_CHANCE = 1e-6, 1e-6
# A broad topic shows only faintly, in large crowds of the longest window. Those tests are few.
_BROAD, _BROAD_CHANCE = 56, 6e-6
_LEAST_RATIO = 2.0  # of two shares
_MOST_TOPICS = 3
_SAME = 0.3  # the share of a topic's items in a surer one, from which it is that one
_GROWTH_STEPS = 3  # each moves a topic's centre to the mean of its items


class Alarm(NamedTuple):
    """Some kind of item makes up `share` of the newest `window` items, and made up `before`."""

    rows: list[int]  # of the newest items, the most telling first
    window: int
    share: float
    before: float


def new_topics(newest: Tensor, earlier: Tensor) -> list[Alarm]:
    """Find the topics that crowd the newest items and were rare among the earlier ones.

    Both arguments are (items, width) unit vectors, newest first. If nothing has changed, a topic's
    items are a random mix of new and earlier items.
    """
    kept = _distinct(newest, earlier)
    older = earlier[_distinct(earlier, earlier[:0])]
    if min(len(kept), len(older)) < FEWEST:
        return []
    every = torch.cat([older, newest[kept]]).cpu()
    if not (topics := find_topics(normalize(every - (mean := every.mean(0))))):
        return []
    # The clusters are made without regard to time, so the tests of them are fair.
    ranked = np.argsort(-np.array([topic.likeness for topic in topics]), axis=1) - len(older)
    found = sorted(x for size in _windows(len(kept)) for x in _crowds(ranked, len(older), size))
    newest, earlier = normalize(newest.cpu() - mean), normalize(earlier.cpu() - mean)
    alarms: list[Alarm] = []
    taken = np.zeros(len(newest), bool)
    windows = [int(kept[size - 1]) + 1 for size in _windows(len(kept))]
    for _, crowd in found:
        rows = kept[crowd].tolist()
        if len(alarms) < _MOST_TOPICS and taken[rows].mean() < _SAME:
            # The window that tells most is the one that begins where the topic did.
            each = (_whole_topic(newest[rows], newest[:x], earlier) for x in windows)
            alarm = max(
                each, key=lambda x: len(x.rows) * math.log(x.share / (x.before + 1 / EARLIER))
            )
            alarms += [alarm] if taken[alarm.rows].mean() < _SAME else []
            taken[rows + alarm.rows] = True
    return alarms


def rate_jumps(newest: NDArray[np.bool_], earlier: NDArray[np.bool_]) -> dict[int, Alarm]:
    """Find the labels whose rate has jumped or fallen, by column, the surest first.

    Both arguments are (items, labels) tags from the same heads, newest first.
    """
    found: dict[int, tuple[float, Alarm]] = {}
    if min(len(newest), len(earlier)) < FEWEST:
        return {}
    then = earlier.sum(0)
    for size in _windows(len(newest)):
        now = newest[:size].sum(0)
        shares = now / size, then / len(earlier)
        for column in np.flatnonzero(
            np.maximum(*shares) > _LEAST_RATIO * np.minimum(*shares)
        ).tolist():
            draws = now[column], size + len(earlier), now[column] + then[column], size
            chance = min(hypergeom.cdf(*draws), hypergeom.sf(draws[0] - 1, *draws[1:]))
            if chance < found.get(column, [_RATE_CHANCE])[0]:
                rows = np.flatnonzero(newest[:size, column]).tolist()
                found[column] = chance, Alarm(rows, size, *(float(x[column]) for x in shares))
    return {x: change for x, (_, change) in sorted(found.items(), key=lambda x: x[1][0])}


def _whole_topic(crowd: Tensor, newest: Tensor, earlier: Tensor) -> Alarm:
    """Grow a crowd of vectors outwards, for as long as the newest items are far denser there."""
    every = torch.cat([newest, earlier])
    is_new = torch.arange(len(every)) < len(newest)
    gains = torch.where(is_new, 1 / len(newest), -_LEAST_RATIO / len(earlier))
    for _ in range(_GROWTH_STEPS):
        order = (every @ crowd.mean(0)).argsort(descending=True, stable=True)
        totals = gains[order].cumsum(0).masked_fill(~is_new[order], -math.inf)
        inside = order[: int(totals.argmax()) + 1]
        crowd = newest[rows := inside[is_new[inside]].tolist()]
    before = int((~is_new[inside]).sum()) / len(earlier)
    return Alarm(rows, len(newest), len(rows) / len(newest), before)


def _windows(count: int) -> list[int]:
    return sorted({min(size, count) for size in _WINDOWS})


def _distinct(vectors: Tensor, others: Tensor) -> Tensor:
    """Find the rows that are no copy of an earlier row, or of one of the others."""
    copies = (vectors @ vectors.T > _COPY).tril(-1).any(1) | (vectors @ others.T > _COPY).any(1)
    return (~copies).nonzero()[:, 0]


def _crowds(ranked: NDArray[np.intp], earlier: int, size: int) -> Iterator[tuple[float, list[int]]]:
    """Yield the p-value and the new rows of each topic that the newest `size` items crowd.

    `ranked` has each topic's (topics, items) rows, the likest first. Earlier items' are negative.
    """
    nearest = ranked[ranked < size].reshape(len(ranked), -1)
    counts = (nearest >= 0).cumsum(1)
    for k in (k for k in _CROWDS if k < nearest.shape[1] / 2):
        chances = hypergeom.sf(np.arange(k + 1) - 1, earlier + size, size, k)[counts[:, k - 1]]
        bar = _BROAD_CHANCE if k >= _BROAD and size > _WINDOWS[-2] else _TOPIC_CHANCE
        for topic in np.flatnonzero(chances < bar):
            rows = [x for x in nearest[topic, :k].tolist() if x >= 0]
            if len(rows) / size > _LEAST_RATIO * (k - len(rows)) / earlier:
                yield float(chances[topic]), rows
