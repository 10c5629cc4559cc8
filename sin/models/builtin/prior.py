"""A label's few-shot head: a meta-learned mix of its views, scaled to give probabilities."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sin.models.builtin.views import BASE, FLOORS, NAME, NAME_WORDS, VIEWS
from sin.models.feedback.answers import Scored
from sin.models.layers import perceptron, zero_linear

_AMOUNTS = 7
_FACTS = _AMOUNTS + 4 * VIEWS
_SHOTS_READ = 16  # one by one; further ones count through their mean
_LEVELS = (0.25, 0.5, 0.75, 1.0)  # on the way from the background's mean to the shots'
_BOUNDS = 5
_MIX_FACTS = _AMOUNTS + len(_LEVELS) + 2 * _BOUNDS + 5


class Standardiser(NamedTuple):
    """The mean and the spread of each label's views on the background: (labels, 1, VIEWS)."""

    centre: Tensor
    spread: Tensor

    @classmethod
    def of(cls, scores: Tensor, weights: Tensor) -> "Standardiser":
        """Fit to (labels, items, VIEWS) scores with (labels, items) weights that sum to one."""
        centre = weights[:, None] @ scores
        variance = weights[:, None] @ (scores - centre).square()
        return cls(centre, (variance + scores.new_tensor(FLOORS).square()).sqrt())

    def of_label(self, row: int) -> "Standardiser":
        return Standardiser(self.centre[row, None], self.spread[row, None])

    def __call__(self, scores: Tensor) -> Tensor:
        return (scores - self.centre) / self.spread


class PriorInputs(NamedTuple):
    """All that the prior reads of some labels. None of it depends on the encoder's axes."""

    facts: Tensor  # (labels, _FACTS)
    shots: Tensor  # (labels, _SHOTS_READ, VIEWS), each scored without itself
    shot_weights: Tensor  # (labels, _SHOTS_READ)
    background: Tensor  # (labels, items, VIEWS)
    weights: Tensor  # (labels, items)

    @classmethod
    def of(
        cls, shots: Sequence[Tensor], background: Tensor, weights: Tensor, own: int
    ) -> "PriorInputs":
        """Summarise the standardised scores of each label's shots and of the background.

        `shots` are (shots, VIEWS) each, and `background` is (labels, items, VIEWS). Each label's
        `weights` sum to one. The first `own` items are the stream's. If the general ones after them
        score far lower, the label may well cover much of the stream.
        """
        number = background.new_tensor(list(map(len, shots)))
        amounts = [number.log1p() - 1.8, 2 / (number + 1) - 0.3, number == 0, number == 1]
        general = background[:, own:, [BASE, NAME]].sum(1) / max(background.shape[1] - own, 1)
        amounts += [number * 0 + math.log1p(own / 30) / 2 - 1.5, *general.asinh().unbind(1)]
        soft = [(each / 2).asinh() for each in shots]
        mean = torch.stack([x.sum(0) for x in soft]) / number.clamp(min=1)[:, None]
        squares = torch.stack([(x - m).square().sum(0) for x, m in zip(soft, mean, strict=True)])
        facts = [
            torch.stack(amounts, dim=1),
            mean - 0.7,
            ((squares + 0.2) / (number[:, None] + 1)).sqrt() * 2 - 1,
            (weights[:, None] @ (background.square() * background))[:, 0].asinh() - 1,
            (weights[:, None] @ (background * background[..., BASE, None]))[:, 0] * 2 - 1,
        ]
        read = torch.stack([pad(x, (0, 0, 0, _SHOTS_READ - len(x))) for x in shots])
        present = torch.arange(_SHOTS_READ, device=number.device) < number[:, None]
        return cls(torch.cat(facts, dim=1), read, present.float(), background, weights)


class ViewMix(NamedTuple):
    """Few-shot heads, as linear functions of the standardised views."""

    weights: Tensor  # (labels, VIEWS)
    bias: Tensor  # (labels,)

    def of_label(self, row: int) -> "ViewMix":
        return ViewMix(self.weights[row, None], self.bias[row, None])

    def scored(self, views: Tensor, weights: Tensor) -> Scored:
        """Apply the heads to (labels, items, VIEWS) scores with (labels, items) weights."""
        logits = (views @ self.weights[..., None])[..., 0] + self.bias[:, None]
        return Scored(logits, views, weights)


