"""Statistics of a label's evidence, which the learner's small networks take as input.

Each such fact is scaled to about -1 to 1.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.models.past_labels.space import INPUT, Provenance, Space
from sin.models.past_labels.tensors import Kinship, Support

AMOUNT_FACTS = 5
KINSHIP_FACTS = 8
_NEAR = 30
_SOFTNESS = 0.02  # of a cosine


def rate_estimate(support: Support) -> tuple[Tensor, Tensor]:
    """Estimate the logit of each label's rate among reviewed items, and a trust of 0 to 1."""
    # Reviews count from the first positive on, so that one was certain.
    hits = (support.reviewed_positives - 1).clamp(min=0)
    misses = (support.reviewed - support.reviewed_positives).clamp(min=0)
    logit = ((hits + 0.3) / (misses + 2)).log()
    # Examples taught in a row say nothing of the rate, however complete each one is.
    return logit, ((hits + 0.1) / (hits + 1)) * (misses / (misses + 1))


def amount_facts(support: Support) -> Tensor:
    """Describe the number of examples and the reviewed rate, as (labels, AMOUNT_FACTS)."""
    shots = support.positives.number
    rate, trust = rate_estimate(support)
    reviewed = support.passed_over.number.clamp(max=1)
    facts = [shots.log1p() - 2, 1 / shots.clamp(min=1), trust, reviewed, reviewed * (rate + 4) / 2]
    return torch.stack(facts, dim=1)


def kinship_facts(space: Space, support: Support, kinship: Kinship) -> Tensor:
    """Describe how frequent the most similar past labels are, as (labels, KINSHIP_FACTS).

    Without reviews, this is all that hints at a label's rate.
    """
    rates, similarity, shots = (
        space.past_rates,
        kinship.similarity,
        support.positives.number[:, None],
    )
    log_rates, shares = (rates / space.usual_rate).log(), rates / rates.sum()
    # The likelihood of the shots under each past label is tempered as their number grows.
    likely = (7 * similarity + kinship.likelihood * shots * 5 / (shots + 5)).softmax(1)
    facts = [
        similarity.amax(1) * 2 - 1,
        similarity.topk(min(_NEAR, len(rates)), dim=1).values.mean(1) * 10 - 2,
        (support.names - space.extractor.name_centre).norm(dim=1) * 10 - 8,
        kinship.neighbours @ log_rates / 2,
        (7 * similarity + shares.log()).logsumexp(1) - 0.5,
        similarity.relu() @ shares * 50 - 2,
        likely @ log_rates + 0.5,
        (likely * similarity).sum(1) * 4 - 1.5,
    ]
    return torch.stack(facts, dim=1).clamp(-4, 4)


def rarity_facts(space: Space, support: Support) -> Tensor:
    """Describe how rare each label is in the background, as (labels, KINSHIP_FACTS).

    A folder of format 3 for any domain reads these in place of `kinship_facts`, as its past labels
    belong to other domains. If a tenth of the background is as near a label as its shots are, the
    label is not rare.
    """
    positives, background = support.positives, space.directions
    shots = normalize(space.split(positives.items)[INPUT], dim=2) * positives.present[..., None]
    names, sums = space.extractor.label_vectors(support.names), shots.sum(1)
    # A shot is scored by the others alone, as an unseen item would be.
    others = (sums[:, None] - shots, (sums + 2 * names)[:, None] - shots, names[:, None])
    facts = []
    for rest, whole in zip(others, (sums, sums + 2 * names, names), strict=True):
        own = (normalize(rest, dim=2) * shots).sum(2)
        stream = normalize(whole, dim=1) @ background.T
        above = ((stream[:, None] - own[..., None]) / _SOFTNESS).sigmoid().mean(2)
        facts += [positives.mean((above + 1 / len(background)).log()) / 2 + 2]
        facts += [positives.mean(own) * 4 - 1.5] if rest is others[1] else []
    facts += [(stream.topk(max(len(background) // 20, 1)).values.mean(1) - 0.2) * 8]
    of_stream = (0.0, 0.0, 0.0)  # only a background from the stream itself can tell these
    if space.origin is Provenance.CALIBRATED:
        of_stream = (*space.clustering, math.log(len(background)) / 2 - 3)
    return torch.stack([*facts, *(torch.full_like(facts[0], x) for x in of_stream)], dim=1)
