"""Proposing labels for the items that no label covers."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from sin.insight.clusters import FEWEST, clusters
from sin.insight.naming import Vocabulary

TYPICAL = 12  # items that stand for a proposal
_MOST_CLUSTERED = 4000  # further items join the group of their nearest among these
_ROWS_A_PASS = 2000
_AROUND = 3.0  # times a group's size: the items nearest to it, among which a label's tags count
_PART = 0.4  # of those, that a label tags if the group is the part that it misses
_DISMISSED = 0.7  # the cosine from which a group is one that was dismissed


class Proposal(NamedTuple):
    name: str
    keywords: list[str]
    rows: NDArray[np.intp]  # the most typical first
    growth: float  # its share of the later half of the items, over that of the earlier half
    part_of: int | None  # the column of the label that should have tagged these


def discover(
    vectors: Tensor,
    tags: NDArray[np.bool_],
    texts: Sequence[str] | None = None,
    count: int = 20,
    dismissed: Tensor | None = None,
) -> list[Proposal]:
    """From (items, width) unit vectors, oldest first, and their (items, labels) tags.

    `dismissed` has the mean vector of each proposal that is to stay away. New subjects come
    first, and then the missed parts of labels.
    """
    vectors = vectors.cpu()
    centre = vectors.mean(0)
    centred = normalize(vectors - centre)
    unwanted = centred[:0] if dismissed is None else normalize(dismissed - centre)
    found: list[tuple[NDArray[np.intp], int | None]] = []
    for rows in islice(_groups(centred, np.flatnonzero(~tags.any(1))), 3 * count + len(unwanted)):
        if not (unwanted @ normalize(centred[rows[:TYPICAL]].mean(0), dim=0) > _DISMISSED).any():
            found.append((rows, _label_around(rows, centred, tags)))
    found = sorted(found, key=lambda each: each[1] is not None)[:count]
    words = Vocabulary(texts) if texts and found else None
    proposals: list[Proposal] = []
    for number, (rows, label) in enumerate(found, 1):
        keywords = words.keywords(rows.tolist()) if words else []
        name = (words and words.name(rows.tolist(), keywords)) or f"group {number}"
        if any(name == earlier.name for earlier in proposals):
            name = f"{name} {number}"
        later = int((rows >= len(vectors) / 2).sum())
        growth = (later + 1) / (len(rows) - later + 1)
        proposals.append(Proposal(name, keywords, rows, growth, label))
    return proposals


def _groups(vectors: Tensor, rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """Copies of an item count once while groups are found, and all count in a group's size."""
    mixer = torch.randn(vectors.shape[1], 4, generator=torch.Generator().manual_seed(0))
    _, firsts = np.unique((vectors @ mixer)[rows].numpy().round(3), axis=0, return_index=True)
    chosen = rows[np.sort(np.random.default_rng(0).permutation(firsts)[:_MOST_CLUSTERED])]
    if len(chosen) < FEWEST:
        return
    sample, rest = vectors[chosen], np.setdiff1d(rows, chosen)
    parts = torch.from_numpy(rest).split(_ROWS_A_PASS)
    nearest = torch.cat([(vectors[part] @ sample.T).argmax(1) for part in parts]).numpy()
    for members in clusters(sample):
        yield np.concatenate([chosen[members], rest[np.isin(nearest, members)]])


def _label_around(rows: NDArray[np.intp], vectors: Tensor, tags: NDArray[np.bool_]) -> int | None:
    if not tags.shape[1]:
        return None
    cosines = vectors @ vectors[rows].mean(0)
    near = cosines.topk(min(round(_AROUND * len(rows)), len(vectors) // 3 + 1)).indices.numpy()
    shares = tags[near].mean(0)
    column = int(shares.argmax())
    return column if shares[column] >= max(_PART, 2 * tags[:, column].mean()) else None
