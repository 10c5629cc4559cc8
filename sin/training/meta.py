"""The outer loop: training the meta-learner, and then its threshold."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sin.network.facts import amount_facts
from sin.network.learner import MetaLearner
from sin.progress import Track
from sin.training.folds import Fold
from sin.training.recipe import Recipe
from sin.training.tasks import sample_task

_USUAL_RATE = 0.02
_THRESHOLD_STEPS = 300
_GRID = torch.linspace(-6, 2, 81)


def train_learner(learner: MetaLearner, folds: list[Fold], recipe: Recipe, track: Track) -> None:
    levels: list[Tensor] = []
    scalars: list[Tensor] = []
    networks: list[Tensor] = []
    for name, parameter in learner.named_parameters():
        group = levels if "_level." in name else scalars if parameter.numel() <= 3 else networks
        group.append(parameter)
    # The few scalars have far to travel. All else would memorise the labels without strong decay.
    decays = (levels, 3.0), (networks, 3.0), (scalars, 0.0)
    optimiser = torch.optim.AdamW([{"params": p, "weight_decay": decay} for p, decay in decays])
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [1e-3, 5e-3, 3e-2], total_steps=recipe.meta_steps, pct_start=0.1
    )
    for step in track(range(recipe.meta_steps), "Meta-training"):
        fold = folds[step % len(folds)]
        task = sample_task(fold, learner.inference, recipe)
        heads = learner(fold.space, task.background, task.support)
        loss = _loss(heads.logits(task.queries, task.mentions), task.truth)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learner.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        schedule.step()


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, which calibrates, plus a ranking loss in which rare labels count as much."""
    positives = truth.sum(0)
    entropy = binary_cross_entropy_with_logits(logits, truth, reduction="sum")
    ranking = -(torch.nn.functional.logsigmoid(logits).log_softmax(0) * truth).sum(0)
    # Dividing by the task's own positives would bias every probability downwards.
    return entropy / (truth.numel() * _USUAL_RATE + 1) + (ranking / (positives + 2)).mean()


def train_threshold(learner: MetaLearner, folds: list[Fold], recipe: Recipe, track: Track) -> None:
    """Maximises the mean of the micro- and macro-averaged F-score.

    The paper's log-cosh loss favours emitting nothing once positives are rare.
    """
    grid = _GRID.to(folds[0].truth.device)
    samples = []
    with torch.no_grad():
        for step in track(range(recipe.threshold_tasks), "Meta-threshold"):
            fold = folds[step % len(folds)]
            task = sample_task(fold, learner.inference, recipe)
            heads = learner(fold.space, task.background, task.support)
            facts = amount_facts(task.support)
            fires = heads.logits(task.queries, task.mentions)[..., None] >= grid
            hits = (fires & task.truth[..., None].bool()).sum(0)
            samples.append((facts, hits.float(), fires.sum(0).float(), task.truth.sum(0)))
    facts, hits, emitted, positives = (torch.cat(part) for part in zip(*samples, strict=True))

    optimiser = torch.optim.Adam(learner.threshold.parameters(), lr=5e-3)
    for _ in range(_THRESHOLD_STEPS):
        # Counts at a threshold are read off the grid through a narrow kernel, to be smooth.
        kernel = (-((learner.threshold(facts)[:, None] - grid) / 0.2).square()).softmax(1)
        right = (1 + recipe.beta**2) * (kernel * hits).sum(1)
        total = (kernel * emitted).sum(1) + recipe.beta**2 * positives
        loss = -right.sum() / total.sum().clamp(min=1) - (right / (total + 1)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
