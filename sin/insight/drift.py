"""Whether the newest items differ from earlier ones: in what they are about, or in their tags."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import hypergeom
from torch import Tensor
from torch.nn.functional import normalize

NEWEST, EARLIER = 1000, 2000  # the most items that are compared
_WINDOWS = (125, 250, 500, NEWEST)
FEWEST = 100  # on either side
_NEIGHBOURS = (6, 8, 11, 15, 20, 28, 40, 56, 80)
_COPY = 0.9995  # the cosine from which two items count as one
# The p-values that raise an alarm. A check makes thousands of tests, and a day has many checks.
_TOPIC_CHANCE, _RATE_CHANCE = 1e-6, 1e-6
_LEAST_RATIO = 2.0  # of two shares
_MOST_TOPICS = 3
_GROWTH_STEPS = 3  # each moves a topic's centre to the mean of its items


class Alarm(NamedTuple):
    """Some kind of item makes up `share` of the newest `window` items, and made up `before`."""

    rows: list[int]  # of the newest items, the most telling first
    window: int
    share: float
    before: float


def new_topics(newest: Tensor, earlier: Tensor) -> list[Alarm]:
    """Find the topics that crowd the newest items and were rare among the earlier ones.

    Both arguments are (items, width) unit vectors, newest first. If nothing has changed, an item's
    nearest neighbours are a random mix of new and earlier items.
    """
    kept = _distinct(newest, earlier)
    older = earlier[_distinct(earlier, earlier[:0])]
    if min(len(kept), len(older)) < FEWEST:
        return []
    every = torch.cat([older, newest[kept]])
    every = normalize(every - (mean := every.mean(0)))
    cosines = every[len(older) :] @ every.T
    found = sorted(x for size in _windows(len(kept)) for x in _crowds(cosines, len(older), size))
    topics: list[Alarm] = []
    for _, change in found:
        centre, rows = change.rows[0], change.rows
        others = [row for topic in topics for row in topic.rows]
        alike = cosines[centre, len(older) :]
        if not others or alike[others].max() < 0.7 * alike[rows].min():
            topics.append(change)
        if len(topics) == _MOST_TOPICS:
            break
    newest, earlier, whole = normalize(newest - mean), normalize(earlier - mean), list[Alarm]()
    for crowd in topics:
        rows, window = kept[crowd.rows].tolist(), int(kept[crowd.window - 1]) + 1
        if not any(rows[0] in topic.rows for topic in whole):
            whole.append(_whole_topic(rows, newest[:window], earlier))
    return whole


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


def _whole_topic(rows: list[int], newest: Tensor, earlier: Tensor) -> Alarm:
    """Grow a crowd of rows outwards, for as long as the newest items are far denser there."""
    every = torch.cat([newest, earlier])
    is_new = torch.arange(len(every)) < len(newest)
    gains = torch.where(is_new, 1 / len(newest), -_LEAST_RATIO / len(earlier))
    for _ in range(_GROWTH_STEPS):
        order = (every @ newest[rows].mean(0)).argsort(descending=True, stable=True)
        inside = order[: int(gains[order].cumsum(0).argmax()) + 1]
        rows = inside[is_new[inside]].tolist() or rows
    before = int((~is_new[inside]).sum()) / len(earlier)
    return Alarm(rows, len(newest), len(rows) / len(newest), before)


def _windows(count: int) -> list[int]:
    return sorted({min(size, count) for size in _WINDOWS})


def _distinct(vectors: Tensor, others: Tensor) -> Tensor:
    """Find the rows that are no copy of an earlier row, or of one of the others."""
    copies = (vectors @ vectors.T > _COPY).tril(-1).any(1) | (vectors @ others.T > _COPY).any(1)
    return (~copies).nonzero()[:, 0]


def _crowds(cosines: Tensor, earlier: int, size: int) -> Iterator[tuple[float, Alarm]]:
    """Yield a p-value and an alarm for each neighbourhood crowded by the newest `size` items."""
    nearest = cosines[:size, : earlier + size].topk(_NEIGHBOURS[-1] + 1).indices.cpu().numpy()
    counts = (nearest[:, 1:] >= earlier).cumsum(1)
    for k in _NEIGHBOURS:
        chances = hypergeom.sf(np.arange(k + 1) - 1, earlier + size - 1, size - 1, k)
        for row in np.flatnonzero(chances[counts[:, k - 1]] < _TOPIC_CHANCE):
            rows = [x - earlier for x in nearest[row, : k + 1].tolist() if x >= earlier]
            change = Alarm(rows, size, len(rows) / size, (k + 1 - len(rows)) / earlier)
            if change.share > _LEAST_RATIO * change.before:
                yield float(chances[counts[row, k - 1]]), change
