"""The paper's extractor: it maps items into the space of label vectors."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.encoders.sparse import Rows, through


class Extractor(nn.Module):
    """Three dense layers whose output, times the fixed past label vectors, gives their logits."""

    name_centre: Tensor
    past_vectors: Tensor

    def __init__(self, inputs: int, hidden: int, past: int, label_width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(0.2),
            nn.Linear(inputs, hidden),
            nn.ReLU(),
            nn.Dropout(0.15),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Dropout(0.15),
            nn.Linear(hidden, label_width),
        )
        self.past_bias = nn.Parameter(torch.zeros(past))
        self.register_buffer("name_centre", torch.zeros(label_width))
        self.register_buffer("past_vectors", torch.zeros(past, label_width))

    def label_vectors(self, names: Tensor) -> Tensor:
        """(labels, label_width) encoded names, less what all names share, at unit length."""
        return normalize(names - self.name_centre, dim=-1)

    @property
    def output(self) -> nn.Linear:
        return cast(nn.Linear, self.layers[-1])

    def states(self, inputs: Rows) -> Tensor:
        """(items, inputs) unit vectors -> (items, hidden), which `output` reads."""
        dropout, first, *middle, _ = self.layers
        assert isinstance(first, nn.Linear)
        states = through(
            first, dropout(inputs) if self.training else inputs, first.in_features**0.5
        )
        for layer in middle:
            states = layer(states)
        return states

    def features(self, inputs: Tensor) -> Tensor:
        """(items, label_width)."""
        return self.output(self.states(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        """(items, past) logits."""
        return self.features(inputs) @ self.past_vectors.T + self.past_bias
