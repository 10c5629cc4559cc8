"""Variants of a domain, of kinds that users have and that public data lacks."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from sin.content import Sparse
from sin.encoders.features import FeatureEncoder
from sin.encoders.parts import Encodings
from sin.models.builtin.background import unit
from sin.models.builtin.items import (
    NO_TERMS,
    EncodedItems,
    WhitenedItems,
    nameless,
    read_items,
)
from sin.models.builtin.training.streams import Domain, Stream
from sin.models.sampling import draw, happens

_ITEMS_AN_INTENT = (25, 40, 40, 80)
_INTENT_PULLS = (0.3, 0.4, 0.55)  # of an item towards its intent's mean
_ROUNDS = 2  # of k-means
_WORDS_SHARE = 0.35  # of streams
_VOCABULARIES = (300, 500, 500, 900)
_PULLS = (0.0, 0.0, 0.3, 0.6, 1.2)  # of an item towards its labels' means
_FAMILY_PULLS = (0.0, 0.6, 1.2)  # and towards their families
_DECAYS = (0.0, 0.25, 0.5)  # how steeply the axes' scales fall
_NUISANCES = (0.0, 0.0, 0.5, 0.9)  # how much of an item is not about its labels


def varied(domain: Domain, others: EncodedItems) -> Domain:
    """Sometimes turn a domain into narrow intents, put it in a template, or give it a flag."""
    if happens(0.14):
        domain = as_intents(domain)
    count = len(domain.truth)
    if happens(0.07):
        vectors, parts, counts, cut = domain.items.encodings
        template = others.take([draw(range(len(others.terms)))] * count)
        vectors = normalize(vectors + draw((0.7, 1.5)) * template.encodings.vectors)
        parts, counts = _joined_parts(parts, counts, *template.encodings[1:3])
        terms = list(map(np.union1d, domain.items.terms, template.terms))
        domain = replace(domain, items=EncodedItems(Encodings(vectors, parts, counts, cut), terms))
    if happens(0.1):  # it takes the first label's place, and applies to about half of the items
        vectors, truth = domain.items.encodings.vectors, domain.truth.clone()
        leaning = vectors @ (vectors[draw(range(count))] - vectors.mean(0))
        leaning = leaning / leaning.std() + 0.6 * torch.randn(count).to(leaning)
        truth[:, 0] = leaning > leaning.quantile(draw((0.3, 0.5, 0.7)))
        domain = replace(domain, truth=truth)
    return domain


def with_mixed_items(stream: Stream) -> Stream:
    """Usually add some tested items that are about two things, and have the labels of both."""
    if happens(0.3):
        return stream
    items, count = stream.items, (len(stream.items) - stream.pool) // 20 + 1
    one, other = torch.randint(stream.pool, len(items), (2, count)).tolist()
    a, b = items.take(one), items.take(other)
    parts, counts = _joined_parts(a.parts, a.counts, b.parts, b.counts)
    vectors = stream.background.with_neighbours(unit(a.whitened + b.whitened))
    tensors = zip((items.vectors, items.parts, items.counts), (vectors, parts, counts), strict=True)
    vectors, parts, counts = map(torch.cat, tensors)
    items = WhitenedItems(
        vectors, parts, counts, [*items.terms, *map(np.union1d, a.terms, b.terms)]
    )
    truth = torch.cat([stream.truth, stream.truth[:, one] | stream.truth[:, other]], dim=1)
    return replace(stream, items=items, truth=truth)


def _joined_parts(
    parts: Tensor, counts: Tensor, more: Tensor, more_counts: Tensor
) -> tuple[Tensor, Tensor]:
    """Give each item its parts from both lists. Return them with their counts."""
    owners = torch.cat([torch.repeat_interleave(counts), torch.repeat_interleave(more_counts)])
    return torch.cat([parts, more])[owners.argsort(stable=True)], counts + more_counts


def as_intents(domain: Domain) -> Domain:
    """Relabel a domain by clusters that are drawn tighter, each named by one of its items."""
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


def as_own_vectors(domain: Domain) -> Domain:
    """Turn a domain's texts into vectors like users' own, whose labels have no names."""
    items = _bags_of_words(domain) if happens(_WORDS_SHARE) else _embeddings(domain)
    vectors = items.encodings.vectors
    names = nameless(len(domain.names.terms), vectors.shape[1], vectors.device)
    return Domain(items, domain.truth, names, named=False)


def _embeddings(domain: Domain) -> EncodedItems:
    """Imitate other encoders, which draw a label's items closer or stress what is irrelevant."""
    vectors, truth = domain.items.encodings.vectors, domain.truth.float()
    means = truth.T @ (vectors - vectors.mean(0)) / truth.sum(0).clamp(min=1)[:, None]
    shifts = draw(_PULLS) * means + draw(_FAMILY_PULLS) * _families(means)
    pulled = normalize(vectors + normalize(truth, p=1) @ shifts)
    factors = draw((3, 10, 30))
    axes = normalize(torch.randn(factors, vectors.shape[1]))
    nuisance = torch.randn(len(vectors), factors) @ axes * (draw(_NUISANCES) / factors**0.5)
    scales = torch.arange(1, vectors.shape[1] + 1) ** -draw(_DECAYS)
    vectors = normalize((pulled + nuisance.to(pulled)) * scales.to(pulled))
    return EncodedItems(Encodings.whole(vectors, [False] * len(vectors)), [NO_TERMS] * len(vectors))


def _families(means: Tensor) -> Tensor:
    """Draw (labels, width) directions that similar labels share, as all kinds of apple do."""
    heads = means[torch.randperm(len(means))[: max(len(means) // draw((3, 6, 12)), 2)]]
    return normalize(torch.randn(heads.shape)).to(heads)[(means @ normalize(heads).T).argmax(1)]


def _bags_of_words(domain: Domain) -> EncodedItems:
    """Turn texts into sparse vectors of the commonest terms, plain or weighted by rarity."""
    terms, uses = np.unique(np.concatenate(domain.items.terms), return_counts=True)
    kept = np.sort(np.argsort(-uses, kind="stable")[: draw(_VOCABULARIES)])
    rarity = np.log(len(domain.truth) / uses[kept]) / 10 + 0.1
    values = rarity if happens(0.5) else np.ones(len(kept))
    held = (np.flatnonzero(np.isin(terms[kept], own, kind="sort")) for own in domain.items.terms)
    bags = [Sparse(indices.tolist(), values[indices].tolist()) for indices in held]
    return read_items(FeatureEncoder(len(kept), domain.truth.device), bags)
