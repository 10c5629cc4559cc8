"""What heads and thresholds are trained for, and the loop that trains them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from sin.models.feedback.threshold import Threshold

_GRID = torch.linspace(-7, 3, 101)
_RANKING = 1.0  # its weight beside the cross-entropy
LEAST_RECALL = 0.25  # below it, people take a label for broken, whatever its precision
_RECALL_COST = 1.0
_MACRO = 0.5


def head_loss(logits: Tensor, truth: Tensor, weights: Tensor, usual: Tensor) -> Tensor:
    """Cross-entropy, which calibrates, plus a ranking loss in which rare labels count as much.

    All are (labels, items) but `usual`: the positives of a usual label on each one's stream.
    Dividing by a label's own positives would bias every probability downwards.
    """
    entropy = binary_cross_entropy_with_logits(logits, truth, weights, reduction="none").sum(1)
    log_weights = (weights + 1e-9).log()
    shares = (logsigmoid(logits) + log_weights).log_softmax(1) - log_weights
    ranking = -(shares * truth * weights).sum(1) / ((truth * weights).sum(1) + 2)
    return (entropy / usual + _RANKING * ranking).mean()


def minimise(
    network: nn.Module, loss: Callable[[], Tensor], steps: Iterable[int], count: int, decay: float
) -> None:
    """`steps` has this `count`. The perceptrons decay, or they would memorise the domains."""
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
        fires = (logits[..., None] >= _GRID.to(logits)) * weights[..., None]
        return cls(facts, (fires * truth[..., None]).sum(1), fires.sum(1), (truth * weights).sum(1))


def fit_threshold(
    cutoff: Threshold,
    tallies: Sequence[ThresholdCounts],
    steps: int,
    decay: float = 0.3,
    least_recall: float = LEAST_RECALL,
) -> None:
    """Maximises the mean of the micro- and macro-averaged F1, with a floor under the recall."""
    facts, hits, emitted, positives = map(torch.cat, zip(*tallies, strict=True))
    sizes = torch.tensor([len(tally.facts) for tally in tallies], device=facts.device)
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
