"""The background, a sample of the stream: it says what is usual, and so what stands out."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.encoders.parts import MOST_PARTS, Encodings
from sin.models.backgrounds import BACKGROUND
from sin.models.builtin.items import EncodedItems, WhitenedItems
from sin.models.builtin.terms import NO_TERMS

# In units of the mean variance. Items are whitened mildly, which tames an encoder's few dominant
# axes. One view whitens much more.
_RIDGE, _VIEW_RIDGE = 12.0, 1.0
_SHARPNESS = 1.4  # of a neighbourhood, in units of the spread of cosines
# In place of the first and the last of those, for a user's own vectors. Their widest axes are
# often beside the point, as light and angle are in photos.
_VECTORS_RIDGE, _VECTORS_SHARPNESS = 2.0, 0.8
_SAME = 0.97  # the cosine from which two items count as one
_REACHES = (0.003, 0.014, 0.06)  # shares of the background
_KERNEL_SHARPNESS, _KERNEL_RIDGE = 2.0, 1.0


class Background:
    @torch.no_grad()
    def __init__(
        self,
        sample: EncodedItems,
        named: bool = True,
        foreign: bool = False,
        near: int | None = None,
    ) -> None:
        """`named` says whether labels' names share a space with the items.

        A `foreign` sample is of other streams. Only its first `near` items can be neighbours.
        """
        vectors, parts, *_ = sample.encodings
        self.named, self._foreign = named, foreign
        ridge, self._sharpness = (
            (_RIDGE, _SHARPNESS) if named else (_VECTORS_RIDGE, _VECTORS_SHARPNESS)
        )
        self._centre, self._parts_centre = vectors.mean(0), parts.mean(0)
        self._whitening = _power(_covariance(vectors), ridge, -0.5).to(vectors)
        self.own = self._whitened(vectors)
        self._near = self.own[:near]
        covariance = _covariance(self.own)
        self.covariance = covariance.to(vectors)
        self.precision = _power(covariance, _VIEW_RIDGE, -1).to(vectors)
        self.spread = float(covariance.norm()) + 1e-3  # of the cosine of two items
        self.items = self.see(sample)

    def see(self, read: EncodedItems) -> WhitenedItems:
        vectors, parts, counts, _ = read.encodings
        own = self._whitened(vectors)
        around = self.neighbours(own @ self._near.T, self._sharpness) @ self._near
        # A zero vector stands for a name that shares no space with the items.
        present = vectors.any(1, keepdim=True)
        parts = unit(parts - self._parts_centre).mul_(present.repeat_interleave(counts, dim=0))
        return WhitenedItems(
            torch.cat([own, unit(around)], dim=1) * present, parts, counts, read.terms
        )

    def neighbours(self, cosines: Tensor, sharpness: float) -> Tensor:
        """(items, background) weights. With "the ten nearest", rounding could move a score."""
        return duplicate_penalty(cosines).add_(cosines, alpha=sharpness / self.spread).softmax(1)

    def reach(self, vectors: Tensor) -> Tensor:
        """(vectors, 3): the mean cosine to the nearest few items, and to ever more of them."""
        cosines = vectors @ self.own.T
        counts = [min(round(share * len(self.own)) + 2, len(self.own)) for share in _REACHES]
        nearest = (cosines + duplicate_penalty(cosines)).clamp(min=0).topk(counts[-1]).values
        return torch.stack([nearest[:, :count].mean(1) for count in counts], dim=1)

    @cached_property
    def own_reach(self) -> Tensor:
        return self.reach(self.own)

    def strangeness(self, vectors: Tensor) -> Tensor:
        """(vectors,): by how much they are further from their nearest items than most items are.

        It is zero beside a background of other streams or of long texts, which none resembles.
        """
        if self._foreign or self.items.counts.median() == MOST_PARTS:
            return vectors.new_zeros(len(vectors))
        return (self.own_reach[:, 0].quantile(0.25) - self.reach(vectors)[:, 0]).clamp(min=0)

    @staticmethod
    def kernel(cosines: Tensor) -> Tensor:
        return ((cosines - 1) * _KERNEL_SHARPNESS).exp()

    @cached_property
    def kernel_inverse(self) -> Tensor:
        """(background, background): from values at its items to a kernel regression's weights."""
        gram = self.kernel(self.own @ self.own.T)
        gram.diagonal().add_(_KERNEL_RIDGE)
        return torch.cholesky_inverse(torch.linalg.cholesky(gram))

    def _whitened(self, vectors: Tensor) -> Tensor:
        return unit((vectors - self._centre) @ self._whitening)


def unit(vectors: Tensor) -> Tensor:
    """Along the last axis. What is nearly zero stays so, and rounding gives it no direction."""
    return normalize(vectors, dim=-1, eps=1e-3)


def duplicate_penalty(cosines: Tensor) -> Tensor:
    """To add to logits, so that an item's own copy in the background tells nothing of it."""
    return (cosines - _SAME).clamp_(min=0).mul_(-1000)


def _covariance(vectors: Tensor) -> Tensor:
    """In double precision on the CPU, so that all devices agree."""
    return torch.atleast_2d(vectors.cpu().double().T.cov(correction=0))


def _power(covariance: Tensor, ridge: float, exponent: float) -> Tensor:
    variances, axes = torch.linalg.eigh(covariance)
    return axes * (variances / variances.mean().clamp(min=1e-9) + ridge) ** exponent @ axes.T


def packed(sample: EncodedItems) -> dict[str, Tensor]:
    """As a folder holds it. A term that only one item has may be a name, and is left out."""
    vectors, parts, counts, _ = sample.encodings
    terms, uses = np.unique(np.concatenate([NO_TERMS, *sample.terms]), return_counts=True)
    shared = [each[np.isin(each, terms[uses > 1], kind="sort")] for each in sample.terms]
    scales = parts.abs().amax(1, keepdim=True).clamp(min=1e-2) / 127
    tensors = {
        BACKGROUND: vectors.half(),
        f"{BACKGROUND}.parts": (parts / scales).round().to(torch.int8),
        f"{BACKGROUND}.part_scales": scales.half(),
        f"{BACKGROUND}.part_counts": counts.int(),
        f"{BACKGROUND}.terms": torch.from_numpy(np.concatenate(shared)),
        f"{BACKGROUND}.term_counts": torch.tensor(list(map(len, shared)), dtype=torch.int32),
    }
    return {name: value.cpu().contiguous() for name, value in tensors.items()}


def unpacked(tensors: Mapping[str, Tensor], device: torch.device) -> EncodedItems:
    vectors = tensors[BACKGROUND].to(device).float()
    parts = (
        tensors[f"{BACKGROUND}.parts"].to(device)
        * tensors[f"{BACKGROUND}.part_scales"].to(device).float()
    )
    counts = tensors[f"{BACKGROUND}.part_counts"].to(device).long()
    terms = [
        x.numpy()
        for x in tensors[f"{BACKGROUND}.terms"].split(tensors[f"{BACKGROUND}.term_counts"].tolist())
    ]
    if not len(vectors) == len(counts) == len(terms) or counts.sum() != len(parts):
        raise RuntimeError("the background's parts do not fit its items")
    return EncodedItems(Encodings(vectors, parts, counts, [False] * len(counts)), terms)
