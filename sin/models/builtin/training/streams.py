"""Simulated streams to train on, made from labelled texts.

A stream is a whole domain, a narrow queue within it, or its labels joined into topics. Now and
then one label has much of the stream.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.data.dataset import Dataset
from sin.encoders import SentenceEncoder
from sin.models.builtin.background import Background
from sin.models.builtin.items import (
    EncodedItems,
    WhitenedItems,
    read_names,
)
from sin.models.builtin.passages import read_contents
from sin.models.sampling import draw, happens, shuffled, where

_FEWEST_USES = 10  # of a label, in a whole stream
_QUEUE_SHARE, _TOPIC_SHARE = 0.1, 0.21  # of streams
_VAGUE_SHARE = 0.6  # of the streams of topics
_POOL, _TESTED = 2048, 1500
_FEWEST_ITEMS = 50  # of a pool
_SAMPLE_SIZES = (0, 0, 20, 60, 200, 600, 600, *[_POOL] * 7)  # of the items that calibrate
_ALIKE_SHARE = 0.07  # of labels, whose shots are near paraphrases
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
        return cls(read_contents(encoder, data.contents), truth, names)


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

    def shots(self, truth: Tensor, count: int) -> list[int]:
        """Draw the pool's rows that teach one label, given its (items,) truth."""
        rows = shuffled(where(truth[: self.pool]))
        if happens(_ALIKE_SHARE):
            vectors = self.items.whitened[rows]
            rows = rows[(vectors @ vectors[0]).argsort(descending=True)]
        return rows[:count].tolist()

    def labels(
        self, count: int, shots: int = 5, alike: bool = False
    ) -> tuple[Tensor, list[WhitenedItems]]:
        """Draw labels that have `shots` positives, if any has, and a name for each.

        Some names have a suffix, are another label's or say nothing, as people's names do. Labels
        that are `alike` are the nearest to one of them.
        """
        uses = self.truth[:, : self.pool].sum(1)
        eligible = shuffled(where(uses >= min(shots, int(uses.max()))))
        if alike:
            means = normalize(self.truth[eligible].float() @ self.items.whitened)
            eligible = eligible[(means @ means[0]).argsort(descending=True)]
        labels = eligible[torch.arange(count) % len(eligible)]
        known = (len(self.names) - len(_CODES)) // 2
        rows = [
            draw([*[x] * (15 if shots else 30), *[x + known] * 2, *others])
            for x in self.columns[labels].tolist()
            for others in [[draw(range(known)), *[draw(range(2 * known, len(self.names)))] * 2]]
        ]
        return labels, [self.names.take([row]) for row in rows]


def sample_stream(
    domain: Domain, general: EncodedItems | None, near: int | None = None
) -> Stream | None:
    """Draw a stream from a domain, or None if it comes out too small.

    Its background is a sample of its own items, of any size, blended with the `general` ones.
    """
    truth, columns = domain.truth, torch.arange(domain.truth.shape[1], device=domain.truth.device)
    rows = torch.randperm(len(truth), device=truth.device)
    if happens(_QUEUE_SHARE):
        columns = truth.sum(0).sqrt().multinomial(min(draw((4, 10, 25, 40)), len(columns)))
        truth = truth[:, columns]
        unrelated = torch.rand(len(rows)).to(rows.device) < draw((0.0, 0.0, 0.1, 0.3))
        rows = rows[truth[rows].any(1) | unrelated]
    elif len(columns) > 20 and happens(_TOPIC_SHARE):
        topics, seeds = _topics(domain, draw((4, 8, 12, 20)))
        kept = shuffled(columns)[: draw((0, 0, 10, 20))]  # narrow labels within the topics
        truth, columns = torch.cat([topics, truth[:, kept]], dim=1), torch.cat([seeds, kept])
    if happens(0.12) and len(common := where(truth[rows].sum(0) >= 80)):
        main, share = truth[rows, draw(common.tolist())], draw((0.25, 0.5, 0.7, 0.9))
        others = main.sum() / (~main).sum().clamp(min=1) * (1 - share) / share
        rows = rows[main | (torch.rand(len(rows)).to(others) < others)]
    pool = min(len(rows) * 3 // 5, _POOL)
    rows = rows[: pool + _TESTED]
    truth = truth[rows].T
    usable = (truth[:, :pool].sum(1) >= 6) & (truth[:, pool:].sum(1) >= 3)
    if pool < _FEWEST_ITEMS or not usable.any():
        return None
    general = None if happens(0.08) else general  # as with another encoder
    size = min(max(draw(_SAMPLE_SIZES), 0 if general else _FEWEST_ITEMS), pool)
    read = domain.items.take(rows.tolist())
    background = Background(read.take(range(size)), general, domain.named, near)
    items, names = background.whiten(read), background.whiten(domain.names)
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


def mixed_sample(domains: Sequence[Domain], count: int) -> EncodedItems:
    """Draw about `count` items, equally many from each domain."""
    each = count // len(domains)
    drawn = [x.items.take(torch.randperm(len(x.truth))[:each].tolist()) for x in domains]
    return EncodedItems.joined(drawn).take(torch.randperm(each * len(domains)).tolist())
