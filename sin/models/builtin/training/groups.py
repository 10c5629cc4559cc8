"""Training the referees of groups, one after another, on random groups of simulated streams."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sin.heads import Head
from sin.labels import Evidence
from sin.models.builtin.background import Background
from sin.models.builtin.groups import Rivals, Sharing
from sin.models.builtin.heads import make_heads
from sin.models.builtin.items import WhitenedItems
from sin.models.builtin.learner import Learner
from sin.models.builtin.referee import Contest, Referee, referees
from sin.models.builtin.table import Block
from sin.models.builtin.training.streams import Stream
from sin.models.feedback.objectives import ThresholdCounts, fit_threshold, minimise
from sin.models.sampling import draw, happens, picked, shuffled, thinned, where
from sin.progress import Track

_MOST_LABELS = 100
_SHOTS = (0, 1, 2, 3, 5, 5, 5, 5, 5, 5, 5, 5, 10, 10, 30)
_SIZES = (1, 2, 3, 4, 6, 10, 15, 25)  # of the groups that are a part of a stream's labels
_PARTS = 4  # such groups on each stream
_ITEMS = 300  # of a group's tested items, that are kept
_LIKELIEST, _OTHERS = 6, 3  # of a kept item's labels
_BATCH, _DECAY, _BAR_DECAY = 1024, 1.0, 2.0


@dataclass
class _Match:
    """One group on one stream. `contest` and `usual` are as the next referee sees them."""

    rivals: Rivals
    items: Tensor  # (items, width)
    truth: Tensor  # (items, labels)
    weights: Tensor  # (items,), how many each stands for
    worth: float  # of one item, beside those of other matches
    plain: tuple[Contest, Contest]  # of the items, and of the background
    contest: Contest
    usual: Contest

    @torch.no_grad()
    def tally(self, referee: Referee) -> ThresholdCounts:
        logits = referee(self.contest)
        logits = logits.masked_fill(logits < logits.amax(1, keepdim=True), -torch.inf).T
        weights = self.weights.expand_as(logits)
        return ThresholdCounts.of(self.contest.facts, logits, self.truth.T.float(), weights)

    @torch.no_grad()
    def pass_on(self, referee: Referee) -> None:
        sharing, background = Sharing.of(self.rivals, referee(self.usual)), self.rivals.background
        self.contest = sharing.informed(self.plain[0], background, self.items)
        self.usual = sharing.informed(self.plain[1], background, None)


class _Field(NamedTuple):
    """The labels of one stream, taught. The tensors are of its tested items, but for `usual`."""

    heads: list[Head]
    background: Background
    items: Tensor  # (items, width)
    logits: Tensor  # (items, labels)
    truth: Tensor  # (items, labels)
    usual: Tensor  # (background, labels) logits


class _Cases(NamedTuple):
    """Items, each with a sample of its group's labels."""

    measures: Tensor
    facts: Tensor
    offsets: Tensor  # (items, sampled): the log of how many labels each stands for
    truth: Tensor  # (items, sampled + 1), with none last
    weights: Tensor


def train_referees(
    learner: Learner, streams: Iterable[Stream], count: int, steps: int, track: Track
) -> nn.ModuleList:
    matches = [match for stream in streams for match in _matches(_field(learner, stream))]
    panel = referees(count).to(matches[0].items.device)
    for referee in cast(Iterable[Referee], panel):
        _train(referee, matches, track(range(steps), "Learning to referee groups"), steps)
        for match in matches if referee is not panel[-1] else ():
            match.pass_on(referee)
    return panel


