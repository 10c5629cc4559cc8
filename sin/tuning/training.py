"""The training loop of a tuning. Start at `train`.

The built-in learner starts from the mean of a label's examples. So the loss draws each example
towards the mean of its label's other examples, and away from other labels' means. That makes labels
easier which do not exist yet, too.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from sin.progress import Track

_SCALE = 15.0  # from cosines to logits
_ALONE = 0.3  # the weight of judging each label by itself, beside choosing among them
_LABELS_RATE, _BIAS_RATE = 1e-3, 3e-3
_WARM_UP = 0.1  # of the steps
_SORTED_BATCHES = 8  # whose rows are sorted by length together, so that little is padding


class Schedule(NamedTuple):
    rate: float
    batch_size: int
    rows: int  # that are read in all, with repeats


class Student(Protocol):
    """What is trained: a function from rows to vectors, with some noise on its inputs."""

    weights: list[Tensor]
    lengths: list[int]  # of each row's input

    def __call__(self, rows: Sequence[int], /) -> Tensor:
        """Give the (rows, width) vectors, with gradients."""


class LabelMeans(nn.Module):
    """The loss. Each label is the mean of its rows' latest vectors, plus a learnt correction."""

    def __init__(self, vectors: Tensor, yes: Tensor, no: Tensor) -> None:
        """Start from (rows, width) vectors. `yes` and `no` are (rows, labels) weights."""
        super().__init__()
        self._yes, self._no, self._centre = yes, no, vectors.mean(0)
        self._latest = normalize(vectors - self._centre, dim=1)
        self._sums = yes.T @ self._latest
        self.correction = nn.Parameter(torch.zeros_like(self._sums))
        with torch.no_grad():
            rows = torch.arange(len(vectors), device=vectors.device)[:: len(vectors) // 1000 + 1]
            cosines = self._cosines(self._latest[rows], rows)
            bias = min(range(19), key=lambda x: float(self._loss(cosines - x / 20, rows))) / 20
        self.bias = nn.Parameter(vectors.new_full((yes.shape[1],), bias))

    def forward(self, vectors: Tensor, rows: Tensor) -> Tensor:
        """Give the loss of these distinct rows' new vectors, and remember those."""
        centred = normalize(normalize(vectors, dim=1) - self._centre, dim=1)
        loss = self._loss(self._cosines(centred, rows) - self.bias, rows)
        self._sums = self._sums + self._yes[rows].T @ (centred.detach() - self._latest[rows])
        self._latest[rows] = centred.detach()
        return loss

    def _cosines(self, vectors: Tensor, rows: Tensor) -> Tensor:
        """Compare each row with each label's mean, less the row's own share: (rows, labels)."""
        shares, own = self._yes[rows], self._latest[rows]
        along = vectors @ self._sums.T - shares * (vectors * own).sum(1, keepdim=True)
        squares = self._sums.square().sum(1) - 2 * shares * (own @ self._sums.T) + shares.square()
        return along / squares.clamp(min=1e-2).sqrt() + vectors @ self.correction.T

    def _loss(self, margins: Tensor, rows: Tensor) -> Tensor:
        """Let each of a row's labels beat those that it lacks, and let those lose to none."""
        logits, yes = (_SCALE * margins).clamp(-30, 30), (self._yes[rows] > 0).to(margins)
        against = (self._no[rows] * logits.exp()).sum(1).log1p()
        chosen = (yes * softplus(against[:, None] - logits)).sum(1) / yes.sum(1).clamp(min=1)
        alone = (yes * softplus(-logits)).sum(1)
        return (chosen + _ALONE * alone + (1 - (1 - _ALONE) * yes.amax(1)) * against).mean()


@torch.enable_grad()
def train(student: Student, loss: LabelMeans, schedule: Schedule, track: Track) -> None:
    """Train the student's weights. It uses no global state, as a worker tags in this process."""
    groups = [
        {"params": student.weights, "lr": schedule.rate},
        {"params": [loss.correction], "lr": _LABELS_RATE},
        {"params": [loss.bias], "lr": _BIAS_RATE},
    ]
    optimiser = torch.optim.Adam(groups, fused=True)
    batches = _batches(student.lengths, schedule)
    rise = _WARM_UP * len(batches)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda x: min((x + 1) / (rise + 1), (len(batches) - x) / (len(batches) - rise))
    )
    for rows in track(batches, "Tuning"):
        vectors = student(rows)
        optimiser.zero_grad()
        loss(vectors, torch.tensor(rows, device=vectors.device)).backward()
        optimiser.step()
        rates.step()


def _batches(lengths: Sequence[int], schedule: Schedule) -> list[list[int]]:
    """Deal shuffled rows into batches of like lengths, one epoch after another."""
    chance, size, batches = random.Random(0), schedule.batch_size, []
    for done in range(0, schedule.rows, len(lengths)):
        order = chance.sample(range(len(lengths)), min(len(lengths), schedule.rows - done))
        for start in range(0, len(order), size * _SORTED_BATCHES):
            rows = sorted(order[start : start + size * _SORTED_BATCHES], key=lengths.__getitem__)
            count = -(-len(rows) // size)
            places = chance.sample(range(count), count)
            batches += [rows[x * len(rows) // count : (x + 1) * len(rows) // count] for x in places]
    return batches
