"""Texts as a vector each, and as the states of their parts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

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
        vectors, parts, counts, cut = zip(*groups, strict=True)
        flags = [flag for some in cut for flag in some]
        return cls(torch.cat(vectors), torch.cat(parts), torch.cat(counts), flags)

    def take(self, rows: Sequence[int]) -> "Encodings":
        """Select the items at these indices."""
        places = torch.tensor(rows, dtype=torch.long, device=self.counts.device)
        parts, cut = self.parts[part_rows(self.counts, places)], [self.cut[row] for row in rows]
        return Encodings(self.vectors[places], parts, self.counts[places], cut)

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


def as_parts(states: Tensor) -> Tensor:
    """Average a text's (tokens, width) states down to (at most `MOST_PARTS`, width)."""
    if len(states) <= MOST_PARTS:
        return states
    size, longer = divmod(len(states), MOST_PARTS)
    tokens = torch.arange(len(states), device=states.device)
    starts = tokens[:MOST_PARTS] * size + tokens[:MOST_PARTS].clamp(max=longer)
    return embedding_bag(tokens, states, starts, mode="mean")
