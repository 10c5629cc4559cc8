"""From a ranking to a decision: calibration at the stream's prevalence, and the meta-threshold."""

import math

import torch
from torch import Tensor, nn

from sin.network.mixer import FACTS, Facts, rate_estimate
from sin.network.tensors import Linear, Support, perceptron

_FIT_FACTS = FACTS + 4


class Calibration(nn.Module):
    """Scales and shifts a head so that its sigmoid is the probability that the label applies."""

    def __init__(self) -> None:
        super().__init__()
        self.predict = perceptron(_FIT_FACTS, 3)

    def forward(
        self, background: Tensor, support: Support, head: Linear, mixed: Facts
    ) -> tuple[Linear, Tensor]:
        """Calibrated heads, and the facts that the meta-threshold reads."""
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
        return Linear(head.weights * scale[:, None], bias, head.mention * scale), facts


class MetaThreshold(nn.Module):
    """The logit from which a label is emitted. It is trained last, with all else frozen."""

    def __init__(self) -> None:
        super().__init__()
        self.predict = perceptron(_FIT_FACTS, 1, hidden=8)

    def forward(self, facts: Tensor) -> Tensor:
        """(labels, facts) -> (labels,)."""
        return self.predict(facts)[:, 0] - 2.0
