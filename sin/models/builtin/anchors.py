"""Carrying a background over to a tuned encoder's space, without its texts.

The encoder's linear map gets a vector roughly right. Anchors mend the rest: they are items whose
vectors are known before and after tuning, and a kernel regression on them predicts the map's error.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

ANCHORS = "anchors."  # the prefix of their tensors, among those of a tuning
_SHARPNESS, _RIDGE = 4.0, 0.02


class Anchors(NamedTuple):
    """Untuned (anchors, width) vectors, with their (anchors, width) coefficients."""

    vectors: Tensor
    coefficients: Tensor

    @classmethod
    def of(cls, untuned: Tensor, errors: Tensor) -> Self:
        """Fit the regression from (anchors, width) vectors to the linear map's errors on them."""
        vectors = untuned.cpu().half()
        gram = _kernel(vectors, vectors) + _RIDGE * torch.eye(len(vectors))
        return cls(vectors, torch.linalg.solve(gram, errors.cpu().double()).half().contiguous())

    def mended(self, untuned: Tensor, mapped: Tensor) -> Tensor:
        """Correct the `mapped` vectors of these `untuned` ones: (items, width)."""
        errors = _kernel(untuned.cpu(), self.vectors) @ self.coefficients.double()
        return normalize(mapped + errors.to(mapped), dim=1)


def _kernel(rows: Tensor, columns: Tensor) -> Tensor:
    """Compare unit vectors, in double precision so that all devices agree."""
    return (_SHARPNESS * (rows.double() @ columns.double().T - 1)).exp()
