"""The paper's extractor, which maps items into the space of label vectors, and its training."""

from typing import NamedTuple, Protocol, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from sin.device import mixed_precision, to_device
from sin.encoders.features import Rows, apply_linear
from sin.progress import Track

N = TypeVar("N", bound=nn.Module)

_BATCH = 128
_FEWEST_STEPS = 300


class Sizes(Protocol):
    """The extractor's hidden width, and its number of training epochs."""

    @property
    def hidden(self) -> int: ...

    @property
    def epochs(self) -> int: ...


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
        """Centre (labels, label_width) encoded names on the past names, at unit length."""
        return normalize(names - self.name_centre, dim=-1)

    @property
    def output(self) -> nn.Linear:
        return cast(nn.Linear, self.layers[-1])

    def states(self, inputs: Rows) -> Tensor:
        """Map (items, inputs) unit vectors to the (items, hidden) input of `output`."""
        dropout, first, *middle, _ = self.layers
        assert isinstance(first, nn.Linear)
        states = apply_linear(
            first, dropout(inputs) if self.training else inputs, first.in_features**0.5
        )
        for layer in middle:
            states = layer(states)
        return states

    def features(self, inputs: Tensor) -> Tensor:
        """Map (items, inputs) unit vectors to (items, label_width) features."""
        return self.output(self.states(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        """Predict the (items, past) logits of the past labels."""
        return self.features(inputs) @ self.past_vectors.T + self.past_bias


class PastLabelData(NamedTuple):
    """Training items, and which past labels each one has."""

    inputs: Tensor  # (items, inputs)
    truth: Tensor  # (items, past)

    @property
    def prior(self) -> Tensor:
        """The (past,) logits of the labels' rates."""
        return self.truth.float().mean(0).logit(eps=1e-4)


def train_papers_extractor(
    past: PastLabelData, vectors: Tensor, sizes: Sizes, track: Track
) -> Extractor:
    """Train an extractor as published: against the label vectors as given, with no bias."""
    extractor = Extractor(past.inputs.shape[1], sizes.hidden, *vectors.shape)
    extractor.past_vectors = vectors
    extractor.past_bias.requires_grad_(False)
    return fit_to_past_labels(extractor, past, sizes.epochs, 0.01, track, "The paper's extractor")


def fit_to_past_labels(
    network: N, past: PastLabelData, epochs: int, decay: float, track: Track, title: str
) -> N:
    """Train a network to predict the past labels by cross-entropy, then freeze it."""
    inputs, truth = past
    network.to(inputs.device)
    batches = -(-len(inputs) // _BATCH)
    epochs = max(epochs, _FEWEST_STEPS // batches)
    groups = [
        {"params": [p for p in network.parameters() if p.dim() == dim], "weight_decay": strength}
        for dim, strength in ((1, 0.0), (2, decay))
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, max_lr=3e-3, total_steps=epochs * batches, pct_start=0.1
    )
    for _ in track(range(epochs), title):
        for rows in to_device(torch.randperm(len(inputs)), inputs.device).split(_BATCH):
            with mixed_precision(inputs.device):
                logits = network(inputs[rows])
            loss = binary_cross_entropy_with_logits(logits.float(), truth[rows].float())
            optimiser.zero_grad()
            (loss * truth.shape[1]).backward()
            optimiser.step()
            schedule.step()
    return network.requires_grad_(False).eval()
