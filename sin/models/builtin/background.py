"""The background: a sample of the stream that says what is usual, and so what stands out."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.device import product
from sin.encoders.parts import MOST_PARTS, Encodings
from sin.models.backgrounds import BACKGROUND
from sin.models.builtin.items import NO_TERMS, EncodedItems, WhitenedItems
from sin.models.builtin.projection import Projection

# In units of the mean variance. Items are whitened mildly, which tames an encoder's few dominant
# axes. One view whitens much more.
_RIDGE, _VIEW_RIDGE = 12.0, 1.0
_SHARPNESS = 1.4  # of a neighbourhood, in units of the spread of cosines
# These replace `_RIDGE` and `_SHARPNESS` for a user's own vectors, whose widest axes are
# often irrelevant, as light and angle are in photos.
_VECTORS_RIDGE, _VECTORS_SHARPNESS = 2.0, 0.8
SAME = 0.97  # the cosine from which two items count as one
_NEAREST = 0.003  # the share of the background that says how novel a vector is
_LEAST_SAMPLE, _MOST_SAMPLE = 256, 1024


class Background:
    """The statistics of a sample of the stream, against which items are measured.

    `items` is the sample after whitening, and `whitened` its (background, width) unit vectors. The
    first `size` of them are the stream's own, and `sample` is a part that is enough for statistics.
    """

    @torch.no_grad()
    def __init__(
        self,
        own: EncodedItems | None,
        general: EncodedItems | None,
        named: bool = True,
        near: int | None = None,
        projection: Projection | None = None,
    ) -> None:
        """Fit the whitening to the stream's `own` items, blended with `general` ones.

        Those come from other streams. They fill a small sample up, and some always stay, to show
        that there are things which the stream is not about. `named` says whether label names share
        a space with the items. Only the first `near` items can be neighbours. A tuning's
        `projection` moves every vector before it is measured.
        """
        self.named, self.size = named, len(own.terms) if own else 0
        if general:
            count = len(general.terms)
            general = general.take(range(max(count - self.size, count // 4)))
        sample = EncodedItems.joined([each for each in (own, general) if each])
        self._projection = projection
        vectors, parts, *_ = self._projected(sample)
        self.own_vectors = vectors[: self.size]  # as the encoder gives them
        ridge, self._sharpness = (
            (_RIDGE, _SHARPNESS) if named else (_VECTORS_RIDGE, _VECTORS_SHARPNESS)
        )
        self.centre, self._parts_centre = vectors.mean(0), parts.mean(0)
        self._whitening = _power(_covariance(vectors), ridge, -0.5).to(vectors)
        self.whitened = self._whiten_vectors(vectors)
        self._near = self.whitened[:near]
        self._near_axes = self._near.T.contiguous()
        covariance = _covariance(self.whitened)
        self.covariance = covariance.to(vectors)
        self.precision = _power(covariance, _VIEW_RIDGE, -1).to(vectors)
        self.spread = float(covariance.norm()) + 1e-3  # of the cosine of two items
        self.items = self.whiten(sample)
        self.sample = self.items.span(0, min(max(self.size, _LEAST_SAMPLE), _MOST_SAMPLE))

    def whiten(self, encoded: EncodedItems) -> WhitenedItems:
        """Whiten items, and append to each the mean of its neighbours in the background."""
        vectors, parts, counts, _ = self._projected(encoded)
        # A zero vector stands for a name that shares no space with the items.
        absent = torch.linalg.vector_norm(vectors, dim=1) == 0
        parts = unit(parts - self._parts_centre)
        vectors = self.with_neighbours(self._whiten_vectors(vectors))
        if absent.any():
            parts[absent.repeat_interleave(counts)], vectors[absent] = 0, 0
        return WhitenedItems(vectors, parts, counts, encoded.terms)

    def with_neighbours(self, whitened: Tensor) -> Tensor:
        """Append the mean of each vector's neighbours: (items, width) -> (items, 2 * width).

        The weights are soft, because with "the ten nearest" a rounding error could move a score.
        """
        cosines = product(whitened, self._near)
        logits = duplicate_penalty(cosines).add_(cosines, alpha=self._sharpness / self.spread)
        return torch.cat([whitened, unit(product(logits.softmax(1), self._near_axes))], dim=1)

    def novelty(self, vectors: Tensor) -> Tensor:
        """Measure how much further than usual each vector is from its neighbours: (vectors,).

        It is zero if the background is mostly of other streams or of long texts, since no passage
        resembles those.
        """
        if self.size < _LEAST_SAMPLE or self.items.counts.median() == MOST_PARTS:
            return vectors.new_zeros(len(vectors))
        return (self._usual_nearness - self._nearness(vectors)).clamp(min=0)

    @cached_property
    def _usual_nearness(self) -> Tensor:
        return self._nearness(self.whitened[: self.size]).quantile(0.25)

    def _nearness(self, vectors: Tensor) -> Tensor:
        """Measure each vector's mean cosine to its nearest items: (vectors,)."""
        cosines, count = product(vectors, self.whitened), round(_NEAREST * len(self.whitened)) + 2
        return (cosines + duplicate_penalty(cosines)).clamp(min=0).topk(count).values.mean(1)

    def _projected(self, items: EncodedItems) -> Encodings:
        return self._projection.applied(items.encodings) if self._projection else items.encodings

    def _whiten_vectors(self, vectors: Tensor) -> Tensor:
        return unit(product(vectors - self.centre, self._whitening))  # which is symmetric


def unit(vectors: Tensor) -> Tensor:
    """Scale to unit length along the last axis, but leave a nearly zero vector nearly zero."""
    return normalize(vectors, dim=-1, eps=1e-3)


def duplicate_penalty(cosines: Tensor) -> Tensor:
    """Give the logit penalty that stops an item's own copy from being its neighbour."""
    return (cosines - SAME).clamp_(min=0).mul_(-1000)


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
    terms = np.concatenate([NO_TERMS, *sample.terms])
    _, places, uses = np.unique(terms, return_inverse=True, return_counts=True)
    is_shared, owners = uses[places] > 1, np.repeat(range(len(counts)), [*map(len, sample.terms)])
    shared = np.bincount(owners[is_shared], minlength=len(counts))
    scales = parts.abs().amax(1, keepdim=True).clamp(min=1e-2) / 127
    tensors = {
        BACKGROUND: vectors.half(),
        f"{BACKGROUND}.parts": (parts / scales).round().to(torch.int8),
        f"{BACKGROUND}.part_scales": scales.half(),
        f"{BACKGROUND}.part_counts": counts.int(),
        f"{BACKGROUND}.terms": torch.from_numpy(terms[is_shared]),
        f"{BACKGROUND}.term_counts": torch.tensor(shared, dtype=torch.int32),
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
