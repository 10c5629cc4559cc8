"""Meta-training the corrector on simulated people's answers: the losses, and the loops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid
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
from sin.models.feedback.corrector import Threshold, threshold_facts
from sin.models.feedback.simulated_people import Exercise, SimulatedPerson
from sin.models.sampling import draw, gather_rows, priority_sample
from sin.progress import Track

_GRID = torch.linspace(-7, 3, 101)
LEAST_RECALL = 0.25  # below it, people take a label for broken, whatever its precision
_RECALL_COST = 1.0
_MACRO = 0.5

KEPT = 256  # of the tested items, and of the background
_ROUNDS_A_STEP = 2
_DECAY = 0.3


def head_loss(
    logits: Tensor, truth: Tensor, weights: Tensor, usual: Tensor, ranking: float = 1.0
) -> Tensor:
    """Add cross-entropy, which calibrates, to a ranking loss in which rare labels count fully.

    All are (labels, items) but `usual`: the positives of a usual label on each one's stream.
    Dividing by a label's own positives would bias every probability downwards.
    """
    entropy = binary_cross_entropy_with_logits(logits, truth, weights, reduction="none").sum(1)
    log_weights = (weights + 1e-9).log()
    shares = (logsigmoid(logits) + log_weights).log_softmax(1) - log_weights
    ranks = -(shares * truth * weights).sum(1) / ((truth * weights).sum(1) + 2)
    return (entropy / usual + ranking * ranks).mean()


def minimise(
    network: nn.Module, loss: Callable[[], Tensor], steps: Iterable[int], count: int, decay: float
) -> None:
    """Train a network in place with AdamW, for `steps`, of which there are `count`.

    Only the perceptrons get weight decay, without which they would memorise the domains.
    """
    groups = [
        {"params": [x for name, x in network.named_parameters() if _is_perceptron(name) == decays]}
        | {"weight_decay": decay * decays}
        for decays in (True, False)
    ]
    optimiser = torch.optim.AdamW(groups)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [6e-3, 2e-2], total_steps=count)
    for _ in steps:
        optimiser.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        schedule.step()


def _is_perceptron(name: str) -> bool:
    return name.startswith("weigh")


class ThresholdCounts(NamedTuple):
    """What each threshold of a grid would give some labels of one stream."""

    facts: Tensor  # (labels, facts), for `Threshold`
    hits: Tensor  # (labels, grid)
    emitted: Tensor  # (labels, grid)
    positives: Tensor  # (labels,)

    @classmethod
    def of(cls, facts: Tensor, logits: Tensor, truth: Tensor, weights: Tensor) -> "ThresholdCounts":
        """Count at every threshold, from (labels, items) logits, truth and weights."""
        fires = (logits[..., None] >= _GRID.to(logits)) * weights[..., None]
        return cls(facts, (fires * truth[..., None]).sum(1), fires.sum(1), (truth * weights).sum(1))


def fit_threshold(
    cutoff: Threshold,
    tallies: Sequence[ThresholdCounts],
    steps: int,
    decay: float = 0.3,
    least_recall: float = LEAST_RECALL,
) -> None:
    """Train for the mean of the micro- and macro-averaged F1, with a floor under the recall."""
    facts, hits, emitted, positives = map(torch.cat, zip(*tallies, strict=True))
    sizes = torch.tensor([len(each.facts) for each in tallies], device=facts.device)
    owners, grid = torch.repeat_interleave(sizes), _GRID.to(facts)

    def loss() -> Tensor:
        # Counts at a threshold are read off the grid through a narrow kernel, to be smooth.
        kernel = (-((cutoff(facts)[:, None] - grid) / 0.2).square()).softmax(1)
        each = torch.stack([(kernel * hits).sum(1), (kernel * emitted).sum(1), positives], dim=1)
        summed = each.new_zeros(len(tallies), 3).index_add(0, owners, each)
        micro, macro = ((2 * x[:, 0] / (x[:, 1] + x[:, 2] + 1)).mean() for x in (summed, each))
        shortfall = (least_recall - summed[:, 0] / (summed[:, 2] + 1)).relu().mean()
        return _RECALL_COST * shortfall - (micro + _MACRO * macro) / (1 + _MACRO)

    minimise(cutoff, loss, range(steps), steps, decay)


@dataclass(frozen=True)
class _WeightedSample:
    """A weighted sample of items."""

    scored: Scored
    rows: Tensor  # (labels, KEPT), of `vectors`
    vectors: Tensor

    @classmethod
    def of(cls, items: Scored, vectors: Tensor, rank: Tensor, truth: Tensor | None = None) -> Self:
        rows, weights = priority_sample(rank, items.weights, KEPT, truth)
        return cls(
            Scored(gather_rows(items.logits, rows), gather_rows(items.views, rows), weights),
            rows,
            vectors,
        )

    @property
    def whole(self) -> tuple[Scored, Tensor]:
        """The sample's scores, and its (labels, KEPT, width) vectors."""
        return self.scored, self.vectors[self.rows]

    def after(self, change: HeadUpdate) -> Scored:
        return change.applied(self.scored, (change.direction @ self.vectors.T).gather(1, self.rows))


@dataclass(frozen=True)
class Round:
    """Some labels' evidence at one stage, and what their heads are tested on."""

    answered: Answered
    rows: Tensor  # (labels, examples), of `vectors`
    vectors: Tensor
    background: _WeightedSample
    tested: _WeightedSample
    truth: Tensor  # (labels, KEPT)
    usual: float

    @property
    def contrasted(self) -> bool:
        """Whether any label has a negative or a passed-over item to learn from."""
        return bool(self.answered.only(NO, PASSED_OVER).weights.any())

    def change(self, answers: AnswerRegression) -> HeadUpdate:
        return answers(self.answered, self.vectors[self.rows], *self.background.whole)

    def loss(self, answers: AnswerRegression) -> Tensor:
        logits, _, weights = self.tested.after(self.change(answers))
        return head_loss(logits, self.truth, weights, logits.new_tensor(self.usual))

    @torch.no_grad()
    def threshold_counts(self, answers: AnswerRegression) -> ThresholdCounts:
        """Count what each threshold would give these labels after their update."""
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
    """Train the regression on waves of exercises, and return the rounds that were played.

    The questions of each wave are chosen by the weights that the waves before it have given.
    """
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
    """Add a round for this evidence, and return the pool's (labels, pool) logits."""
    items, background = exercise.start([each.positives for each in evidence])
    vectors, pool = exercise.vectors, exercise.pool
    own = [torch.tensor(each.examples, device=vectors.device) for each in evidence]
    scores = ([part[label, rows] for label, rows in enumerate(own)] for part in items[:2])
    answered, rows = Answered.of(evidence, *scores), pad_sequence(own, batch_first=True)
    kept = _WeightedSample.of(background, exercise.background_vectors, background.logits)
    change = answers(answered, vectors[rows], *kept.whole)
    logits = change.applied(items, change.direction @ vectors.T).logits
    truth = exercise.truth[: len(evidence), pool:].float()
    queries = Scored(*(part[:, pool:] for part in items))
    tested = _WeightedSample.of(queries, vectors[pool:], logits[:, pool:], truth)
    truth = truth.gather(1, tested.rows)
    rounds.append(Round(answered, rows, vectors, kept, tested, truth, exercise.usual))
    return logits[:, :pool]
