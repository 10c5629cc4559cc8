"""The frozen view of items: an extractor's outputs, measured against the background sample."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.network.extractor import Extractor

ACTIVITY_WIDTH = 3


class Views(NamedTuple):
    """All that can be known of items before any meta-learned weight is applied."""

    blocks: Tensor  # (items, inputs + past + label_width), centred on the background
    levels: Tensor  # (items, 3, label_width), what each inference level starts from
    activity: Tensor  # (items, ACTIVITY_WIDTH), how strongly the past labels respond

    def take(self, rows: Tensor) -> "Views":
        return Views(*(part[rows] for part in self))


class Space:
    """Three blocks describe an item: its input, the past labels' response, and its latent vector.

    Each block is centred on the background and scaled to a mean variance of one.
    """

    INPUT, PAST, LATENT = range(3)

    @torch.no_grad()
    def __init__(self, extractor: Extractor, background: Tensor, text: bool) -> None:
        self.extractor = extractor
        self.text = text
        past, label_width = extractor.past_vectors.shape
        self.widths = [background.shape[1], past, label_width]
        self.past_rates = extractor(background)[1].sigmoid().mean(0).clamp(min=1e-5)

        raw = self._raw(background)
        self._centre = raw.blocks.mean(0)
        self._scale = torch.cat(
            [
                block.var(0).mean().sqrt().clamp(min=1e-6).expand(block.shape[1])
                for block in raw.blocks.split(self.widths, dim=1)
            ]
        )
        self._activity_centre = raw.activity.mean(0)
        self.background = self._standardise(raw)
        self._spectra = [_spectrum(b) for b in self.background.blocks.split(self.widths, dim=1)]

    @torch.no_grad()
    def views(self, inputs: Tensor) -> Views:
        """(items, inputs) unit vectors -> their views."""
        return self._standardise(self._raw(inputs))

    def whiten(self, vectors: Tensor, block: int, ridge: Tensor) -> Tensor:
        """(..., block width) times ridge * inverse(background covariance + ridge)."""
        axes, variances = self._spectra[block]
        return vectors - (vectors @ axes * (variances / (variances + ridge))) @ axes.T

    def past_probabilities(self, items: Tensor) -> Tensor:
        """(..., width) representations -> (..., past), the extractor's predictions for them."""
        block = slice(self.widths[self.INPUT], sum(self.widths[: self.LATENT]))
        return (items[..., block] * self._scale[block] + self._centre[block]).square()

    def past_heads(self) -> tuple[Tensor, Tensor]:
        """The extractor's own logits, as (past, blocks) weights and (past,) biases."""
        vectors = self.extractor.past_vectors
        weights = torch.nn.functional.pad(vectors, (sum(self.widths[: self.LATENT]), 0))
        return weights * self._scale, weights @ self._centre + self.extractor.past_bias.detach()

    def _raw(self, inputs: Tensor) -> Views:
        latent, logits = self.extractor(inputs)
        vectors = self.extractor.past_vectors
        probabilities = logits.sigmoid()
        # The root evens out the variance of frequent and rare labels.
        response = torch.nn.functional.logsigmoid(logits).mul(0.5).exp()
        levels = [latent, normalize(latent @ vectors.T, dim=1) @ vectors, probabilities @ vectors]
        activity = [
            (probabilities.sum(1) + 1e-3).log(),
            (probabilities.amax(1) + 1e-3).log(),
            inputs.abs().sum(1).log1p(),
        ]
        return Views(
            torch.cat([inputs, response, latent], dim=1),
            normalize(torch.stack(levels, dim=1), dim=2),
            torch.stack(activity, dim=1),
        )

    def _standardise(self, raw: Views) -> Views:
        blocks = (raw.blocks - self._centre) / self._scale
        return Views(blocks, raw.levels, raw.activity - self._activity_centre)


def _spectrum(block: Tensor) -> tuple[Tensor, Tensor]:
    """Principal axes and their variances, in double precision so that all devices agree."""
    _, singular, axes = torch.linalg.svd(block.cpu().double(), full_matrices=False)
    return axes.T.contiguous().to(block), (singular.square() / len(block)).to(block)
