"""Training the group scorers, one after another, on random groups of simulated streams."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sin.heads import Head
from sin.labels import Evidence
from sin.models.builtin.background import Background
from sin.models.builtin.groups import (
    GroupFeatures,
    GroupLabels,
    GroupScorer,
    PseudoLabels,
    new_group_scorers,
)
from sin.models.builtin.items import WhitenedItems
from sin.models.builtin.learner import Learner, make_heads
from sin.models.builtin.table import HeadBlock
from sin.models.builtin.training.streams import Stream
from sin.models.feedback.training import ThresholdCounts, fit_threshold, minimise
from sin.models.sampling import draw, gather_rows, happens, priority_sample, shuffled, where
from sin.progress import Track

_MOST_LABELS = 100
_SHOTS = (0, 1, 2, 3, 5, 5, 5, 5, 5, 5, 5, 5, 10, 10, 30)
_SIZES = (1, 2, 3, 4, 6, 10, 15, 25)  # of the groups that are a part of a stream's labels
_PARTS = 4  # such groups on each stream
_ITEMS = 300  # of a group's tested items, that are kept
_LIKELIEST, _OTHERS = 6, 3  # of a kept item's labels
_BATCH, _DECAY, _THRESHOLD_DECAY = 1024, 1.0, 2.0


@dataclass
class _TrainingGroup:
    """One group on one stream. `features` and `on_background` are what the next scorer reads."""

    members: GroupLabels
    items: Tensor  # (items, width)
    truth: Tensor  # (items, labels)
    weights: Tensor  # (items,), how many each stands for
    worth: float  # of one item, beside those of other groups
    plain: tuple[GroupFeatures, GroupFeatures]  # of the items, and of the background
    features: GroupFeatures
    on_background: GroupFeatures

    @torch.no_grad()
    def threshold_counts(self, scorer: GroupScorer) -> ThresholdCounts:
        """Count what each threshold on the likeliest label would give."""
        logits = scorer(self.features)
        logits = logits.masked_fill(logits < logits.amax(1, keepdim=True), -torch.inf).T
        weights = self.weights.expand_as(logits)
        return ThresholdCounts.of(self.features.facts, logits, self.truth.T.float(), weights)

    @torch.no_grad()
    def add_pseudo_labels(self, scorer: GroupScorer) -> None:
        """Add this scorer's pseudo-labels to the features, for the next scorer."""
        pseudo_labels = PseudoLabels.of(self.members, scorer(self.on_background))
        background = self.members.background
        self.features = pseudo_labels.extend(self.plain[0], background, self.items)
        self.on_background = pseudo_labels.extend(self.plain[1], background, None)


class _TaughtStream(NamedTuple):
    """The heads of one stream's labels, and their logits for its tested items and background."""

    heads: list[Head]
    background: Background
    items: Tensor  # (items, width)
    logits: Tensor  # (items, labels)
    truth: Tensor  # (items, labels)
    on_background: Tensor  # (background, labels) logits


class _Samples(NamedTuple):
    """Items, each with a sample of its group's labels."""

    measures: Tensor
    facts: Tensor
    offsets: Tensor  # (items, sampled): the log of how many labels each stands for
    truth: Tensor  # (items, sampled + 1), with none last
    weights: Tensor


def train_group_scorers(
    learner: Learner, streams: Iterable[Stream], count: int, steps: int, track: Track
) -> nn.ModuleList:
    """Train `count` scorers, each on the pseudo-labels of the one before it."""
    groups = [group for stream in streams for group in _draw_groups(_teach_stream(learner, stream))]
    scorers = new_group_scorers(count).to(groups[0].items.device)
    for scorer in cast(Iterable[GroupScorer], scorers):
        _train(scorer, groups, track(range(steps), "Learning to score groups"), steps)
        for group in groups if scorer is not scorers[-1] else ():
            group.add_pseudo_labels(scorer)
    return scorers


