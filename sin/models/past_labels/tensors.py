"""The learner's input and output, as tensors for a batch of labels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sin.labels import Evidence

T = TypeVar("T")


class Examples(NamedTuple):
    """One kind of example, padded to the label that has most."""

    items: Tensor  # (labels, examples, width), representations
    present: Tensor  # (labels, examples), 0 for padding
    mentions: Tensor  # (labels, examples), 1 where the text holds the label's name

    @classmethod
    def padded(cls, items: Tensor, mentions: list[Tensor]) -> "Examples":
        """Pad all labels' (examples, width) items, given end to end, by each label's mentions."""
        sizes = [len(found) for found in mentions]
        parts = list(items.split(sizes)), [torch.ones(size) for size in sizes], mentions
        return cls(*(pad_sequence(part, batch_first=True).to(items) for part in parts))

    @property
    def number(self) -> Tensor:
        """Each label's number of examples, (labels,)."""
        return self.present.sum(1)

    def mean(self, values: Tensor) -> Tensor:
        """Average (labels, examples) values by label; zero for a label without examples."""
        return (values * self.present).sum(1) / self.number.clamp(min=1)

    def weighted_sum(self, weights: Tensor) -> Tensor:
        """Sum the items with (labels, examples) weights, giving (labels, width)."""
        return ((weights * self.present)[:, None] @ self.items)[:, 0]

    def centroid(self) -> Tensor:
        """Average the items, giving (labels, width); zero for a label without examples."""
        return self.weighted_sum(self.present) / self.number.clamp(min=1)[:, None]


class Support(NamedTuple):
    """`sin.labels.Evidence` as tensors."""

    names: Tensor  # (labels, label_width), encoded names
    positives: Examples
    negatives: Examples
    passed_over: Examples
    reviewed: Tensor  # (labels,)
    reviewed_positives: Tensor  # (labels,)

    @classmethod
    def of(
        cls,
        evidence: Sequence[Evidence[T]],
        names: Tensor,
        examples: Callable[[list[Sequence[T]]], Examples],
    ) -> "Support":
        """Convert evidence. `examples` encodes one list of examples for each label."""
        return cls(
            names,
            examples([e.positives for e in evidence]),
            examples([e.negatives for e in evidence]),
            examples([e.passed_over for e in evidence]),
            names.new_tensor([e.reviewed for e in evidence]),
            names.new_tensor([e.reviewed_positives for e in evidence]),
        )


class Kinship(NamedTuple):
    """How new labels relate to the past labels. Each is (labels, past)."""

    similarity: Tensor
    neighbours: Tensor  # weights that sum to one
    regression: Tensor  # weights under which the past names add up to the new one
    probability: Tensor  # the past label's, averaged over the shots
    likelihood: Tensor  # the shots' mean log ratio of the past label's probability to its rate


class Linear(NamedTuple):
    """Heads without their thresholds."""

    weights: Tensor  # (labels, width)
    bias: Tensor  # (labels,)
    mention: Tensor  # (labels,)

    def logits(self, items: Tensor, mentions: Tensor | float = 0.0) -> Tensor:
        """Score (items, width) items with (items, labels) mentions, giving (items, labels)."""
        return items @ self.weights.T + self.bias + mentions * self.mention

    def example_logits(self, examples: Examples) -> Tensor:
        """Score each label on its own examples, giving (labels, examples)."""
        dense = (examples.items @ self.weights[..., None])[..., 0]
        return dense + self.bias[:, None] + examples.mentions * self.mention[:, None]
