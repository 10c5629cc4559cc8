"""Texts as a vector each, and as the states of their parts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

MOST_PARTS = 48  # of one text. A part is a token, or in a longer text a run of tokens


class Encodings(NamedTuple):
    """A batch of encoded items, each with a vector and the states of its parts."""

    vectors: Tensor  # (items, width), of unit length
    parts: Tensor  # (all items' parts in a row, width)
    counts: Tensor  # (items,), at least one each
    cut: list[bool]  # for each item, whether its end went unread

    @classmethod
    def whole(cls, vectors: Tensor, cut: list[bool]) -> "Encodings":
        """Wrap vectors that have no token states, so that each is its own single part."""
        return cls(vectors, vectors, torch.ones(len(cut), device=vectors.device).long(), cut)

    @classmethod
    def joined(cls, groups: Sequence["Encodings"]) -> "Encodings":
        """Concatenate batches."""
        if len(groups) == 1:
            return groups[0]
        vectors, parts, counts, cut = zip(*groups, strict=True)
        flags = [flag for some in cut for flag in some]
        return cls(torch.cat(vectors), torch.cat(parts), torch.cat(counts), flags)

    def take(self, rows: Sequence[int]) -> "Encodings":
        """Select the items at these indices."""
        places = torch.tensor(rows, dtype=torch.long, device=self.counts.device)
        parts, cut = self.parts[part_rows(self.counts, places)], [self.cut[row] for row in rows]
        return Encodings(self.vectors[places], parts, self.counts[places], cut)

    def merged(self, sizes: Sequence[int], weights: Sequence[float]) -> "Encodings":
        """Make one item of each run of `sizes` items. Its vector is their weighted mean."""
        runs, shares = self.counts.new_tensor(sizes), self.vectors.new_tensor(weights)
        counts = self.counts.cumsum(0)[runs.cumsum(0) - 1].diff(prepend=runs.new_zeros(1))
        cut = [any(self.cut[a:b]) for a, b in pairwise(accumulate(sizes, initial=0))]
        vectors = normalize(run_sums(self.vectors, runs, shares), dim=1)
        return Encodings(vectors, *as_parts(self.parts, counts), cut)

    def apart(self) -> list["Encodings"]:
        """Split the batch into single items that share no memory."""
        each = self.vectors.split(1), self.parts.split(self.counts.tolist()), self.counts.split(1)
        rows = zip(*each, self.cut, strict=True)
        return [Encodings(a.clone(), b.clone(), c.clone(), [cut]) for a, b, c, cut in rows]


def part_rows(counts: Tensor, items: Tensor) -> Tensor:
    """Return the rows of these items' parts, given every item's number of parts in `counts`."""
    own, starts = counts[items], (counts.cumsum(0) - counts)[items]
    shifts = (starts - own.cumsum(0) + own).repeat_interleave(own)
    return shifts + torch.arange(len(shifts), device=shifts.device)


def as_parts(states: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Average each item's `counts` of (rows, width) states down to at most `MOST_PARTS`.

    Return the (parts, width) means, and each item's number of them.
    """
    if (fewer := counts.clamp(max=MOST_PARTS)).sum() == len(states):
        return states, counts
    owners = torch.repeat_interleave(fewer)
    ranks = torch.arange(len(owners), device=owners.device) - (fewer.cumsum(0) - fewer)[owners]
    sizes = (counts // fewer)[owners] + (ranks < (counts % fewer)[owners])
    return run_sums(states, sizes) / sizes[:, None], fewer


def in_runs(sizes: Iterable[int], most: int) -> Iterator[slice]:
    """Cut a sequence, wherever the `sizes` of its elements have added up to `most`."""
    start = total = end = 0
    for end, size in enumerate(sizes, 1):
        if (total := total + size) >= most:
            yield slice(start, end)
            start, total = end, 0
    if start < end or not end:
        yield slice(start, end)


def run_sums(rows: Tensor, sizes: Tensor, weights: Tensor | None = None) -> Tensor:
    """Add up runs of (rows, width) that have these `sizes`, giving (runs, width)."""
    places, starts = torch.arange(len(rows), device=rows.device), sizes.cumsum(0) - sizes
    return embedding_bag(places, rows, starts, mode="sum", per_sample_weights=weights)
