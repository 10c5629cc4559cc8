"""Labelled texts disguised as what public data lacks: narrow intents, and users' own vectors."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from sin.content import Sparse
from sin.encoders.features import FeatureEncoder
from sin.encoders.parts import Encodings
from sin.models.builtin.items import EncodedItems, nameless, read_items
from sin.models.builtin.terms import NO_TERMS
from sin.models.builtin.training.streams import Domain
from sin.models.sampling import draw, happens

_ITEMS_AN_INTENT = (25, 40, 40, 80)
_INTENT_PULLS = (0.3, 0.4, 0.55)  # of an item towards its intent's mean
_ROUNDS = 2  # of k-means


def as_intents(domain: Domain) -> Domain:
    """Clusters of the items, drawn tighter. Each is named by one of its own."""
    encodings = domain.items.encodings
    centred = normalize(encodings.vectors - encodings.vectors.mean(0))
    count = max(len(centred) // draw(_ITEMS_AN_INTENT), 2)
    seeds = torch.randperm(len(centred))[:count]
    means = centred[seeds]
    for _ in range(_ROUNDS):
        members = one_hot((centred @ normalize(means).T).argmax(1), count).float()
        means = members.T @ centred / members.sum(0).clamp(min=1)[:, None]
    vectors = normalize(encodings.vectors + draw(_INTENT_PULLS) * members @ normalize(means))
    items = EncodedItems(encodings._replace(vectors=vectors), domain.items.terms)
    codes = domain.names.take(range(2 * domain.truth.shape[1], len(domain.names.terms)))
    named = items.take((centred @ means.T).argmax(0).tolist())
    return Domain(items, members > 0, EncodedItems.joined([named, named, codes]), domain.named)


_WORDS_SHARE = 0.35  # of streams
_VOCABULARIES = (300, 500, 500, 900)
_PULLS = (0.0, 0.0, 0.3, 0.6, 1.2)  # of an item towards its labels' means
_KINSHIPS = (0.0, 0.6, 1.2)  # and towards their families
_DECAYS = (0.0, 0.25, 0.5)  # how steeply the axes' scales fall
_SETTINGS = (0.0, 0.0, 0.5, 0.9)  # how much of an item is not about its labels


def as_own_vectors(domain: Domain) -> Domain:
    items = _bags_of_words(domain) if happens(_WORDS_SHARE) else _embeddings(domain)
    vectors = items.encodings.vectors
    names = nameless(len(domain.names.terms), vectors.shape[1], vectors.device)
    return Domain(items, domain.truth, names, named=False)


def _embeddings(domain: Domain) -> EncodedItems:
    """Other encoders draw a label's items closer, or let what is beside the point stand out."""
    vectors, truth = domain.items.encodings.vectors, domain.truth.float()
    means = truth.T @ (vectors - vectors.mean(0)) / truth.sum(0).clamp(min=1)[:, None]
    shifts = draw(_PULLS) * means + draw(_KINSHIPS) * _families(means)
    pulled = normalize(vectors + normalize(truth, p=1) @ shifts)
    factors = draw((3, 10, 30))
    axes = normalize(torch.randn(factors, vectors.shape[1]))
    setting = torch.randn(len(vectors), factors) @ axes * (draw(_SETTINGS) / factors**0.5)
    scales = torch.arange(1, vectors.shape[1] + 1) ** -draw(_DECAYS)
    vectors = normalize((pulled + setting.to(pulled)) * scales.to(pulled))
    return EncodedItems(Encodings.whole(vectors, [False] * len(vectors)), [NO_TERMS] * len(vectors))


def _families(means: Tensor) -> Tensor:
    """(labels, width): a direction that similar labels share, as all kinds of apple do."""
    heads = means[torch.randperm(len(means))[: max(len(means) // draw((3, 6, 12)), 2)]]
    return normalize(torch.randn(heads.shape)).to(heads)[(means @ normalize(heads).T).argmax(1)]


def _bags_of_words(domain: Domain) -> EncodedItems:
    """Of the commonest terms, as ones or weighted by their rarity."""
    terms, uses = np.unique(np.concatenate(domain.items.terms), return_counts=True)
    kept = np.sort(np.argsort(-uses, kind="stable")[: draw(_VOCABULARIES)])
    rarity = np.log(len(domain.truth) / uses[kept]) / 10 + 0.1
    values = rarity if happens(0.5) else np.ones(len(kept))
    held = (np.flatnonzero(np.isin(terms[kept], own, kind="sort")) for own in domain.items.terms)
    bags = [Sparse(indices.tolist(), values[indices].tolist()) for indices in held]
    return read_items(FeatureEncoder(len(kept), domain.truth.device), bags)
