"""Training a model with past labels to learn from answers, on the labels its folds kept out."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from sin.models.feedback.answers import Scored
from sin.models.feedback.corrector import Corrector
from sin.models.feedback.objectives import fit_threshold
from sin.models.feedback.simulated_people import Exercise
from sin.models.feedback.training import train_answers
from sin.models.past_labels.answering import Start
from sin.models.past_labels.learner import MetaLearner
from sin.models.past_labels.tensors import Examples
from sin.models.past_labels.training.folds import Fold
from sin.models.past_labels.training.recipe import Recipe
from sin.models.sampling import shuffled, where
from sin.progress import Track

_POOL = 3000
_LABELS = 16  # of an exercise
_ENOUGH_USES = 8  # in the pool


def new_corrector(
    learner: MetaLearner, folds: Sequence[Fold], recipe: Recipe, track: Track
) -> Corrector:
    def wave(count: int) -> Iterator[Exercise]:
        for number in track(range(count), "Simulating answers"):
            yield _exercise(learner, folds[number % len(folds)])

    corrector = Corrector().to(folds[0].truth.device)
    waves = [wave(recipe.exercises // 3), wave(recipe.exercises - recipe.exercises // 3)]
    rounds = train_answers(corrector.answers, waves, recipe.answer_steps, track)
    if tallies := [each.tally(corrector.answers) for each in rounds if each.contrasted]:
        fit_threshold(corrector.cutoff, tallies, recipe.answer_steps)
    return corrector


def _exercise(learner: MetaLearner, fold: Fold) -> Exercise:
    pool = shuffled(fold.teachers)[:_POOL]
    uses = fold.truth[pool].sum(0)
    labels = shuffled(where(uses >= min(_ENOUGH_USES, int(uses.max()))))[:_LABELS]
    rows, space = torch.cat([pool, fold.queries]), fold.space
    items, mentions = fold.items[rows], fold.mentions[rows][:, labels].float()
    start = partial(_start, learner, fold, fold.names[labels], items, mentions)
    usual = float(fold.usual_rate) * len(fold.queries)
    vectors = items @ space.answer_axes, space.answer_background
    return Exercise(fold.truth[rows][:, labels].T, len(pool), usual, *vectors, start)


def _start(
    learner: MetaLearner,
    fold: Fold,
    names: Tensor,
    items: Tensor,
    mentions: Tensor,
    positives: Sequence[Sequence[int]],
) -> tuple[Scored, Scored]:
    found = [mentions[list(rows), label] for label, rows in enumerate(positives)]
    shots = Examples.padded(items[[row for rows in positives for row in rows]], found)
    start = Start.of(learner, fold.space, names[: len(positives)], shots)
    scored = start.scored(items, mentions[:, : len(positives)])
    for label, rows in enumerate(positives):
        for every, held_out in zip(scored[:2], start.held_out[:2], strict=True):
            every[label, list(rows)] = held_out[label, : len(rows)]
    return scored, start.scored(fold.space.background)
