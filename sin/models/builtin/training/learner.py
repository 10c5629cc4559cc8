"""Training a `Learner`: first its prior, then its answers, then its threshold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from sin.models.builtin.items import WhitenedItems
from sin.models.builtin.learner import FewShot, Learner
from sin.models.builtin.prior import Prior, PriorInputs
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.builtin.training.streams import Stream
from sin.models.builtin.views import BASE
from sin.models.feedback.answers import YES, Answered, Scored
from sin.models.feedback.corrector import threshold_facts
from sin.models.feedback.simulated_people import Exercise
from sin.models.feedback.training import (
    KEPT,
    ThresholdCounts,
    fit_threshold,
    head_loss,
    minimise,
    train_answers,
)
from sin.models.sampling import draw, gather_rows, happens, priority_sample
from sin.progress import Track

_LABELS = 16  # of a task
_SHOTS = (0, 1, 1, 2, 3, 5, 5, 5, 5, 5, 5, 5, 7, 10, 10, 20, 60)
_MISTAUGHT_SHARE = 0.02  # of the shots after a label's second
_SLIPS = (0.0, 0.0, 0.0, 0.03, 0.1, 0.1)  # shares of a person's answers that are wrong
_BATCH = 128
_DECAY = 6.0


class FewShotTask(NamedTuple):
    """Labels of one stream with their shots alone, and a weighted sample of the tested items."""

    inputs: PriorInputs
    shots: Tensor  # (labels,)
    views: Tensor  # (labels, KEPT, VIEWS)
    weights: Tensor  # (labels, KEPT)
    truth: Tensor  # (labels, KEPT)
    usual: Tensor  # (labels,)

    @torch.no_grad()
    def threshold_counts(self, prior: Prior) -> ThresholdCounts:
        """Count what each threshold would give these labels under the prior alone."""
        mix, read = prior(self.inputs), self.inputs.shot_weights
        stand_for = (self.shots / read.sum(1).clamp(min=1))[:, None]
        positives = mix.scored(self.inputs.shots, read * stand_for)
        answered = Answered(positives, torch.full_like(read, YES).long(), 0 * self.shots)
        background = mix.scored(self.inputs.background, self.inputs.weights)
        facts = threshold_facts(answered.facts(), background, positives)
        return ThresholdCounts.of(
            facts, mix.scored(self.views, self.weights).logits, self.truth, self.weights
        )


def train_learner(
    streams: Callable[[int], Iterable[Stream]],
    recipe: BuiltinRecipe,
    track: Track,
    least_recall: float,
) -> Learner:
    """Train a learner, without its joint scorer. `streams(n)` gives n fresh streams."""
    tasks = [sample_task(x) for x in streams(recipe.streams) for _ in range(recipe.tasks)]
    learner = Learner().to(tasks[0].truth.device)
    train_prior(learner.prior, tasks, recipe, track)

    def wave(count: int) -> Iterator[Exercise]:
        for stream in streams(count):
            yield from (exercise(stream, learner.prior) for _ in range(recipe.exercises))

    answers, waves = learner.corrector.answers, list(map(wave, recipe.waves))
    rounds = train_answers(answers, waves, recipe.answer_steps, track)
    tallies = [
        *(x.threshold_counts(learner.prior) for x in tasks),
        *(x.threshold_counts(answers) for x in rounds),
    ]
    fit_threshold(learner.corrector.cutoff, tallies, recipe.cutoff_steps, least_recall=least_recall)
    return learner


@torch.no_grad()
def sample_task(stream: Stream) -> FewShotTask:
    """Draw some labels of a stream with their shots, of which a few are wrong."""
    count = draw(_SHOTS)
    labels, names = stream.labels(_LABELS, count)
    truth = stream.truth[labels]
    # A label short of shots would give its rate away by their number.
    count = min(count, int(truth[:, : stream.pool].sum(1).min()))
    shots = [stream.shots(row, count) for row in truth]
    for own in shots:
        own[2:] = [draw(range(stream.pool)) if happens(_MISTAUGHT_SHARE) else x for x in own[2:]]
    few_shot = FewShot.of(stream.background, names, list(map(stream.items.take, shots)))
    views = few_shot.scores(stream.items.span(stream.pool, len(stream.items)))
    truth = truth[:, stream.pool :].float()
    rows, weights = priority_sample(views[..., BASE], torch.ones_like(truth), KEPT, truth)
    kept, shares = priority_sample(
        few_shot.inputs.background[..., BASE], few_shot.inputs.weights, KEPT
    )
    inputs = few_shot.inputs._replace(
        background=gather_rows(few_shot.inputs.background, kept), weights=shares
    )
    number, usual = (truth.new_full([len(labels)], x) for x in (count, stream.usual))
    return FewShotTask(
        inputs, number, gather_rows(views, rows), weights, truth.gather(1, rows), usual
    )


def train_prior(
    prior: Prior, tasks: Sequence[FewShotTask], recipe: BuiltinRecipe, track: Track
) -> None:
    """Fit the prior, in place, to rank and calibrate the tasks' tested items."""
    each, *others = zip(*tasks, strict=True)
    inputs = list(map(torch.cat, zip(*each, strict=True)))
    _, views, weights, truth, usual = map(torch.cat, others)

    def loss() -> Tensor:
        rows = torch.randint(len(truth), (_BATCH,)).to(truth.device)
        tested = prior(PriorInputs(*(part[rows] for part in inputs))).scored(
            views[rows], weights[rows]
        )
        return head_loss(tested.logits, truth[rows], tested.weights, usual[rows])

    steps = track(range(recipe.prior_steps), "Meta-training")
    minimise(prior, loss, steps, recipe.prior_steps, _DECAY)


def exercise(stream: Stream, prior: Prior) -> Exercise:
    """Draw some labels of a stream for a simulated person to answer for."""
    labels, names = stream.labels(_LABELS)
    vectors = stream.items.whitened.contiguous(), stream.background.whitened
    start = partial(_start, stream, prior, names)
    return Exercise(stream.truth[labels], stream.pool, stream.usual, *vectors, start, draw(_SLIPS))


def _start(
    stream: Stream, prior: Prior, names: Sequence[WhitenedItems], positives: Sequence[Sequence[int]]
) -> tuple[Scored, Scored]:
    """Score the stream and its background by few-shot heads. Positives are scored held out."""
    shots = list(map(stream.items.take, positives))
    few_shot = FewShot.of(stream.background, names[: len(shots)], shots)
    mix, views = prior(few_shot.inputs), few_shot.scores(stream.items)
    for label, rows in enumerate(positives):
        views[label, list(rows)] = few_shot.held_out[label]
    items = mix.scored(views, torch.ones_like(views[..., 0]))
    return items, mix.scored(few_shot.inputs.background, few_shot.inputs.weights)
