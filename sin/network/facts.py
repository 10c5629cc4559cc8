"""What can be said of a label before it has a head. Each fact is scaled to about -1 to 1."""

import torch
from torch import Tensor

from sin.network.space import Space
from sin.network.tensors import Support

AMOUNT_FACTS = 4
KINSHIP_FACTS = 8
_NEAR = 30


def rate_estimate(support: Support) -> tuple[Tensor, Tensor]:
    """The logit of each label's rate among reviewed items, and how far to trust it (0 to 1)."""
    hits = support.reviewed_positives
    misses = (support.reviewed - hits).clamp(min=0)
    logit = ((hits + 0.1) / (misses + 5)).log()
    # Examples taught in a row say nothing of the rate, however complete each one is.
    return logit, (hits / (hits + 1)) * (misses / (misses + 5))


def amount_facts(support: Support) -> Tensor:
    """(labels, AMOUNT_FACTS): how many shots there are, and what reviews say of the rate."""
    shots = support.positives.number
    rate, trust = rate_estimate(support)
    return torch.stack(
        [shots.log1p() - 2, 1 / shots.clamp(min=1), trust, trust * (rate + 4) / 2], 1
    )


def kinship_facts(space: Space, support: Support, similarity: Tensor, neighbours: Tensor) -> Tensor:
    """(labels, KINSHIP_FACTS): how frequent the past labels are that each label resembles.

    Without reviews, this is all that hints at a label's rate. `similarity` (of names) and
    `neighbours` (weights that sum to one) are (labels, past).
    """
    shots, rates = support.positives, space.past_rates
    log_rates, shares = rates.log(), rates / rates.sum()
    # The likelihood of the shots under each past label, tempered as their number grows.
    ratios = (space.past_probabilities(shots.items) + 1e-6).log() - log_rates
    likelihood = (ratios * shots.present[..., None]).sum(1) * 5 / (shots.number[:, None] + 5)
    kin = (7 * similarity + likelihood).softmax(1)
    facts = [
        similarity.amax(1) * 2 - 1,
        similarity.topk(min(_NEAR, len(rates)), dim=1).values.mean(1) * 10 - 2,
        (support.names - space.extractor.name_centre).norm(dim=1) * 10 - 8,
        (neighbours @ log_rates + 4) / 2,
        (7 * similarity + shares.log()).logsumexp(1) - 0.5,
        similarity.relu() @ shares * 50 - 2,
        kin @ log_rates + 4.5,
        (kin * similarity).sum(1) * 4 - 1.5,
    ]
    return torch.stack(facts, dim=1).clamp(-4, 4)