class Prior(nn.Module):
    """The network that weighs a label's views by how they score its held-out shots."""

    def __init__(self) -> None:
        super().__init__()
        self.usual = zero_linear(_AMOUNTS, VIEWS)  # linear, and trained without weight decay
        self.weigh = perceptron(_FACTS, VIEWS)
        self.usual_scale = zero_linear(_MIX_FACTS, 3)
        self.weigh_scale = perceptron(_MIX_FACTS, 3)
        self.weigh_rate = perceptron(_FACTS, 1)

    def forward(self, inputs: PriorInputs) -> ViewMix:
        amounts = inputs.facts[:, :_AMOUNTS]
        weights = (1 + self.usual(amounts) + 3 * self.weigh(inputs.facts)) * (2 / VIEWS)
        mix = ViewMix(weights, torch.zeros_like(weights[:, 0]))
        background = mix.scored(inputs.background, inputs.weights)
        shots = mix.scored(inputs.shots, inputs.shot_weights)
        facts = torch.cat([amounts, _mix_facts(background, shots)], dim=1)
        log_scale, shift, towards = (self.usual_scale(facts) + self.weigh_scale(facts)).unbind(1)
        scale = log_scale.clamp(-3, 3).exp()
        # A domain that the background lacks outscores it throughout, so the shots set the level.
        level = towards * shots.mean(shots.logits)
        shift = 2 * shift + self.weigh_rate(inputs.facts)[:, 0]
        return ViewMix(weights * scale[:, None], shift - 5 - scale * level)


@torch.no_grad()
def _mix_facts(background: Scored, shots: Scored) -> Tensor:
    """Describe where the shots rank among the background, which hints at the label's rate."""
    spread = (background.mean(background.logits.square()) + 1e-3).sqrt()[:, None]
    stream, own = background.logits / spread, shots.logits / spread
    mean, squares = shots.mean(own), stream.square()
    facts = [
        mean.asinh() - 1.5,
        (shots.mean((own - mean[:, None]).square()) + 0.1).log() / 2,
        spread[:, 0].log(),
        background.mean(squares * stream).asinh() - 1,
        (background.mean(squares.square()) + 1).log() - 2,
    ]
    levels = _above(mean[:, None] * mean.new_tensor(_LEVELS), stream, background.weights)
    pairs = (own, stream), (shots.views[..., NAME_WORDS], background.views[..., NAME_WORDS])
    bounds = (_rate_bounds(x, y, shots.weights, background.weights) for x, y in pairs)
    return torch.cat([torch.stack(facts, dim=1), levels / 2 + 2, *bounds], dim=1)


def _above(levels: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """Give the log of the share of (labels, items) scores above each of (labels, levels)."""
    above = (scores[:, None] - levels[..., None]).mul_(5).clamp_(-15, 15).sigmoid_()
    return ((above @ weights[..., None])[..., 0] + 7e-4).log()


def _rate_bounds(shots: Tensor, stream: Tensor, present: Tensor, weights: Tensor) -> Tensor:
    """Summarise the logs of the upper bounds that the shots put on a label's rate.

    If half the shots outscore 99% of the stream, the rate is at most about 2%. Each shot gives such
    a bound. The result is (labels, _BOUNDS).
    """
    above = _above(shots, stream, weights).masked_fill(present == 0, 1).sort(1).values
    count = present.sum(1, keepdim=True)
    ranks = torch.arange(1, shots.shape[1] + 1, device=shots.device) / (count + 1)
    bounds, absent = above - ranks.log(), -30 * (1 - present)
    pulls = [*(-20 * (ranks - x).square() for x in (0.15, 0.4, 0.65, 0.9)), -3 * bounds]
    return torch.stack([((x + absent).softmax(1) * bounds).sum(1) for x in pulls], 1) / 2 + 1.5
