"""From a ranking to a decision: calibration at the stream's prevalence, and the meta-threshold."""

import math

import torch
from torch import Tensor, nn

from sin.network.facts import AMOUNT_FACTS, rate_estimate
from sin.network.mixer import FACTS, Facts
from sin.network.tensors import Linear, Support, perceptron


class Calibration(nn.Module):
    """Scales and shifts a head so that its sigmoid is the probability that the label applies."""

    def __init__(self) -> None:
        super().__init__()
        self.predict = perceptron(FACTS + 4, 3)

    def forward(self, background: Tensor, support: Support, head: Linear, mixed: Facts) -> Linear:
        logits = head.logits(background)
        level = logits.logsumexp(0) - math.log(len(background))
        margin = support.positives.mean(head.example_logits(support.positives)) - level
        fit = torch.stack([margin, mixed.unseen_shot, level - logits.mean(0), logits.std(0)], dim=1)
        facts = torch.cat([mixed.table, fit.asinh() - 1], dim=1)

        log_scale, shift, towards_shots = self.predict(facts).unbind(1)
        rate, trust = rate_estimate(support)
        scale = log_scale.exp()
        # By Bayes' rule, the logit is the evidence against the background plus the rate's logit.
        prior = trust * rate - (1 - trust) * 4
        # All items of a domain that the background lacks outscore it. There the shots set the bar.
        bar = level + towards_shots * mixed.unseen_shot
        bias = scale * (head.bias - bar) + prior + shift
        return Linear(head.weights * scale[:, None], bias, head.mention * scale)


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
