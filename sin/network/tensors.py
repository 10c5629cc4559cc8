"""What goes into an adaptation and what comes out, for a batch of labels."""

from typing import NamedTuple

from torch import Tensor, nn

_HIDDEN = 32


class Examples(NamedTuple):
    """One kind of example, padded to the label that has most."""

    items: Tensor  # (labels, examples, width), representations
    present: Tensor  # (labels, examples), 0 for padding
    mentions: Tensor  # (labels, examples), 1 where the text holds the label's name

    @property
    def number(self) -> Tensor:
        return self.present.sum(1)

    def mean(self, values: Tensor) -> Tensor:
        """(labels, examples) -> (labels,); zero for a label without such examples."""
        return (values * self.present).sum(1) / self.number.clamp(min=1)

    def weighted_sum(self, weights: Tensor) -> Tensor:
        """(labels, examples) -> (labels, width)."""
        return ((weights * self.present)[:, None] @ self.items)[:, 0]


class Support(NamedTuple):
    """`sin.labels.Evidence` as tensors."""

    names: Tensor  # (labels, label_width), encoded names
    positives: Examples
    negatives: Examples
    passed_over: Examples
    reviewed: Tensor  # (labels,)
    reviewed_positives: Tensor  # (labels,)


class Linear(NamedTuple):
    """Heads without their thresholds."""

    weights: Tensor  # (labels, width)
    bias: Tensor  # (labels,)
    mention: Tensor  # (labels,)

    def logits(self, items: Tensor, mentions: Tensor | float = 0.0) -> Tensor:
        """(items, width) representations and (items, labels) mentions -> (items, labels)."""
        return items @ self.weights.T + self.bias + mentions * self.mention

    def example_logits(self, examples: Examples) -> Tensor:
        """(labels, examples): each label on its own examples."""
        dense = (examples.items @ self.weights[..., None])[..., 0]
        return dense + self.bias[:, None] + examples.mentions * self.mention[:, None]


def perceptron(inputs: int, outputs: int) -> nn.Module:
    """Starts at zero, and is bounded, so that odd evidence cannot push it to extremes."""
    last = nn.Linear(_HIDDEN, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.Tanh(), last)
