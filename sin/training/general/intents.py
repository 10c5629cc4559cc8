"""Made-up intents: many narrow labels of about one size, of which public data has few sets."""

import torch
from torch.nn.functional import normalize, one_hot

from sin.models.general.items import Read
from sin.training.general.streams import Domain
from sin.training.sampling import draw

_ITEMS_AN_INTENT = (25, 40, 40, 80)
_PULLS = (0.3, 0.4, 0.55)  # of an item towards its intent's mean
_ROUNDS = 2  # of k-means


def as_intents(domain: Domain) -> Domain:
    """Clusters of the items, drawn tighter. Each is named by one of its own."""
    parted = domain.items.parted
    centred = normalize(parted.vectors - parted.vectors.mean(0))
    count = max(len(centred) // draw(_ITEMS_AN_INTENT), 2)
    seeds = torch.randperm(len(centred))[:count]
    means = centred[seeds]
    for _ in range(_ROUNDS):
        members = one_hot((centred @ normalize(means).T).argmax(1), count).float()
        means = members.T @ centred / members.sum(0).clamp(min=1)[:, None]
    vectors = normalize(parted.vectors + draw(_PULLS) * members @ normalize(means))
    items = Read(parted._replace(vectors=vectors), domain.items.terms)
    codes = domain.names.take(range(2 * domain.truth.shape[1], len(domain.names.terms)))
    named = items.take((centred @ means.T).argmax(0).tolist())
    return Domain(items, members > 0, Read.joined([named, named, codes]), domain.named)
