"""The outer loop: training the meta-learner, and then its threshold."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from sin.models.past_labels.facts import amount_facts
from sin.models.past_labels.learner import MetaLearner
from sin.models.past_labels.training.folds import Fold
from sin.models.past_labels.training.from_name import fit_from_name
from sin.models.past_labels.training.recipe import Recipe
from sin.models.past_labels.training.tasks import TrainingTask, sample_task
from sin.progress import Track

_THRESHOLD_STEPS = 300
_GRID = torch.linspace(-6, 2, 81)
_PLENTY_OF_LABELS = 500


def new_learner(folds: list[Fold], labels: int, recipe: Recipe, track: Track) -> MetaLearner:
    """Trained on `folds`, which hold this many different labels."""
    learner = MetaLearner().to(folds[0].truth.device)
    train_learner(learner, folds, labels, recipe, track)
    train_threshold(learner, folds, recipe, track)
    fit_from_name(learner.from_name, folds)
    return learner


def train_learner(
    learner: MetaLearner, folds: list[Fold], labels: int, recipe: Recipe, track: Track
) -> None:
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
    """Cross-entropy, which calibrates, plus a ranking loss in which rare labels count as much."""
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
    """Maximises the mean of the micro- and macro-averaged F-score.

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
        right = (1 + recipe.beta**2) * (kernel * hits).sum(2)
        total = (kernel * emitted).sum(2) + recipe.beta**2 * positives
        loss = -(right.sum(1) / (total.sum(1) + 1)).mean() - (right / (total + 1)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
