"""Texts as a vector each, and as the states of their parts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

MOST_PARTS = 48  # of one text. A part is a token, or in a longer text a run of tokens


class Encodings(NamedTuple):
    vectors: Tensor  # (items, width), of unit length
    parts: Tensor  # (all items' parts in a row, width)
    counts: Tensor  # (items,), at least one each
    cut: list[bool]  # for each item, whether its end went unread

    @classmethod
    def whole(cls, vectors: Tensor, cut: list[bool]) -> "Encodings":
        """Of items that have no parts: each is its own only one."""
        return cls(vectors, vectors, torch.ones(len(cut), device=vectors.device).long(), cut)

    @classmethod
    def joined(cls, groups: Sequence["Encodings"]) -> "Encodings":
        vectors, parts, counts, cut = zip(*groups, strict=True)
        flags = [flag for some in cut for flag in some]
        return cls(torch.cat(vectors), torch.cat(parts), torch.cat(counts), flags)

    def take(self, rows: Sequence[int]) -> "Encodings":
        places = torch.tensor(rows, dtype=torch.long, device=self.counts.device)
        parts, cut = self.parts[part_rows(self.counts, places)], [self.cut[row] for row in rows]
        return Encodings(self.vectors[places], parts, self.counts[places], cut)

    def apart(self) -> list["Encodings"]:
        """One for each item, sharing no memory with the others."""
        each = self.vectors.split(1), self.parts.split(self.counts.tolist()), self.counts.split(1)
        rows = zip(*each, self.cut, strict=True)
        return [Encodings(a.clone(), b.clone(), c.clone(), [cut]) for a, b, c, cut in rows]


def part_rows(counts: Tensor, items: Tensor) -> Tensor:
    """Where the parts of these items lie, if each item has its count of them in a row."""
    own, starts = counts[items], (counts.cumsum(0) - counts)[items]
    shifts = (starts - own.cumsum(0) + own).repeat_interleave(own)
    return shifts + torch.arange(len(shifts), device=shifts.device)


def as_parts(states: Tensor) -> Tensor:
    """One text's (tokens, width) states -> (parts, width)."""
    if len(states) <= MOST_PARTS:
        return states
    return torch.stack([run.mean(0) for run in states.tensor_split(MOST_PARTS)])
