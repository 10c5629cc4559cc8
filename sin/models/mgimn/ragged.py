"""Ragged tensors: runs of consecutive rows, such as the tokens of each shot."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Ragged:
    """No group is empty."""

    def __init__(self, sizes: Sequence[int], device: torch.device) -> None:
        counts = np.array(sizes)[:, None]
        places = np.arange(counts.max())
        # Padding repeats a group's last row, which leaves its maximum as it is.
        index = counts.cumsum()[:, None] - counts + np.minimum(places, counts - 1)
        self.sizes = list(sizes)
        self._index = torch.from_numpy(index).to(device)
        self.present = torch.from_numpy(places < counts).to(device)  # (groups, longest)
        self._filled = torch.from_numpy(np.flatnonzero(places < counts)).to(device)
        self.owner = self._filled // len(places)  # (rows,)

    def pad(self, rows: Tensor, dim: int = 0) -> Tensor:
        """Turns the dimension of the rows into (groups, longest)."""
        return rows.index_select(dim, self._index.flatten()).unflatten(dim, self._index.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """(groups, longest, width) -> (rows, width)."""
        return padded.flatten(0, 1).index_select(0, self._filled)

    def mean(self, rows: Tensor) -> Tensor:
        """(..., rows, width) -> (..., groups, width)."""
        sums = rows.new_zeros(*rows.shape[:-2], len(self.sizes), rows.shape[-1])
        return sums.index_add(-2, self.owner, rows) / self.present.sum(1, keepdim=True)

    def pool(self, rows: Tensor) -> Tensor:
        """(..., rows, width) -> (..., groups, 2 * width): the maximum and the mean."""
        return torch.cat([self.pad(rows, -2).amax(-2), self.mean(rows)], dim=-1)
