"""The encoder of feature vectors."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.content import Content, Sparse
from sin.errors import ContentError


class FeatureEncoder:
    """Compresses large values with asinh, then scales each vector to unit length."""

    def __init__(self, width: int, device: torch.device) -> None:
        self.width = width
        self._device = device

    def check(self, content: Content) -> None:
        if isinstance(content, str):
            raise ContentError(
                f"text: this model reads {self.width} features, not text; "
                "for text set SIN_MODEL=builtin or pass --model builtin"
            )
        if isinstance(content, Sparse):
            self._check_indices(content)
        elif not hasattr(content, "__len__"):
            raise ContentError(f"features: expected numbers, got {type(content).__name__}")
        elif len(content) != self.width:
            raise ContentError(f"features: expected {self.width} values, got {len(content)}")
        try:
            values = content.values if isinstance(content, Sparse) else content
            finite = all(map(math.isfinite, values))
        except (TypeError, OverflowError):
            finite = False
        if not finite:
            raise ContentError("features: every value must be a finite number")

    def _check_indices(self, content: Sparse) -> None:
        indices = content.indices
        if len(indices) != len(content.values):
            raise ContentError(f"features: {len(indices)} indices for {len(content.values)} values")
        if len(set(indices)) != len(indices):
            raise ContentError("features: an index occurs twice")
        for index in indices:
            if not 0 <= index < self.width:
                raise ContentError(f"features: index {index} is outside 0 to {self.width - 1}")

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        rows = np.zeros((len(contents), self.width))
        for row, content in zip(rows, contents, strict=True):
            if isinstance(content, Sparse):
                row[list(content.indices)] = content.values
            else:
                row[:] = content
        vectors = normalize(torch.from_numpy(rows).asinh(), dim=1)
        return vectors.float().to(self._device), [False] * len(contents)
