"""Random draws for training. All use torch's generator, which `seeded` sets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

_FLAT_RANKS = 20  # the best items are about equally worth keeping


def happens(share: float) -> bool:
    """Return True with the probability `share`."""
    return bool(torch.rand(()) < share)


def draw(choices: Sequence[T]) -> T:
    """Pick one of the choices at random."""
    return choices[int(torch.randint(len(choices), ()))]


def priority_sample(
    scores: Tensor, weights: Tensor, count: int, truth: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Sample `count` items for each label, reweighted so that sums keep their expectation.

    This is priority sampling. It favours high scores and true items, where the losses are. The
    arguments are (labels, items). The rows and weights returned are (labels, count).
    """
    importance = 1 / (scores.argsort(1, descending=True).argsort(1) + _FLAT_RANKS)
    if truth is not None:
        importance = importance + truth / truth.sum(1, keepdim=True).clamp(min=1)
    priorities = importance / (1 - torch.rand(scores.shape).to(scores))
    # With too few items, the last rows repeat the first with no weight.
    padding = max(count + 1 - scores.shape[1], 0)
    top, rows = torch.nn.functional.pad(priorities, (0, padding)).topk(count + 1, dim=1)
    rows, real = rows[:, :-1] * (top[:, :-1] > 0), top[:, :-1] > 0
    stands_for = (top[:, -1:] / importance.gather(1, rows)).clamp(min=1)
    return rows, weights.gather(1, rows) * stands_for * real


def gather_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Gather each label's own rows: (labels, items, ...) -> (labels, count, ...)."""
    return values[torch.arange(len(rows), device=rows.device)[:, None], rows]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator inside the block, and restore its state afterwards."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


def shuffled(rows: Tensor) -> Tensor:
    """Return the rows in a random order."""
    return rows[torch.randperm(len(rows))]


def where(mask: Tensor) -> Tensor:
    """Return the indices at which a one-dimensional mask is true."""
    return mask.nonzero()[:, 0]
