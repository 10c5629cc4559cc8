"""The past-label extractor: it maps items into the space of label vectors."""

from typing import Self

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

    @classmethod
    def for_names(cls, inputs: int, hidden: int, names: Tensor) -> Self:
        """An untrained extractor for the past labels with these (past, label_width) names."""
        extractor = cls(inputs, hidden, *names.shape).to(names.device)
        extractor.name_centre = names.mean(0)
        extractor.past_vectors = extractor.label_vectors(names)
        return extractor

    def label_vectors(self, names: Tensor) -> Tensor:
        """(labels, label_width) encoded names, less what all names share, at unit length."""
        return normalize(names - self.name_centre, dim=-1)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """(items, inputs) unit vectors -> (items, label_width) latent, (items, past) logits."""
        latent = self.layers(inputs * inputs.shape[-1] ** 0.5)
        return latent, latent @ self.past_vectors.T + self.past_bias
