"""The meta-threshold of a head whose scores are probabilities."""

import torch
from torch import Tensor, nn

from sin.models.feedback.answers import ANSWER_FACTS, Scored
from sin.models.layers import perceptron

_FACTS = ANSWER_FACTS + 9
_RECALLS = (0.1, 0.3, 0.6)


def threshold_facts(answer_facts: Tensor, background: Scored, positives: Scored) -> Tensor:
    """(labels, facts), from the final head's logits. The first is the threshold in theory."""
    chances, order = background.logits.sigmoid().sort(dim=1, descending=True)
    shares = background.weights.gather(1, order) / background.weights.sum(1, keepdim=True)
    hits = (chances * shares).cumsum(1)
    rate = hits[:, -1:] + 1e-5
    # If scores are true probabilities, F1 is highest at a threshold of half that F1.
    best = (hits / (shares.cumsum(1) + rate)).amax(1).logit(eps=1e-3)
    mean = positives.mean(positives.logits)
    spread = (positives.mean((positives.logits - mean[:, None]).square()) + 0.1).sqrt()
    recall = positives.mean((2 * (positives.logits - best[:, None])).sigmoid())
    above = background.mean((2 * (background.logits - mean[:, None])).sigmoid()) + 1e-4
    facts = [best, rate[:, 0].log() / 2 + 2, (mean / 2).asinh(), spread.log(), 2 * recall - 1]
    own = torch.stack([*facts, above.log() / 2 + 2], dim=1)
    return torch.cat([own, (_quantiles(positives) / 2).asinh(), answer_facts], dim=1)


def _quantiles(positives: Scored) -> Tensor:
    """(labels, 3): the thresholds that would give each of `_RECALLS`, going by these positives."""
    logits, order = positives.logits.sort(dim=1, descending=True)
    weights = positives.weights.gather(1, order)
    ranks = (weights.cumsum(1) - weights / 2) / weights.sum(1, keepdim=True).clamp(min=1e-6)
    near = (-30 * (ranks[:, None] - ranks.new_tensor(_RECALLS)[:, None]).square()).exp()
    shares = near * weights[:, None]
    return (shares * logits[:, None]).sum(2) / shares.sum(2).clamp(min=1e-12)


class Threshold(nn.Module):
    """The logit from which a label is emitted. It is trained last, with all else frozen."""

    def __init__(self, facts: int = _FACTS) -> None:
        super().__init__()
        self.theory = nn.Parameter(torch.tensor(0.5))
        self.bias = nn.Parameter(torch.tensor(-0.7))
        self.weigh = perceptron(facts, 1)

    def forward(self, facts: Tensor) -> Tensor:
        return self.theory * facts[:, 0] + self.bias + self.weigh(facts)[:, 0]
