"""The paper's extractor: it maps items into the space of label vectors."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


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

    def features(self, inputs: Tensor) -> Tensor:
        """(items, inputs) unit vectors -> (items, label_width)."""
        return self.layers(inputs * inputs.shape[-1] ** 0.5)

    def forward(self, inputs: Tensor) -> Tensor:
        """(items, past) logits."""
        return self.features(inputs) @ self.past_vectors.T + self.past_bias
