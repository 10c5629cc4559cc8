"""Simulated people, who answer for a label in the ways that real ones do."""

from collections.abc import Callable, Iterator, Sequence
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
        for count in draw(((2, 4, 6, 8), (4, 6, 10), (3, 7, 10, 30))):
            evidence = self._answered(evidence, -(self.show(evidence) - asked_at).abs(), count)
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
        self.show(self._answered(evidence, chance, draw((100, 400, 1500))))

    def _answered(
        self, evidence: list[Evidence[int]], urgency: Tensor, count: int
    ) -> list[Evidence[int]]:
        """Add true answers for each label's `count` most urgent new items."""

        def grown() -> Iterator[Evidence[int]]:
            orders = urgency.argsort(1, descending=True).tolist()
            for each, order, truth in zip(
                evidence, orders, self.exercise.truth.tolist(), strict=False
            ):
                known = set(each.examples)
                rows = [row for row in order if row not in known][:count]
                yes, no = ([row for row in rows if truth[row] == said] for said in (True, False))
                yield Evidence("", [*each.positives, *yes], [*each.negatives, *no])

        return list(grown())

    def _reviewed(self, truth: Tensor, count: int) -> Evidence[int]:
        order = torch.randperm(self.exercise.pool, device=truth.device)
        hits = where(truth[order])[:count]
        seen = order[int(hits[0]) : int(hits[-1]) + 1]
        passed_over = seen[~truth[seen]][: WIDEST_CAPS.passed_over].tolist()
        return Evidence("", order[hits].tolist(), (), passed_over, len(seen), len(hits))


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
