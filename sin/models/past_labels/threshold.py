"""From a ranking to a decision: calibration at the stream's prevalence, and the meta-threshold."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from sin.models.layers import perceptron, zeroed
from sin.models.past_labels.facts import AMOUNT_FACTS, amount_facts, rate_estimate
from sin.models.past_labels.mixer import FACTS, Facts
from sin.models.past_labels.space import Space
from sin.models.past_labels.tensors import Linear, Support

_ITERATIONS = 5


class ProbabilityScaling(nn.Module):
    """Scales and shifts a head so that its sigmoid is the probability that the label applies."""

    def __init__(self) -> None:
        super().__init__()
        self.usual = zeroed(AMOUNT_FACTS, 4)
        self.predict = perceptron(FACTS + 4, 4)

    def forward(self, space: Space, support: Support, head: Linear, mixed: Facts) -> Linear:
        logits = head.logits(space.background)
        level = _log_mean_exp(logits)
        margin = support.positives.mean(head.example_logits(support.positives)) - level
        fit = torch.stack([margin, mixed.unseen_shot, level - logits.mean(0), logits.std(0)], dim=1)
        facts = torch.cat([mixed.table, fit.asinh() - 1], dim=1)
        gates = self.usual(amount_facts(support)) + self.predict(facts)
        log_scale, shift, towards_shots, belief = gates.unbind(1)
        scale = log_scale.exp()

        # By Bayes' rule, the logit is the evidence against the background plus the rate's logit.
        # All items of a domain that the background lacks outscore it. There the shots set the bar.
        bar = level + towards_shots * mixed.unseen_shot
        guessed = space.expected_rate.logit() + shift - scale * bar
        rate, trust = rate_estimate(support)
        odds = trust * belief.exp()
        offset = torch.lerp(guessed, offset_for(scale * logits, rate), odds / (odds + 1 - trust))
        return Linear(
            head.weights * scale[:, None], scale * head.bias + offset, head.mention * scale
        )


def offset_for(logits: Tensor, rate: Tensor) -> Tensor:
    """What to add to (items, labels) logits so that each mean probability has the logit `rate`."""
    offset = rate - _log_mean_exp(logits)
    for _ in range(_ITERATIONS):
        yes, no = (_log_mean_exp(logsigmoid(sign * (logits + offset))) for sign in (1, -1))
        offset = offset + 1.5 * (rate - (yes - no))  # the slope is at most 1, so this converges
    return offset


def _log_mean_exp(values: Tensor) -> Tensor:
    return values.logsumexp(0) - math.log(len(values))


class MetaThreshold(nn.Module):
    """The logit from which a label is emitted. It is trained last, with all else frozen.

    Scores are calibrated, so the best threshold depends only on how good they are, and that
    follows the amount of evidence. Given facts that tell labels apart, it memorises them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(AMOUNT_FACTS))
        self.bias = nn.Parameter(torch.tensor(-2.0))

    def forward(self, amounts: Tensor) -> Tensor:
        """(labels, AMOUNT_FACTS) -> (labels,)."""
        return amounts @ self.weights + self.bias
