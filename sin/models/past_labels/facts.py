"""What can be said of a label before it has a head. Each fact is scaled to about -1 to 1."""

import torch
from torch import Tensor

from sin.models.past_labels.space import Space
from sin.models.past_labels.tensors import Kin, Support

AMOUNT_FACTS = 5
KINSHIP_FACTS = 8
_NEAR = 30


def rate_estimate(support: Support) -> tuple[Tensor, Tensor]:
    """The logit of each label's rate among reviewed items, and how far to trust it (0 to 1)."""
    # Reviews count from the first positive on, so that one was certain.
    hits = (support.reviewed_positives - 1).clamp(min=0)
    misses = (support.reviewed - support.reviewed_positives).clamp(min=0)
    logit = ((hits + 0.3) / (misses + 2)).log()
    # Examples taught in a row say nothing of the rate, however complete each one is.
    return logit, ((hits + 0.1) / (hits + 1)) * (misses / (misses + 1))


def amount_facts(support: Support) -> Tensor:
    """(labels, AMOUNT_FACTS): how many examples there are, and what reviews say of the rate."""
    shots = support.positives.number
    rate, trust = rate_estimate(support)
    reviewed = support.passed_over.number.clamp(max=1)
    facts = [shots.log1p() - 2, 1 / shots.clamp(min=1), trust, reviewed, reviewed * (rate + 4) / 2]
    return torch.stack(facts, dim=1)


def kinship_facts(space: Space, support: Support, kin: Kin) -> Tensor:
    """(labels, KINSHIP_FACTS): how frequent the past labels are that each label resembles.

    Without reviews, this is all that hints at a label's rate.
    """
    rates, similarity, shots = space.past_rates, kin.similarity, support.positives.number[:, None]
    log_rates, shares = (rates / space.usual_rate).log(), rates / rates.sum()
    # The likelihood of the shots under each past label is tempered as their number grows.
    likely = (7 * similarity + kin.likelihood * shots * 5 / (shots + 5)).softmax(1)
    facts = [
        similarity.amax(1) * 2 - 1,
        similarity.topk(min(_NEAR, len(rates)), dim=1).values.mean(1) * 10 - 2,
        (support.names - space.extractor.name_centre).norm(dim=1) * 10 - 8,
        kin.neighbours @ log_rates / 2,
        (7 * similarity + shares.log()).logsumexp(1) - 0.5,
        similarity.relu() @ shares * 50 - 2,
        likely @ log_rates + 0.5,
        (likely * similarity).sum(1) * 4 - 1.5,
    ]
    return torch.stack(facts, dim=1).clamp(-4, 4)
