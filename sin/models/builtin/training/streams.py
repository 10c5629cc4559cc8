"""Simulated streams to train on, made from labelled texts.

A stream is a whole domain, a narrow queue within it, or its labels joined into topics. A domain can
first be turned into what public data lacks: narrow intents, or users' own vectors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from sin.content import Sparse
from sin.data.dataset import Dataset
from sin.encoders import SentenceEncoder
from sin.encoders.features import FeatureEncoder
from sin.encoders.parts import Encodings
from sin.models.builtin.background import Background
from sin.models.builtin.items import (
    NO_TERMS,
    EncodedItems,
    WhitenedItems,
    nameless,
    read_items,
    read_names,
)
from sin.models.sampling import draw, happens, shuffled, where

_FEWEST_USES = 10  # of a label, in a whole stream
_QUEUE_SHARE, _TOPIC_SHARE = 0.1, 0.21  # of streams
_VAGUE_SHARE = 0.6  # of the streams of topics
_POOL, _TESTED = 2048, 1500
_SMALL_BACKGROUNDS = (60, 200, 600)
_SUFFIXES = ("questions", "issues", "related", "other", "requests", "v2", "team", "new")
_CODES = ("P2", "team-blue", "L17", "cat_04", "misc", "queue 3", "A", "x-209", "urgent", "tier1")

_ITEMS_AN_INTENT = (25, 40, 40, 80)
_INTENT_PULLS = (0.3, 0.4, 0.55)  # of an item towards its intent's mean
_ROUNDS = 2  # of k-means


@dataclass(frozen=True)
class Domain:
    """Labelled texts, encoded once."""

    items: EncodedItems
    truth: Tensor  # (items, labels)
    names: EncodedItems  # the labels' names, then each with a suffix, then names that say nothing
    named: bool = True  # whether those share a space with the items

    @classmethod
    def of(cls, data: Dataset, encoder: SentenceEncoder) -> Self:
        data = data.with_labels(np.array(data.labels)[data.truth.sum(0) >= _FEWEST_USES].tolist())
        suffixed = [f"{x} {_SUFFIXES[i % len(_SUFFIXES)]}" for i, x in enumerate(data.labels)]
        names = read_names(encoder, [*data.labels, *suffixed, *_CODES])
        truth = torch.from_numpy(data.truth).to(encoder.device)
        return cls(read_items(encoder, data.contents), truth, names)


@dataclass(frozen=True)
class Stream:
    """A simulated stream. Its first `pool` items teach, and the others test."""

    background: Background
    items: WhitenedItems
    pool: int
    truth: Tensor  # (labels, items)
    names: WhitenedItems  # as in `Domain`
    columns: Tensor  # (labels,), the domain's label that each is named after

    @property
    def usual(self) -> float:
        """The mean number of a label's positives among the tested items."""
        return float(self.truth[:, self.pool :].sum(1).float().mean())

    def labels(self, count: int, shots: int = 5) -> tuple[Tensor, list[WhitenedItems]]:
        """Draw labels that have `shots` positives, if any has, and a name for each.

        Some names have a suffix, are another label's or say nothing, as people's names do.
        """
        uses = self.truth[:, : self.pool].sum(1)
        eligible = shuffled(where(uses >= min(shots, int(uses.max()))))
        labels = eligible[torch.arange(count) % len(eligible)]
        known = (len(self.names) - len(_CODES)) // 2
        rows = [
            draw([*[x] * (15 if shots else 300), *[x + known] * 2, *others])
            for x in self.columns[labels].tolist()
            for others in [[draw(range(known)), *[draw(range(2 * known, len(self.names)))] * 2]]
        ]
        return labels, [self.names.take([row]) for row in rows]


def sample_stream(
    domain: Domain, foreign: EncodedItems | None, near: int | None = None
) -> Stream | None:
    """Draw a stream from a domain, or None if it comes out too small.

    Its background is of its own items, unless a `foreign` one is given.
    """
    truth, columns = domain.truth, torch.arange(domain.truth.shape[1], device=domain.truth.device)
    rows = torch.randperm(len(truth), device=truth.device)
    if happens(_QUEUE_SHARE):
        columns = truth.sum(0).sqrt().multinomial(min(draw((4, 10, 25, 40)), len(columns)))
        truth = truth[:, columns]
        unrelated = torch.rand(len(rows)).to(rows.device) < draw((0.0, 0.0, 0.1, 0.3))
        rows = rows[truth[rows].any(1) | unrelated]
    elif len(columns) > 20 and happens(_TOPIC_SHARE):
        truth, columns = _topics(domain, draw((8, 12, 20)))
    pool = min(len(rows) * 3 // 5, _POOL)
    rows = rows[: pool + _TESTED]
    truth = truth[rows].T
    usable = (truth[:, :pool].sum(1) >= 6) & (truth[:, pool:].sum(1) >= 3)
    if pool < _SMALL_BACKGROUNDS[0] or not usable.any():
        return None
    size = min(draw(_SMALL_BACKGROUNDS), pool) if happens(0.15) else pool
    reads = [domain.items.take(rows.tolist()), domain.names]
    reads.append(foreign or reads[0].take(range(size)))
    if not foreign and happens(0.1):
        reads = [_as_vectors(reads[0]), _as_vectors(reads[1], 0.0), _as_vectors(reads[2])]
    background = Background(reads[2], domain.named, near=near)
    items, names = map(background.whiten, reads[:2])
    return Stream(background, items, pool, truth[usable], names, columns[usable])


def _topics(domain: Domain, count: int) -> tuple[Tensor, Tensor]:
    """Make broad labels, each of which joins a frequent label with others and has its name.

    The others are the most similar ones, as in a topic, or nearly any, as in a mood or an urgency.
    """
    vectors, truth = domain.items.encodings.vectors, domain.truth.float()
    means = normalize(truth.T @ (vectors - vectors.mean(0)), dim=1)
    seeds = truth.sum(0).multinomial(count)
    likeness = means @ means[seeds].T
    if vague := happens(_VAGUE_SHARE):
        likeness += 0.2 * torch.randn(likeness.shape).to(likeness)
    joined = truth @ torch.nn.functional.one_hot(likeness.argmax(1), count).float() > 0
    if vague:  # people also disagree on such labels
        swapped = torch.rand(len(joined)).to(joined.device) < draw((0.2, 0.4, 0.6))
        joined = torch.where(swapped[:, None], joined[torch.randperm(len(joined))], joined)
    return joined, seeds


def _as_vectors(read: EncodedItems, scale: float = 1.0) -> EncodedItems:
    """Drop the parts and the terms, which users' own vectors lack. Names get a zero scale."""
    encodings = Encodings.whole(read.encodings.vectors * scale, read.encodings.cut)
    return EncodedItems(encodings, [terms[:0] for terms in read.terms])


def mixed_sample(domains: Sequence[Domain], count: int) -> EncodedItems:
    """Draw about `count` items, equally many from each domain."""
    each = count // len(domains)
    return EncodedItems.joined(
        [x.items.take(torch.randperm(len(x.truth))[:each].tolist()) for x in domains]
    )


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


_WORDS_SHARE = 0.35  # of streams
_VOCABULARIES = (300, 500, 500, 900)
_PULLS = (0.0, 0.0, 0.3, 0.6, 1.2)  # of an item towards its labels' means
_FAMILY_PULLS = (0.0, 0.6, 1.2)  # and towards their families
_DECAYS = (0.0, 0.25, 0.5)  # how steeply the axes' scales fall
_NUISANCES = (0.0, 0.0, 0.5, 0.9)  # how much of an item is not about its labels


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
