"""One few-shot task as tensors, and what the networks that solve such tasks share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits

HIDDEN = 128
DROPOUT = 0.1


class Episode(NamedTuple):
    """A k-way task: labelled support items, and queries to score."""

    support: Tensor  # (support, width), the extractor's features
    truth: Tensor  # (support, ways)
    queries: Tensor  # (queries, width)
    label_vectors: Tensor  # (ways, width)
    visible: Tensor  # (past,), 0 for the past labels that play the new ones


class Network(nn.Module, ABC):
    """A few-shot network, which scores an episode's queries from its support."""

    @abstractmethod
    def forward(self, episode: Episode) -> Tensor:
        """Predict the (queries, ways) logits."""

    def loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        """Compute the loss that both the inner step and meta-training minimise."""
        return binary_cross_entropy_with_logits(logits, truth)


def perceptron(inputs: int, outputs: int) -> nn.Sequential:
    """Make a network with one hidden layer."""
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(HIDDEN, outputs)
    )


def adapted(
    module: nn.Module, loss: Callable[[Tensor], Tensor], support: tuple[Tensor, ...], rate: float
) -> Callable[..., Tensor]:
    """Return `module` after one gradient step on `loss(module(*support))` (equation 10).

    In training the step stays in the graph, so the outer gradient is of second order.
    """
    parameters = dict(module.named_parameters())
    with torch.enable_grad():
        gradients = torch.autograd.grad(
            loss(module(*support)), list(parameters.values()), create_graph=module.training
        )
    stepped = {
        name: torch.sub(value, gradient, alpha=rate)
        for (name, value), gradient in zip(parameters.items(), gradients, strict=True)
    }
    return lambda *inputs: functional_call(module, stepped, inputs)
