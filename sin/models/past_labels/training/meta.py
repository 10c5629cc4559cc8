"""The outer loop: training the meta-learner, its threshold, and the corrector for answers."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from sin.metrics import best_threshold
from sin.models.feedback.answers import Scored
from sin.models.feedback.corrector import Corrector
from sin.models.feedback.simulated_people import Exercise
from sin.models.feedback.training import fit_threshold, train_answers
from sin.models.past_labels.answering import FewShotHeads
from sin.models.past_labels.facts import amount_facts
from sin.models.past_labels.learner import MetaLearner, NameOnlyHead, name_clues
from sin.models.past_labels.tensors import Examples
from sin.models.past_labels.training.folds import Fold
from sin.models.past_labels.training.recipe import Recipe
from sin.models.past_labels.training.tasks import TrainingTask, sample_task
from sin.models.sampling import shuffled, where
from sin.progress import Track

_THRESHOLD_STEPS = 300
_GRID = torch.linspace(-6, 2, 81)
_PLENTY_OF_LABELS = 500
_PAIRS = 400_000  # of an item and a label, over all folds
_EXERCISE_POOL = 3000
_EXERCISE_LABELS = 16
_ENOUGH_USES = 8  # in the pool


def train_meta_learner(folds: list[Fold], recipe: Recipe, track: Track) -> MetaLearner:
    """Train a new meta-learner, then its threshold, then its head for a name alone."""
    learner = MetaLearner().to(folds[0].truth.device)
    train_learner(learner, folds, sum(len(fold.names) for fold in folds), recipe, track)
    train_threshold(learner, folds, recipe, track)
    fit_name_only_head(learner.from_name, folds)
    return learner


def train_learner(
    learner: MetaLearner, folds: list[Fold], labels: int, recipe: Recipe, track: Track
) -> None:
    """Train the learner on tasks from `folds`, which hold this many different `labels`."""
    pairs: list[Tensor] = []
    networks: list[Tensor] = []
    scalars: list[Tensor] = []
    for name, parameter in learner.named_parameters():
        if ".inference." in name and parameter.dim():
            pairs.append(parameter)
        else:
            (networks if ".weigh." in name or ".predict." in name else scalars).append(parameter)
    # Networks that read facts about one label would memorise the labels without strong decay.
    scarcity = max(_PLENTY_OF_LABELS / labels, 1) ** 0.5
    decays = (pairs, 0.1 * scarcity**2), (networks, 3 * scarcity), (scalars, 0.0)
    optimiser = torch.optim.AdamW([{"params": p, "weight_decay": decay} for p, decay in decays])
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [1e-2, 5e-3, 2e-2], total_steps=recipe.meta_steps, pct_start=0.1
    )
    for step in track(range(recipe.meta_steps), "Meta-training"):
        loss = task_loss(learner, sample_task(folds[step % len(folds)], recipe))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learner.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        schedule.step()


def task_loss(learner: MetaLearner, task: TrainingTask) -> Tensor:
    """Add the cross-entropy and a ranking loss in which rare labels count as much as others."""
    space, weights = task.fold.space, task.weights
    heads = learner.uncorrected(space, task.support)
    heads = learner.correct(space, task.corrected(heads), heads)
    logits, truth = task.logits(heads, task.queries), task.truth[task.queries].float()

    entropy = binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
    # Dividing by the task's own positives would bias every probability downwards.
    entropy = entropy / (truth.numel() * task.usual_rate + 1)

    log_weights = (weights + 1e-9).log()
    shares = (logsigmoid(logits) + log_weights).log_softmax(0) - log_weights
    ranking = -(shares * truth * weights).sum(0) / ((truth * weights).sum(0) + 2)
    return entropy + ranking.mean()


def train_threshold(learner: MetaLearner, folds: list[Fold], recipe: Recipe, track: Track) -> None:
    """Fit the threshold to maximise the mean of micro- and macro-averaged F1.

    The paper's log-cosh loss favours emitting nothing once positives are rare.
    """
    grid = _GRID.to(folds[0].truth.device)
    samples = []
    with torch.no_grad():
        for step in track(range(recipe.threshold_tasks), "Meta-threshold"):
            task = sample_task(folds[step % len(folds)], recipe)
            logits = task.logits(learner.uncorrected(task.fold.space, task.support), task.queries)
            fires = (logits[..., None] >= grid) * task.weights[..., None]
            truth = task.truth[task.queries]
            counts = (fires * truth[..., None]).sum(0), fires.sum(0), (truth * task.weights).sum(0)
            samples.append((amount_facts(task.support), *counts))
    facts, hits, emitted, positives = (torch.stack(part) for part in zip(*samples, strict=True))

    optimiser = torch.optim.Adam(learner.threshold.parameters(), lr=1e-2)
    for _ in range(_THRESHOLD_STEPS):
        # Counts at a threshold are read off the grid through a narrow kernel, to be smooth.
        kernel = (-((learner.threshold(facts)[..., None] - grid) / 0.2).square()).softmax(2)
        right = 2 * (kernel * hits).sum(2)
        total = (kernel * emitted).sum(2) + positives
        loss = -(right.sum(1) / (total.sum(1) + 1)).mean() - (right / (total + 1)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


@torch.no_grad()
def fit_name_only_head(head: NameOnlyHead, folds: Sequence[Fold]) -> None:
    """Fit the head of a label without examples, on the folds' held-out labels.

    Each fold weighs the same in the threshold, however common its labels are.
    """
    tables, truths, weights = [], [], []
    for fold in folds:
        rows = fold.queries[: max(_PAIRS // (len(folds) * len(fold.names)), 1)]
        vectors, offsets = name_clues(fold.space, fold.names)
        scores = fold.items[rows] @ vectors.mT + offsets[:, None]
        tables.append(torch.cat([scores, fold.mentions[rows][None]]).flatten(1).T.cpu().numpy())
        truths.append(fold.truth[rows].flatten().cpu().numpy())
        weights.append(np.full(len(truths[-1]), 1 / (truths[-1].sum() + 10)))
    table, truth, weight = map(np.concatenate, (tables, truths, weights))
    fitted = LogisticRegression(max_iter=300).fit(table, truth, weight / weight.mean())
    head.weights.copy_(torch.from_numpy(fitted.coef_[0]))
    head.bias.fill_(float(fitted.intercept_[0]))
    head.threshold.fill_(best_threshold(fitted.decision_function(table), truth, weight))


def train_corrector(
    learner: MetaLearner, folds: Sequence[Fold], recipe: Recipe, track: Track
) -> Corrector:
    """Train the network that learns from answers, on simulated reviews of held-out labels."""

    def wave(count: int) -> Iterator[Exercise]:
        for number in track(range(count), "Simulating answers"):
            yield _exercise(learner, folds[number % len(folds)])

    corrector = Corrector().to(folds[0].truth.device)
    waves = [wave(recipe.exercises // 3), wave(recipe.exercises - recipe.exercises // 3)]
    rounds = train_answers(corrector.answers, waves, recipe.answer_steps, track)
    if tallies := [each.threshold_counts(corrector.answers) for each in rounds if each.contrasted]:
        fit_threshold(corrector.cutoff, tallies, recipe.answer_steps)
    return corrector


def _exercise(learner: MetaLearner, fold: Fold) -> Exercise:
    """Sample labels and a pool of items for a simulated review."""
    pool = shuffled(fold.teachers)[:_EXERCISE_POOL]
    uses = fold.truth[pool].sum(0)
    labels = shuffled(where(uses >= min(_ENOUGH_USES, int(uses.max()))))[:_EXERCISE_LABELS]
    rows, space = torch.cat([pool, fold.queries]), fold.space
    items, mentions = fold.items[rows], fold.mentions[rows][:, labels].float()
    start = partial(_scores_from_shots, learner, fold, fold.names[labels], items, mentions)
    usual = float(space.usual_rate) * len(fold.queries)
    vectors = items @ space.answer_axes, space.answer_background
    return Exercise(fold.truth[rows][:, labels].T, len(pool), usual, *vectors, start)


def _scores_from_shots(
    learner: MetaLearner,
    fold: Fold,
    names: Tensor,
    items: Tensor,
    mentions: Tensor,
    positives: Sequence[Sequence[int]],
) -> tuple[Scored, Scored]:
    """Score the items and the background with the heads that these positives give."""
    found = [mentions[list(rows), label] for label, rows in enumerate(positives)]
    shots = Examples.padded(items[[row for rows in positives for row in rows]], found)
    start = FewShotHeads.of(learner, fold.space, names[: len(positives)], shots)
    scored = start.scored(items, mentions[:, : len(positives)])
    for label, rows in enumerate(positives):
        for every, held_out in zip(scored[:2], start.held_out[:2], strict=True):
            every[label, list(rows)] = held_out[label, : len(rows)]
    return scored, start.scored(fold.space.background)