def _train(
    scorer: GroupScorer, groups: Sequence[_TrainingGroup], steps: Iterable[int], count: int
) -> None:
    samples = _Samples(*map(torch.cat, zip(*map(_samples, groups), strict=True)))
    bounds = samples.weights.cumsum(0)

    def loss() -> Tensor:
        rows = torch.searchsorted(bounds, torch.rand(_BATCH).to(bounds) * bounds[-1])
        rows = rows.clamp(max=len(bounds) - 1)
        features = GroupFeatures(samples.measures[rows], samples.facts[rows])
        logits = scorer(features) + samples.offsets[rows]
        logs = pad(logits, (0, 1)).log_softmax(1)
        return -logs.masked_fill(~samples.truth[rows], -1e4).logsumexp(1).mean()

    minimise(scorer, loss, steps, count, _DECAY)
    tallies = [group.threshold_counts(scorer) for group in groups]
    fit_threshold(scorer.bar, tallies, count // 5 + 2, _THRESHOLD_DECAY)


def _samples(group: _TrainingGroup) -> _Samples:
    """Keep each item's likeliest labels and a few others, for a sampled softmax."""
    measures, facts = group.features
    rank = measures[..., 0] + measures[..., 2] + 100 * group.truth
    order = rank.argsort(1, descending=True)
    rest = order[:, _LIKELIEST:]
    others = rest.gather(1, torch.rand(rest.shape).to(rank).argsort(1)[:, :_OTHERS])
    columns = torch.cat([order[:, :_LIKELIEST], others], dim=1)
    offsets = torch.zeros_like(columns).to(rank)
    offsets[:, _LIKELIEST:] = rank.new_tensor(max(rest.shape[1] / _OTHERS, 1)).log()
    missing = _LIKELIEST + _OTHERS - columns.shape[1]
    truth = pad(group.truth.gather(1, columns), (0, missing))
    columns, offsets = pad(columns, (0, missing)), pad(offsets, (0, missing), value=-1e3)
    truth = torch.cat([truth, ~truth.any(1, keepdim=True)], dim=1)
    return _Samples(
        gather_rows(measures, columns), facts[columns], offsets, truth, group.weights * group.worth
    )


@torch.no_grad()
def _teach_stream(learner: Learner, stream: Stream) -> _TaughtStream:
    labels, names = stream.labels(min(len(stream.truth), _MOST_LABELS), shots=1)
    truth, background = stream.truth[labels], stream.background
    heads = _simulated_heads(learner, stream, truth[:, : stream.pool], names)
    block = HeadBlock(heads, truth.device)
    tested = stream.items.span(stream.pool, len(stream.items))
    logits, on_background = block.logits(tested), block.logits(background.items)
    return _TaughtStream(
        heads, background, tested.whitened, logits, truth[:, stream.pool :].T, on_background
    )


@torch.no_grad()
def _draw_groups(taught: _TaughtStream) -> Iterator[_TrainingGroup]:
    """Draw groups of several sizes from a stream's labels."""
    heads, background, vectors, logits, truth, on_background = taught
    most = (round(len(heads) * x) for x in (1, draw((0.3, 0.5, 0.7, 0.9))))
    for size in [*most, *(draw(_SIZES) for _ in range(_PARTS))]:
        chosen = torch.randperm(len(heads))[: max(size, 1)].tolist()
        members = GroupLabels([heads[x] for x in chosen], background)
        own = truth[:, chosen]
        fitting, best = own.any(1).float()[None], logits[:, chosen].amax(1)[None]
        (rows,), (weights,) = priority_sample(best, torch.ones_like(best), _ITEMS, fitting)
        # A group that few items fit counts for nearly as much as one that all do.
        worth = 1 / len(own) / (float(fitting.mean()) + 0.05) ** 0.75
        items = vectors[rows]
        features = members.features(items, logits[rows][:, chosen])
        plain = features, members.features(background.whitened, on_background[:, chosen])
        yield _TrainingGroup(members, items, own[rows], weights, worth, plain, *plain)


def _simulated_heads(
    learner: Learner, stream: Stream, pool: Tensor, names: Sequence[WhitenedItems]
) -> list[Head]:
    """Make heads from shots, from a table of reviewed items, or from shots and answers."""

    def heads(evidence: list[Evidence[int]]) -> list[Head]:
        examples = [stream.items.take(each.examples) for each in evidence]
        return make_heads(learner, stream.background, evidence, names, examples)

    typical, uneven = draw(_SHOTS), happens(0.2)
    counts = (max(draw(_SHOTS) if uneven else typical, not names[0].whitened.any()) for _ in pool)
    shots = [shuffled(where(row))[:count].tolist() for row, count in zip(pool, counts, strict=True)]
    evidence = [Evidence("", own, group="") for own in shots]
    if happens(0.12):
        rows = sorted({row for own in shots[:20] for row in own})
        for label, (own, truth) in enumerate(zip(shots, pool.tolist(), strict=True)):
            others = [row for row in rows if not truth[row]]
            reviews = {"reviewed": len(own) + len(others), "reviewed_positives": len(own)}
            evidence[label] = replace(evidence[label], passed_over=others[:96], **reviews)  # type: ignore[arg-type]
    elif happens(0.25):
        logits = HeadBlock(heads(evidence), pool.device).logits(stream.items.span(0, stream.pool))
        orders = (logits.T + 1).abs().argsort(1)[:, :100].tolist()
        for label, (order, truth) in enumerate(zip(orders, pool.tolist(), strict=True)):
            asked = [row for row in order if row not in shots[label]][: draw((0, 3, 10, 20, 60))]
            yes, no = ([row for row in asked if truth[row] == said] for said in (True, False))
            evidence[label] = Evidence("", [*shots[label], *yes], no, group="")
    return heads(evidence)
