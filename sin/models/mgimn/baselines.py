"""The two classic few-shot networks, on mean-pooled states. Both learn their temperature."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.encoders.tokens import Texts
from sin.models.mgimn.ragged import Ragged


def _mean(texts: Texts) -> Tensor:
    return texts.states.sum(1) / texts.present.sum(1, keepdim=True)


class Proto(nn.Module):
    """The squared distance to the mean of each class's shots."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(16 / inputs)))

    def prepare(self, shots: Texts, lengths: Sequence[Sequence[int]]) -> Tensor:
        return Ragged(list(map(len, lengths)), shots.states.device).mean(_mean(shots))

    def forward(self, queries: Texts, prototypes: Tensor) -> Tensor:
        return -(_mean(queries)[:, None] - prototypes).square().sum(2) * self.log_scale.exp()


class Matching(nn.Module):
    """Attention over all shots by cosine, summed by class."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(16.0)))

    def prepare(self, shots: Texts, lengths: Sequence[Sequence[int]]) -> tuple[Tensor, Ragged]:
        return normalize(_mean(shots), dim=1), Ragged(list(map(len, lengths)), shots.states.device)

    def forward(self, queries: Texts, support: tuple[Tensor, Ragged]) -> Tensor:
        shots, members = support
        attention = normalize(_mean(queries), dim=1) @ shots.T * self.log_scale.exp()
        return members.pad(attention, 1).masked_fill(~members.present, -torch.inf).logsumexp(2)
