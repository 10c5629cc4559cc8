"""The background: a sample of the stream that says what is usual, and so what stands out."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.encoders.parts import MOST_PARTS, Encodings
from sin.models.backgrounds import BACKGROUND
from sin.models.builtin.items import NO_TERMS, EncodedItems, WhitenedItems

# In units of the mean variance. Items are whitened mildly, which tames an encoder's few dominant
# axes. One view whitens much more.
_RIDGE, _VIEW_RIDGE = 12.0, 1.0
_SHARPNESS = 1.4  # of a neighbourhood, in units of the spread of cosines
# These replace `_RIDGE` and `_SHARPNESS` for a user's own vectors, whose widest axes are
# often irrelevant, as light and angle are in photos.
_VECTORS_RIDGE, _VECTORS_SHARPNESS = 2.0, 0.8
_SAME = 0.97  # the cosine from which two items count as one
_NEIGHBOURHOODS = (0.003, 0.014, 0.06)  # the sizes of neighbourhoods, as shares of the background
_KERNEL_SHARPNESS, _KERNEL_RIDGE = 2.0, 1.0


class Background:
    """The statistics of a sample of the stream, against which items are measured.

    `items` is the sample itself after whitening, and `whitened` its (background, width) unit
    vectors.
    """

    @torch.no_grad()
    def __init__(
        self,
        sample: EncodedItems,
        named: bool = True,
        foreign: bool = False,
        near: int | None = None,
    ) -> None:
        """Fit the whitening to a sample.

        `named` says whether label names share a space with the items. A `foreign` sample comes from
        other streams. Only the first `near` items of the sample can be neighbours.
        """
        vectors, parts, *_ = sample.encodings
        self.named, self._foreign = named, foreign
        ridge, self._sharpness = (
            (_RIDGE, _SHARPNESS) if named else (_VECTORS_RIDGE, _VECTORS_SHARPNESS)
        )
        self._centre, self._parts_centre = vectors.mean(0), parts.mean(0)
        self._whitening = _power(_covariance(vectors), ridge, -0.5).to(vectors)
        self.whitened = self._whiten_vectors(vectors)
        self._near = self.whitened[:near]
        covariance = _covariance(self.whitened)
        self.covariance = covariance.to(vectors)
        self.precision = _power(covariance, _VIEW_RIDGE, -1).to(vectors)
        self.spread = float(covariance.norm()) + 1e-3  # of the cosine of two items
        self.items = self.whiten(sample)

    def whiten(self, encoded: EncodedItems) -> WhitenedItems:
        """Whiten items, and append to each the mean of its neighbours in the background."""
        vectors, parts, counts, _ = encoded.encodings
        whitened = self._whiten_vectors(vectors)
        around = self.neighbours(whitened @ self._near.T, self._sharpness) @ self._near
        # A zero vector stands for a name that shares no space with the items.
        present = vectors.any(1, keepdim=True)
        parts = unit(parts - self._parts_centre).mul_(present.repeat_interleave(counts, dim=0))
        return WhitenedItems(
            torch.cat([whitened, unit(around)], dim=1) * present, parts, counts, encoded.terms
        )

    def neighbours(self, cosines: Tensor, sharpness: float) -> Tensor:
        """Turn (items, background) cosines into weights that sum to one for each item.

        The weights are soft, because with "the ten nearest" a rounding error could move a score.
        """
        return duplicate_penalty(cosines).add_(cosines, alpha=sharpness / self.spread).softmax(1)

    def neighbour_similarity(self, vectors: Tensor) -> Tensor:
        """Measure each vector's mean cosine to its nearest items, at three scales: (vectors, 3)."""
        cosines = vectors @ self.whitened.T
        counts = [
            min(round(share * len(self.whitened)) + 2, len(self.whitened))
            for share in _NEIGHBOURHOODS
        ]
        nearest = (cosines + duplicate_penalty(cosines)).clamp(min=0).topk(counts[-1]).values
        return torch.stack([nearest[:, :count].mean(1) for count in counts], dim=1)

    @cached_property
    def sample_similarity(self) -> Tensor:
        """The `neighbour_similarity` of the background's own items: (background, 3)."""
        return self.neighbour_similarity(self.whitened)

    def novelty(self, vectors: Tensor) -> Tensor:
        """Measure how much further than usual each vector is from its neighbours: (vectors,).

        It is zero if the background is of other streams or of long texts, since no passage
        resembles those.
        """
        if self._foreign or self.items.counts.median() == MOST_PARTS:
            return vectors.new_zeros(len(vectors))
        return (
            self.sample_similarity[:, 0].quantile(0.25) - self.neighbour_similarity(vectors)[:, 0]
        ).clamp(min=0)

    @staticmethod
    def kernel(cosines: Tensor) -> Tensor:
        """Turn cosines into the values of a Gaussian kernel."""
        return ((cosines - 1) * _KERNEL_SHARPNESS).exp()

    @cached_property
    def kernel_inverse(self) -> Tensor:
        """The (background, background) map from targets to a kernel regression's weights."""
        gram = self.kernel(self.whitened @ self.whitened.T)
        gram.diagonal().add_(_KERNEL_RIDGE)
        return torch.cholesky_inverse(torch.linalg.cholesky(gram))

    def _whiten_vectors(self, vectors: Tensor) -> Tensor:
        return unit((vectors - self._centre) @ self._whitening)


def unit(vectors: Tensor) -> Tensor:
    """Scale to unit length along the last axis, but leave a nearly zero vector nearly zero."""
    return normalize(vectors, dim=-1, eps=1e-3)


def duplicate_penalty(cosines: Tensor) -> Tensor:
    """Give the logit penalty that stops an item's own copy from being its neighbour."""
    return (cosines - _SAME).clamp_(min=0).mul_(-1000)


def _covariance(vectors: Tensor) -> Tensor:
    """Compute the covariance in double precision on the CPU, so that all devices agree."""
    return torch.atleast_2d(vectors.cpu().double().T.cov(correction=0))


def _power(covariance: Tensor, ridge: float, exponent: float) -> Tensor:
    """Raise a regularised (width, width) covariance to a power."""
    variances, axes = torch.linalg.eigh(covariance)
    return axes * (variances / variances.mean().clamp(min=1e-9) + ridge) ** exponent @ axes.T


def packed(sample: EncodedItems) -> dict[str, Tensor]:
    """Turn a sample into the tensors that a model folder holds.

    A term that only one item has may be a person's name, and is left out.
    """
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
    """Read a sample back from a model folder's tensors."""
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
