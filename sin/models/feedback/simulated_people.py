"""Simulated people, who answer for a label in the ways that real ones do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from sin.labels import WIDEST_CAPS, Evidence
from sin.models.feedback.answers import Scored
from sin.models.sampling import draw, happens, shuffled, where

_SHOTS = (1, 2, 3, 5, 5, 5, 5, 5, 5, 10, 20)
_FEW_LABELS = 4  # of an exercise with hundreds of examples, each of which costs as much as a label


@dataclass(frozen=True)
class Exercise:
    """Some labels of one stream. Its first `pool` items teach, and the others test."""

    truth: Tensor  # (labels, items)
    pool: int
    usual: float  # positives among the tested items, for a usual label of this stream
    vectors: Tensor  # (items, width)
    background_vectors: Tensor
    # From the positives of the first labels: all items, and the background, under few-shot heads.
    start: Callable[[Sequence[Sequence[int]]], tuple[Scored, Scored]]
    slips: float = 0.0  # the share of the answers that are wrong

    def answers(self) -> Tensor:
        """Draw what a person would say of each label and item: (labels, items)."""
        if not self.slips:
            return self.truth
        return self.truth ^ (torch.rand(self.truth.shape) < self.slips).to(self.truth)

    def shots(self, count: int) -> list[Evidence[int]]:
        """Draw this many positives of each label from the pool."""
        pools = self.truth[:, : self.pool]
        return [Evidence("", shuffled(where(row))[:count].tolist()) for row in pools]


class SimulatedPerson(NamedTuple):
    """Someone who teaches an exercise's labels.

    `show` takes evidence, and gives the (labels, pool) logits that it leads to.
    """

    exercise: Exercise
    show: Callable[[list[Evidence[int]]], Tensor]

    def teach(self) -> None:
        """Pick a way of teaching, and show the evidence at several of its stages."""
        draw(_WAYS)(self)

    def _in_review(self) -> None:
        """Answer what the review queue asks."""
        asked_at = draw((-2.0, -1.5, -1.2, -0.8))
        evidence = self.exercise.shots(draw(_SHOTS))
        said = self.exercise.answers()
        stages = [(2, 4, 6, 8), (4, 6, 10), (3, 7, 10, 30)]
        for count in draw([*stages, (10, 20, 30, 40)] if self.exercise.slips else stages):
            evidence = answered(evidence, said, -(self.show(evidence) - asked_at).abs(), count)
        self.show(evidence)

    def _by_rejecting(self) -> None:
        """Read the tagged items, and reject the wrong ones."""
        evidence = self.exercise.shots(draw(_SHOTS))
        logits = self.show(evidence)
        wrong = (logits > -1.2) & ~self.exercise.truth[:, : self.exercise.pool]
        for count in draw((1, 3)), draw((8, 20)):
            rejected = (shuffled(where(row))[:count].tolist() for row in wrong)
            self.show([replace(x, negatives=no) for x, no in zip(evidence, rejected, strict=True)])

    def _from_a_table(self) -> None:
        """Give a few examples of each label, which also say that no other label applies."""
        for _ in range(2):
            evidence = self.exercise.shots(draw(_SHOTS))
            rows = sorted(
                {row for each in evidence[: draw((2, 4, 8, 16))] for row in each.positives}
            )
            as_reviews, labels = happens(0.5), []
            for each, truth in zip(evidence, self.exercise.truth, strict=True):
                others = [row for row in rows if not truth[row]][:96]
                hits = len(each.positives)
                reviews = Evidence("", each.positives, (), others, hits + len(others), hits)
                labels.append(reviews if as_reviews else replace(each, negatives=others))
            self.show(labels)

    def _by_full_reviews(self) -> None:
        """Check items of the stream for every label, as they come."""
        for count in draw((2, 5, 5)), draw((10, 40)):
            self.show([self._reviewed(row, count) for row in self.exercise.truth[:_FEW_LABELS]])

    def _for_months(self) -> None:
        """Answer for a large random part of the stream."""
        evidence = self.exercise.shots(5)[:_FEW_LABELS]
        chance = torch.rand(len(evidence), self.exercise.pool).to(self.exercise.vectors)
        self.show(answered(evidence, self.exercise.answers(), chance, draw((100, 400, 1500))))

    def _reviewed(self, truth: Tensor, count: int) -> Evidence[int]:
        order = torch.randperm(self.exercise.pool, device=truth.device)
        hits = where(truth[order])[:count]
        seen = order[int(hits[0]) : int(hits[-1]) + 1]
        passed_over = seen[~truth[seen]][: WIDEST_CAPS.passed_over].tolist()
        return Evidence("", order[hits].tolist(), (), passed_over, len(seen), len(hits))


def answered(
    evidence: Sequence[Evidence[int]], said: Tensor, urgency: Tensor, count: int
) -> list[Evidence[int]]:
    """Add what is `said` of each label's most urgent new items. Both are (labels, items)."""
    orders, grown = urgency.argsort(1, descending=True).tolist(), []
    for each, order, answers in zip(evidence, orders, said.tolist(), strict=False):
        known = set(each.examples)
        rows = [row for row in order if row not in known][:count]
        yes, no = ([row for row in rows if answers[row] == kind] for kind in (True, False))
        grown.append(Evidence("", [*each.positives, *yes], [*each.negatives, *no]))
    return grown


_Way: TypeAlias = Callable[[SimulatedPerson], None]
_WAYS: list[_Way] = [
    *[SimulatedPerson._in_review] * 5,
    SimulatedPerson._by_rejecting,
    SimulatedPerson._from_a_table,
    SimulatedPerson._from_a_table,
    SimulatedPerson._by_full_reviews,
    SimulatedPerson._for_months,
    SimulatedPerson._for_months,
]