def _train(referee: Referee, matches: Sequence[_Match], steps: Iterable[int], count: int) -> None:
    cases = _Cases(*map(torch.cat, zip(*map(_cases, matches), strict=True)))
    bounds = cases.weights.cumsum(0)

    def loss() -> Tensor:
        rows = torch.searchsorted(bounds, torch.rand(_BATCH).to(bounds) * bounds[-1])
        rows = rows.clamp(max=len(bounds) - 1)
        logits = referee(Contest(cases.measures[rows], cases.facts[rows])) + cases.offsets[rows]
        logs = pad(logits, (0, 1)).log_softmax(1)
        return -logs.masked_fill(~cases.truth[rows], -1e4).logsumexp(1).mean()

    minimise(referee, loss, steps, count, _DECAY)
    tallies = [match.tally(referee) for match in matches]
    fit_threshold(referee.bar, tallies, count // 5 + 2, _BAR_DECAY)


def _cases(match: _Match) -> _Cases:
    measures, facts = match.contest
    rank = measures[..., 0] + measures[..., 2] + 100 * match.truth
    order = rank.argsort(1, descending=True)
    rest = order[:, _LIKELIEST:]
    others = rest.gather(1, torch.rand(rest.shape).to(rank).argsort(1)[:, :_OTHERS])
    columns = torch.cat([order[:, :_LIKELIEST], others], dim=1)
    offsets = torch.zeros_like(columns).to(rank)
    offsets[:, _LIKELIEST:] = rank.new_tensor(max(rest.shape[1] / _OTHERS, 1)).log()
    missing = _LIKELIEST + _OTHERS - columns.shape[1]
    truth = pad(match.truth.gather(1, columns), (0, missing))
    columns, offsets = pad(columns, (0, missing)), pad(offsets, (0, missing), value=-1e3)
    truth = torch.cat([truth, ~truth.any(1, keepdim=True)], dim=1)
    return _Cases(
        picked(measures, columns), facts[columns], offsets, truth, match.weights * match.worth
    )


@torch.no_grad()
def _field(learner: Learner, stream: Stream) -> _Field:
    labels, names = stream.labels(min(len(stream.truth), _MOST_LABELS), shots=1)
    truth, background = stream.truth[labels], stream.background
    heads = _taught(learner, stream, truth[:, : stream.pool], names)
    block, tested = Block(heads, truth.device), stream.items.span(stream.pool, len(stream.items))
    logits, usual = block.logits(tested), block.logits(background.items)
    return _Field(heads, background, tested.own, logits, truth[:, stream.pool :].T, usual)


@torch.no_grad()
def _matches(field: _Field) -> Iterator[_Match]:
    heads, background, vectors, logits, truth, usual = field
    most = (round(len(heads) * x) for x in (1, draw((0.3, 0.5, 0.7, 0.9))))
    for size in [*most, *(draw(_SIZES) for _ in range(_PARTS))]:
        chosen = torch.randperm(len(heads))[: max(size, 1)].tolist()
        rivals = Rivals([heads[x] for x in chosen], background)
        own = truth[:, chosen]
        fitting, best = own.any(1).float()[None], logits[:, chosen].amax(1)[None]
        (rows,), (weights,) = thinned(best, torch.ones_like(best), _ITEMS, fitting)
        # A group that few items fit counts for nearly as much as one that all do.
        worth = 1 / len(own) / (float(fitting.mean()) + 0.05) ** 0.75
        items = vectors[rows]
        contest = rivals.contest(items, logits[rows][:, chosen])
        plain = contest, rivals.contest(background.own, usual[:, chosen])
        yield _Match(rivals, items, own[rows], weights, worth, plain, *plain)


def _taught(
    learner: Learner, stream: Stream, pool: Tensor, names: Sequence[WhitenedItems]
) -> list[Head]:
    """Heads from shots, from a table of reviewed items, or from shots and answers."""

    def heads(evidence: list[Evidence[int]]) -> list[Head]:
        examples = [stream.items.take(each.examples) for each in evidence]
        return make_heads(learner, stream.background, evidence, names, examples)

    usual, uneven = draw(_SHOTS), happens(0.2)
    counts = (max(draw(_SHOTS) if uneven else usual, not names[0].own.any()) for _ in pool)
    shots = [shuffled(where(row))[:count].tolist() for row, count in zip(pool, counts, strict=True)]
    evidence = [Evidence("", own, group="") for own in shots]
    if happens(0.12):
        rows = sorted({row for own in shots[:20] for row in own})
        for label, (own, truth) in enumerate(zip(shots, pool.tolist(), strict=True)):
            others = [row for row in rows if not truth[row]]
            reviews = {"reviewed": len(own) + len(others), "reviewed_positives": len(own)}
            evidence[label] = replace(evidence[label], passed_over=others[:96], **reviews)  # type: ignore[arg-type]
    elif happens(0.25):
        logits = Block(heads(evidence), pool.device).logits(stream.items.span(0, stream.pool))
        orders = (logits.T + 1).abs().argsort(1)[:, :100].tolist()
        for label, (order, truth) in enumerate(zip(orders, pool.tolist(), strict=True)):
            asked = [row for row in order if row not in shots[label]][: draw((0, 3, 10, 20, 60))]
            yes, no = ([row for row in asked if truth[row] == said] for said in (True, False))
            evidence[label] = Evidence("", [*shots[label], *yes], no, group="")
    return heads(evidence)
