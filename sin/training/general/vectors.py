"""Labelled texts, disguised as the kinds of vector that users bring."""

import numpy as np
import torch
from torch.nn.functional import normalize

from sin.content import Sparse
from sin.encoders.features import FeatureEncoder
from sin.encoders.parts import Parted
from sin.models.general.items import Read, nameless, read_items
from sin.models.general.terms import NO_TERMS
from sin.training.general.streams import Domain
from sin.training.sampling import draw, happens

_WORDS_SHARE = 0.35  # of streams
_VOCABULARIES = (300, 500, 500, 900)
_PULLS = (0.0, 0.0, 0.5, 1.0, 2.0)  # of an item towards its labels' means
_SETTINGS = (0.0, 0.0, 0.5, 0.9)  # how much of an item is not about its labels


def as_own_vectors(domain: Domain) -> Domain:
    items = _bags_of_words(domain) if happens(_WORDS_SHARE) else _embeddings(domain)
    vectors = items.parted.vectors
    names = nameless(len(domain.names.terms), vectors.shape[1], vectors.device)
    return Domain(items, domain.truth, names, named=False)


def _embeddings(domain: Domain) -> Read:
    """Other encoders draw a label's items closer, or mix in what light and angle are to photos."""
    vectors, truth = domain.items.parted.vectors, domain.truth.float()
    means = truth.T @ (vectors - vectors.mean(0)) / truth.sum(0).clamp(min=1)[:, None]
    pulled = normalize(vectors + draw(_PULLS) * normalize(truth, p=1) @ means)
    factors = draw((3, 10, 30))
    axes = normalize(torch.randn(factors, vectors.shape[1]))
    setting = torch.randn(len(vectors), factors) @ axes * (draw(_SETTINGS) / factors**0.5)
    vectors = normalize(pulled + setting.to(pulled))
    return Read(Parted.whole(vectors, [False] * len(vectors)), [NO_TERMS] * len(vectors))


def _bags_of_words(domain: Domain) -> Read:
    """Of the commonest terms, as ones or weighted by their rarity."""
    terms, uses = np.unique(np.concatenate(domain.items.terms), return_counts=True)
    kept = np.sort(np.argsort(-uses, kind="stable")[: draw(_VOCABULARIES)])
    rarity = np.log(len(domain.truth) / uses[kept]) / 10 + 0.1
    values = rarity if happens(0.5) else np.ones(len(kept))
    held = (np.flatnonzero(np.isin(terms[kept], own, kind="sort")) for own in domain.items.terms)
    bags = [Sparse(indices.tolist(), values[indices].tolist()) for indices in held]
    return read_items(FeatureEncoder(len(kept), domain.truth.device), bags)
