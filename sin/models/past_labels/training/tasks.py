"""Sampling tasks: labels taught as people teach them, and tested at the stream's prevalence."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sin.labels import MAX_NEGATIVES, MAX_PASSED_OVER, MAX_POSITIVES
from sin.models.past_labels.tensors import Examples, Linear, Support
from sin.models.past_labels.training.folds import Fold
from sin.models.past_labels.training.recipe import Recipe
from sin.models.sampling import draw, happens, shuffled, where

_SHOTS = (1, 1, 2, 3, 5, 5, 5, 5, 5, 5, 7, 10, 10, 20, 40, MAX_POSITIVES)
_CORRECTIONS = (0, 0, 0, 0, 0, 0, 0, 1, 3, 10, 20, MAX_NEGATIVES)
_ITEMS_SEEN = (500, 2000, 4000)  # how many items' tags someone has looked at
_WAYS = (4, 8)
_QUEUE_SHOTS = (1, 2, 5, 5)
_QUEUE_RATE = 0.2
_MISNAMED_SHARE = 0.1  # real labels are also called `P2` or `team-blue`
_MISTAUGHT_SHARE = 0.03  # of the shots after a label's second


@dataclass(frozen=True)
class TrainingTask:
    """Some labels' examples, and queries to score them on. Rows index the fold's `items`."""

    fold: Fold
    support: Support
    truth: Tensor  # (items, labels)
    mentions: Tensor  # (items, labels)
    stream: Tensor  # rows of the teaching items, in order of arrival
    queries: Tensor  # rows
    weights: Tensor  # (queries, labels), how common each query is on the label's stream
    usual_rate: Tensor | float  # of labels on such streams

    def logits(self, heads: Linear, rows: Tensor) -> Tensor:
        """Score these rows, giving (rows, labels)."""
        return heads.logits(self.fold.items[rows], self.mentions[rows])

    @torch.no_grad()
    def corrected(self, heads: Linear) -> Support:
        """Add negatives to the support as people do: the first false tags they come across."""
        if not (count := draw(_CORRECTIONS)):
            return self.support
        seen = self.stream[: draw(_ITEMS_SEEN)]
        false = (self.logits(heads, seen) > draw((-3.0, -2.0, -2.0, -1.0))) & ~self.truth[seen]
        positions, present = _first(false.T, count)
        negatives = _examples(self.fold, self.mentions, seen[positions], present)
        return self.support._replace(negatives=negatives)


def sample_task(fold: Fold, recipe: Recipe) -> TrainingTask:
    """Sample labels of a fold, and simulate a person who teaches them from a stream."""
    queue = happens(recipe.queue_share)
    shots = draw(_QUEUE_SHOTS if queue else _SHOTS)
    # A label short of shots would give its rate away by their number.
    uses = fold.truth[fold.teachers].sum(0)
    shots = min(shots, int(uses.max()))
    eligible = shuffled(where(uses >= shots))
    labels = eligible[torch.arange(recipe.labels_a_step) % len(eligible)]

    truth, device = fold.truth[:, labels], labels.device
    misnamed = (torch.rand(len(labels)) < _MISNAMED_SHARE).to(device)
    wrong_names = fold.other_names[torch.randint(len(fold.other_names), (len(labels),))]
    names = torch.where(misnamed[:, None], wrong_names, fold.names[labels])
    mentions = (fold.mentions[:, labels] & ~misnamed).float()

    stream, queries = shuffled(fold.teachers), shuffled(fold.queries)
    torch.rand(())  # unused, but dropping the draw would change the model that each seed gives
    queries = queries[: recipe.queries]
    # Each label has an order of arrival of its own, since a few labels are drawn many times.
    starts = torch.randint(len(stream), (len(labels), 1))
    order = stream[(starts + torch.arange(len(stream))) % len(stream)]
    applies = truth.T.gather(1, order)
    weights = torch.ones(len(queries), len(labels), device=device)
    usual_rate: Tensor | float = fold.space.usual_rate

    if queue and len(eligible) >= (ways := draw(_WAYS)):
        rows = order.gather(1, _first(applies, shots)[0]).view(-1, ways * shots)
        order = rows.repeat_interleave(ways, dim=0)
        applies = truth.T.gather(1, order)
        shots, reviewed = int(applies.sum(1).max()), torch.full_like(labels, order.shape[1])
        weights, usual_rate = _queue_weights(truth[queries], ways), _QUEUE_RATE
    elif happens(recipe.reviewed_share):
        reviewed = _reviewed(applies, shots)
    else:
        reviewed = torch.zeros_like(labels)

    positives = _examples(fold, mentions, *_shots(order, applies, shots))
    hits = positives.number.clamp(max=reviewed)
    passed_over = _examples(fold, mentions, *_passed_over(order, applies, reviewed - hits))
    nothing = Examples(*(part[:, :0] for part in positives))
    support = Support(names, positives, nothing, passed_over, reviewed.float(), hits)
    return TrainingTask(fold, support, truth, mentions, stream, queries, weights, usual_rate)


def _shots(order: Tensor, applies: Tensor, shots: int) -> tuple[Tensor, Tensor]:
    """Take each label's first positives, as rows and a mask. A few are wrong on purpose."""
    positions, present = _first(applies, shots)
    mistaught = (torch.rand(positions.shape) < _MISTAUGHT_SHARE) & (torch.arange(shots) > 1)
    positions = torch.where(mistaught.to(order.device), (positions + 1) % order.shape[1], positions)
    return order.gather(1, positions), present


def _passed_over(order: Tensor, applies: Tensor, misses: Tensor) -> tuple[Tensor, Tensor]:
    """Take the first items that a reviewer saw and did not give each label, with a mask."""
    positions, present = _first(~applies, int(misses.max().clamp(max=MAX_PASSED_OVER)))
    present &= torch.arange(present.shape[1], device=order.device) < misses[:, None]
    return order.gather(1, positions), present


def _reviewed(applies: Tensor, shots: int) -> Tensor:
    """Count the items from each label's first positive to its last shot, or a little beyond."""
    positions, _ = _first(applies, shots + 1)
    beyond = (positions[:, -1] - positions[:, -2]) * torch.rand(len(applies)).to(applies.device)
    return positions[:, -2] - positions[:, 0] + 1 + beyond.long() * happens(0.5)


def _queue_weights(truth: Tensor, ways: int) -> Tensor:
    """Weigh queries so that each of `ways` labels is equally common, as in the paper."""
    shares = (truth / truth.sum(0).clamp(min=1)).view(len(truth), -1, ways).mean(2)
    return shares.repeat_interleave(ways, dim=1) * len(truth)


def _examples(fold: Fold, mentions: Tensor, rows: Tensor, present: Tensor) -> Examples:
    return Examples(fold.items[rows], present.float(), mentions.T.gather(1, rows))


def _first(mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Find the first `count` trues in each row of `mask`: their positions, and which exist."""
    ranks = torch.arange(1, count + 1, device=mask.device).expand(len(mask), count).contiguous()
    positions = torch.searchsorted(mask.cumsum(1).contiguous(), ranks)
    return positions.clamp(max=mask.shape[1] - 1), positions < mask.shape[1]
