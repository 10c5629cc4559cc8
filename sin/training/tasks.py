"""Sampling tasks: labels taught as people teach them, and tested at the stream's prevalence."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sin.labels import MAX_NEGATIVES, MAX_PASSED_OVER, MAX_POSITIVES
from sin.network.inference import SemanticInference
from sin.network.tensors import Examples, Support
from sin.training.folds import Fold, shuffled
from sin.training.recipe import Recipe

_SHOTS = (1, 2, 3, 5, 5, 5, 5, 5, 5, 7, 10, 10, 20, 40, MAX_POSITIVES)
_CORRECTIONS = (0, 0, 0, 0, 0, 0, 0, 1, 3, 10, 20, MAX_NEGATIVES)
_REVIEWED_SHARE = 0.25
_MISNAMED_SHARE = 0.1  # real labels are also called `P2` or `team-blue`


@dataclass(frozen=True)
class Task:
    support: Support
    background: Tensor  # (background, width)
    queries: Tensor  # (queries, width)
    mentions: Tensor  # (queries, labels)
    truth: Tensor  # (queries, labels)


def sample_task(fold: Fold, inference: SemanticInference, recipe: Recipe) -> Task:
    device = fold.truth.device
    labels = torch.randperm(len(fold.names))[: recipe.labels_a_step].to(device)
    truth = fold.truth[:, labels]
    misnamed = (torch.rand(len(labels)) < _MISNAMED_SHARE).to(device)
    decoys = fold.other_names[torch.randint(len(fold.other_names), (len(labels),))]
    names = torch.where(misnamed[:, None], decoys, fold.names[labels])
    mentions = (fold.mentions[:, labels] & ~misnamed).float()

    # The teaching items arrive in the order of `stream`.
    stream, queries = shuffled(fold.teachers), shuffled(fold.queries)
    if torch.rand(()) < recipe.narrow_share:
        stream, queries = (rows[truth[rows].any(1)] for rows in (stream, queries))
    queries = queries[: recipe.queries]
    applies = truth[stream].T
    shots = _draw(_SHOTS)
    positions, present = _first(applies, shots)

    def examples(positions: Tensor, present: Tensor) -> Examples:
        rows = stream[positions]
        with torch.no_grad():  # the queries alone train the item side, which is much cheaper
            items = inference(fold.views.take(rows.flatten()))
        items = items.view(*rows.shape, items.shape[1])
        return Examples(items, present.float(), mentions.T.gather(1, rows))

    positives = examples(positions, present)
    reviewed = hits = torch.zeros(len(labels), device=device)
    passed_over = examples(*_first(~applies, 0))
    if torch.rand(()) < _REVIEWED_SHARE:
        hits = positives.number
        reviewed = (positions * present).amax(1) - positions[:, 0] + 1.0
        others, valid = _first(~applies, MAX_PASSED_OVER)
        slots = torch.arange(others.shape[1], device=device)
        passed_over = examples(others, valid & (slots < (reviewed - hits)[:, None]))
    negatives = examples(*_corrections(fold, stream, applies, positives, _draw(_CORRECTIONS)))

    return Task(
        Support(names, positives, negatives, passed_over, reviewed, hits),
        inference(fold.space.background),
        inference(fold.views.take(queries)),
        mentions[queries],
        truth[queries].float(),
    )


def _draw(choices: tuple[int, ...]) -> int:
    return choices[int(torch.randint(len(choices), ()))]


def _first(mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each row of `mask`, the positions of its first `count` trues, and which of them exist."""
    ranks = torch.arange(1, count + 1, device=mask.device).expand(len(mask), count).contiguous()
    positions = torch.searchsorted(mask.cumsum(1).contiguous(), ranks)
    return positions.clamp(max=mask.shape[1] - 1), positions < mask.shape[1]


def _corrections(
    fold: Fold, stream: Tensor, applies: Tensor, positives: Examples, count: int
) -> tuple[Tensor, Tensor]:
    """Negatives as people give them: items that resemble the shots but lack the label."""
    seen = min(len(stream), count * _draw((1, 10, 50, 50)))
    blocks = fold.views.blocks[stream[:seen]]
    centroids = positives.weighted_sum(positives.present)[:, : blocks.shape[1]]
    likeness = (centroids @ blocks.T).masked_fill(applies[:, :seen], -torch.inf)
    closest = likeness.topk(min(count, seen), dim=1)
    return closest.indices, closest.values.isfinite()
