"""Simulated streams: a domain whole, a narrow queue within it, or its labels joined into topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.data.dataset import Dataset
from sin.encoders import SentenceEncoder
from sin.encoders.parts import Encodings
from sin.models.builtin.background import Background
from sin.models.builtin.items import EncodedItems, WhitenedItems, read_items, read_names
from sin.models.sampling import draw, happens, shuffled, where

_FEWEST_USES = 10  # of a label, in a whole stream
_QUEUE_SHARE, _TOPIC_SHARE = 0.1, 0.21  # of streams
_VAGUE_SHARE = 0.6  # of the streams of topics
_POOL, _TESTED = 2048, 1500
_SMALL_BACKGROUNDS = (60, 200, 600)
_SUFFIXES = ("questions", "issues", "related", "other", "requests", "v2", "team", "new")
_CODES = ("P2", "team-blue", "L17", "cat_04", "misc", "queue 3", "A", "x-209", "urgent", "tier1")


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
    """Its first `pool` items teach, and the others test."""

    background: Background
    items: WhitenedItems
    pool: int
    truth: Tensor  # (labels, items)
    names: WhitenedItems  # as in `Domain`
    columns: Tensor  # (labels,), the domain's label that each is named after

    @property
    def usual(self) -> float:
        return float(self.truth[:, self.pool :].sum(1).float().mean())

    def labels(self, count: int, shots: int = 5) -> tuple[Tensor, list[WhitenedItems]]:
        """Random labels with that many positives, if any has, under the names that people give."""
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
    """With a background of its own items, unless a `foreign` one is given. None if too small."""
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
    items, names = map(background.see, reads[:2])
    return Stream(background, items, pool, truth[usable], names, columns[usable])


def _topics(domain: Domain, count: int) -> tuple[Tensor, Tensor]:
    """Broad labels: each joins a frequent label, whose name it has, with others.

    They are the most similar ones, as in a topic, or nearly any, as in a mood or an urgency.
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
    """As a user's own vectors are: with no parts and no words. Their labels' names are zero."""
    encodings = Encodings.whole(read.encodings.vectors * scale, read.encodings.cut)
    return EncodedItems(encodings, [terms[:0] for terms in read.terms])


def mixed_sample(domains: Sequence[Domain], count: int) -> EncodedItems:
    """As many items of each."""
    each = count // len(domains)
    return EncodedItems.joined(
        [x.items.take(torch.randperm(len(x.truth))[:each].tolist()) for x in domains]
    )
