"""Meta-training what follows a few-shot head, on the answers of simulated people."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sin.labels import Evidence
from sin.models.feedback.answers import (
    NO,
    PASSED_OVER,
    YES,
    Answered,
    AnswerRegression,
    HeadUpdate,
    Scored,
)
from sin.models.feedback.objectives import ThresholdCounts, head_loss, minimise
from sin.models.feedback.simulated_people import Exercise, SimulatedPerson
from sin.models.feedback.threshold import threshold_facts
from sin.models.sampling import draw, picked, thinned
from sin.progress import Track

KEPT = 256  # of the tested items, and of the background
_ROUNDS_A_STEP = 2
_DECAY = 0.3


@dataclass(frozen=True)
class _Kept:
    """A weighted sample of items."""

    scored: Scored
    rows: Tensor  # (labels, KEPT), of `vectors`
    vectors: Tensor

    @classmethod
    def of(cls, items: Scored, vectors: Tensor, rank: Tensor, truth: Tensor | None = None) -> Self:
        rows, weights = thinned(rank, items.weights, KEPT, truth)
        return cls(
            Scored(picked(items.logits, rows), picked(items.views, rows), weights), rows, vectors
        )

    @property
    def whole(self) -> tuple[Scored, Tensor]:
        """With each item's vector."""
        return self.scored, self.vectors[self.rows]

    def after(self, change: HeadUpdate) -> Scored:
        return change.applied(self.scored, (change.direction @ self.vectors.T).gather(1, self.rows))


@dataclass(frozen=True)
class Round:
    """Some labels' evidence at one stage, and what their heads are tested on."""

    answered: Answered
    rows: Tensor  # (labels, examples), of `vectors`
    vectors: Tensor
    background: _Kept
    tested: _Kept
    truth: Tensor  # (labels, KEPT)
    usual: float

    @property
    def contrasted(self) -> bool:
        return bool(self.answered.only(NO, PASSED_OVER).weights.any())

    def change(self, answers: AnswerRegression) -> HeadUpdate:
        return answers(self.answered, self.vectors[self.rows], *self.background.whole)

    def loss(self, answers: AnswerRegression) -> Tensor:
        logits, _, weights = self.tested.after(self.change(answers))
        return head_loss(logits, self.truth, weights, logits.new_tensor(self.usual))

    @torch.no_grad()
    def tally(self, answers: AnswerRegression) -> ThresholdCounts:
        change, vectors = self.change(answers), self.vectors[self.rows]
        after = change.applied(
            self.answered.examples, (vectors @ change.direction[..., None])[..., 0]
        )
        positives = self.answered._replace(examples=after).only(YES)
        facts = threshold_facts(self.answered.facts(), self.background.after(change), positives)
        logits, _, weights = self.tested.after(change)
        return ThresholdCounts.of(facts, logits, self.truth, weights)


def train_answers(
    answers: AnswerRegression, waves: Sequence[Iterable[Exercise]], steps: int, track: Track
) -> list[Round]:
    """The questions of each wave are chosen by the weights that the waves before it have given."""
    rounds: list[Round] = []
    for exercises in waves:
        for exercise in exercises:
            SimulatedPerson(exercise, partial(_play, answers, exercise, rounds)).teach()
        if useful := [each for each in rounds if each.contrasted]:
            shown = track(range(steps), "Learning from answers")
            minimise(answers, partial(_loss, answers, useful), shown, steps, _DECAY)
    return rounds


def _loss(answers: AnswerRegression, rounds: Sequence[Round]) -> Tensor:
    return torch.stack([draw(rounds).loss(answers) for _ in range(_ROUNDS_A_STEP)]).mean()


@torch.no_grad()
def _play(
    answers: AnswerRegression,
    exercise: Exercise,
    rounds: list[Round],
    evidence: list[Evidence[int]],
) -> Tensor:
    """Adds a round, and returns the pool's (labels, pool) logits."""
    items, background = exercise.start([each.positives for each in evidence])
    vectors, pool = exercise.vectors, exercise.pool
    own = [torch.tensor(each.examples, device=vectors.device) for each in evidence]
    scores = ([part[label, rows] for label, rows in enumerate(own)] for part in items[:2])
    answered, rows = Answered.of(evidence, *scores), pad_sequence(own, batch_first=True)
    kept = _Kept.of(background, exercise.background_vectors, background.logits)
    change = answers(answered, vectors[rows], *kept.whole)
    logits = change.applied(items, change.direction @ vectors.T).logits
    truth = exercise.truth[: len(evidence), pool:].float()
    queries = Scored(*(part[:, pool:] for part in items))
    tested = _Kept.of(queries, vectors[pool:], logits[:, pool:], truth)
    truth = truth.gather(1, tested.rows)
    rounds.append(Round(answered, rows, vectors, kept, tested, truth, exercise.usual))
    return logits[:, :pool]
