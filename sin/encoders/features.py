"""The encoders of feature vectors, and sparse batches that stay sparse through a first layer."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from sin.content import Content, Sparse
from sin.device import to_device
from sin.encoders.base import MAX_WIDTH
from sin.encoders.parts import Encodings
from sin.errors import ContentError

_DENSEST = 0.1  # the share of non-zeros from which a dense product is as fast
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class SparseRows(NamedTuple):
    """A sparse (items, inputs) matrix, stored row after row."""

    columns: Tensor
    values: Tensor
    starts: Tensor  # (items,), where each row begins

    def __matmul__(self, matrix: Tensor) -> Tensor:
        """Multiply by an (inputs, outputs) matrix, which is fast if that is contiguous."""
        return embedding_bag(
            self.columns, matrix, self.starts, mode="sum", per_sample_weights=self.values
        )

    def abs(self) -> "SparseRows":
        return self._replace(values=self.values.abs())


Rows: TypeAlias = Tensor | SparseRows


def apply_linear(layer: nn.Linear, inputs: Rows, gain: float) -> Tensor:
    """Compute `layer(inputs * gain)` for dense or sparse inputs."""
    if isinstance(inputs, Tensor):
        return layer(inputs * gain)
    return (inputs._replace(values=inputs.values * gain) @ layer.weight.T).add_(layer.bias)


def store_by_input(network: nn.Module) -> None:
    """Store linear weights column by column, so that a sparse entry reads one run of memory.

    Small dense batches gain too.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data = layer.weight.data.T.contiguous().T


class FeatureEncoder:
    """An encoder that compresses large values with asinh, and scales vectors to unit length."""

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
        elif isinstance(content, Mapping | bytes) or not hasattr(content, "__len__"):
            raise ContentError(f"features: expected numbers, got {type(content).__name__}")
        elif len(content) != self.width:
            raise ContentError(f"features: expected {self.width} values, got {len(content)}")
        try:
            values = content.values if isinstance(content, Sparse) else content
            finite = math.isfinite(sum(values)) or all(map(math.isfinite, values))
        except (TypeError, OverflowError):
            finite = False
        if not finite:
            raise ContentError("features: every value must be a finite number")

    def token_counts(self, contents: Sequence[Content]) -> list[int]:
        return [0] * len(contents)

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        return Encodings.whole(*self.encode(contents))

    def _check_indices(self, content: Sparse) -> None:
        indices = content.indices
        if len(indices) != len(content.values):
            raise ContentError(f"features: {len(indices)} indices for {len(content.values)} values")
        if len(set(indices)) != len(indices):
            raise ContentError("features: an index occurs twice")
        if len(indices) and not (min(indices) >= 0 and max(indices) < self.width):
            index = next(index for index in indices if not 0 <= index < self.width)
            raise ContentError(f"features: index {index} is outside 0 to {self.width - 1}")

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        rows = np.zeros((len(contents), self.width))
        for row, content in zip(rows, contents, strict=True):
            if isinstance(content, Sparse):
                row[list(content.indices)] = content.values
            else:
                row[:] = content
        vectors = normalize(torch.from_numpy(rows).asinh(), dim=1)
        return to_device(vectors.float(), self._device), [False] * len(contents)

    def sparse(self, contents: Sequence[Content]) -> SparseRows | None:
        """Encode the contents as sparse rows, or return None if dense ones are as fast."""
        given = [content for content in contents if isinstance(content, Sparse)]
        sizes = np.array([len(content.indices) for content in given], np.int64)
        if len(given) < len(contents) or not 0 < sizes.sum() < _DENSEST * len(given) * self.width:
            return None
        columns = np.fromiter(chain.from_iterable(x.indices for x in given), np.int64)
        values = np.arcsinh(np.fromiter(chain.from_iterable(x.values for x in given), float))
        rows = np.repeat(np.arange(len(given)), sizes)
        values /= np.sqrt(np.bincount(rows, values**2)).clip(min=1e-12)[rows]
        parts = columns, values.astype(np.float32), sizes.cumsum() - sizes
        return SparseRows(*(to_device(torch.from_numpy(part), self._device) for part in parts))


class FoldedFeatures:
    """An encoder that hashes more than `MAX_WIDTH` features into `MAX_WIDTH` signed dimensions.

    That keeps cosines to within about 0.03, and the cost independent of the width.
    """

    width = MAX_WIDTH

    def __init__(self, features: int, device: torch.device) -> None:
        self.check, self._device = FeatureEncoder(features, device).check, device

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        rows = np.zeros((len(contents), MAX_WIDTH))
        for row, content in zip(rows, contents, strict=True):
            indices, values = non_zeros(content)
            hashes = indices.astype(np.uint64)
            for _ in range(2):
                hashes = (hashes + np.uint64(1)) * _MIXER
                hashes ^= hashes >> np.uint64(32)
            places, odd = np.divmod((hashes % np.uint64(2 * MAX_WIDTH)).astype(np.int64), 2)
            row[:] = np.bincount(places, np.arcsinh(values) * (1 - 2 * odd), MAX_WIDTH)
        vectors = normalize(torch.from_numpy(rows), dim=1)
        return to_device(vectors.float(), self._device), [False] * len(contents)

    def token_counts(self, contents: Sequence[Content]) -> list[int]:
        return [0] * len(contents)

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        return Encodings.whole(*self.encode(contents))


def non_zeros(content: Content) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the indices and values of a dense or sparse vector's non-zeros, in order."""
    values = np.asarray(content.values if isinstance(content, Sparse) else content, float)
    indices = content.indices if isinstance(content, Sparse) else range(len(values))
    places = np.asarray(indices, np.int64)
    order = places.argsort()
    order = order[values[order] != 0]
    return places[order], values[order]
