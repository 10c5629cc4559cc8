"""The small network that tuning puts over vectors whose encoder has no weights to tune."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import gelu, normalize

from sin.encoders.parts import Encodings

PROJECTION = "projection."  # the prefix of its tensors, among those of a tuning
_HIDDEN = 256
# Each layer's weights are scaled, so that a step of training does about as much at any width.
_INNER_GAIN, _OUTER_GAIN = 500.0, 0.6
_SEEN_SHARE = 0.5  # of the change, for a vector that was tuned on and would look too easy


class Projection(NamedTuple):
    """A residual network with one hidden layer. `seen` has the keys of the vectors it learnt."""

    centre: Tensor  # (width,)
    inner: Tensor  # (width, hidden)
    outer: Tensor  # (hidden, width)
    seen: Tensor

    @classmethod
    def untrained(cls, vectors: Tensor, chance: torch.Generator) -> Self:
        """Make a network for vectors like these, which changes nothing yet."""
        centre, width = vectors.mean(0), vectors.shape[1]
        inner = torch.randn(width, _HIDDEN, generator=chance).to(vectors) * width**0.5 / _INNER_GAIN
        return cls(centre, inner, vectors.new_zeros(_HIDDEN, width), vector_keys(vectors[:0]))

    def trainable(self) -> list[Tensor]:
        return [self.inner.requires_grad_(), self.outer.requires_grad_()]

    def change(self, vectors: Tensor) -> Tensor:
        """Give what the network adds to (items, width) vectors."""
        centred, root = vectors - self.centre, len(self.centre) ** 0.5
        hidden = gelu(normalize(centred, dim=1) @ self.inner * (_INNER_GAIN / root))
        return hidden @ self.outer * centred.norm(dim=1, keepdim=True) * (_OUTER_GAIN / root)

    def applied(self, encodings: Encodings) -> Encodings:
        """Move the items' vectors, each of which is its own single part. Zero stays zero."""
        vectors = encodings.vectors
        shares = torch.where(torch.isin(vector_keys(vectors), self.seen), _SEEN_SHARE, 1.0)
        change = self.change(vectors) * (shares * vectors.any(1))[:, None]
        return Encodings.whole(normalize(vectors + change, dim=1), encodings.cut)


def vector_keys(vectors: Tensor) -> Tensor:
    """Hash (items, width) vectors, as a background stores them, to one number each."""
    factors = torch.arange(1, vectors.shape[1] + 1, device=vectors.device) * 2_654_435_761 % 2**31
    return (vectors.half().view(torch.int16) * factors).sum(1)
