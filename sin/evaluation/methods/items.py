"""A data set as methods see it: encoded once, and without its truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sin.content import Content, is_blank
from sin.data.dataset import Dataset
from sin.encoders import Encoder, SentenceEncoder, encode_items
from sin.models.past_labels.mentions import Mentions
from sin.models.past_labels.training.corpus import check_items
from sin.progress import Track


@dataclass(frozen=True)
class EncodedDataset:
    text: bool
    inputs: Tensor  # (items, inputs)
    blank: Tensor  # (items,)
    mentions: Tensor  # (items, labels)
    name_vectors: Tensor  # (labels, label_width)
    label_columns: dict[str, int]
    name_encoder: SentenceEncoder
    contents: Sequence[Content] = ()

    @classmethod
    def encode(
        cls, data: Dataset, encoder: Encoder, name_encoder: SentenceEncoder, track: Track
    ) -> "EncodedDataset":
        check_items(data.contents, encoder)
        inputs = encode_items(data.contents, encoder, track)
        return cls(
            text=data.width is None,
            inputs=inputs,
            blank=torch.tensor([is_blank(content) for content in data.contents]),
            mentions=Mentions(data.labels).find(data.contents).to(inputs.device),
            name_vectors=name_encoder.encode_names(data.labels),
            label_columns={label: column for column, label in enumerate(data.labels)},
            name_encoder=name_encoder,
            contents=data.contents,
        )

    def columns(self, labels: Sequence[str]) -> list[int]:
        return [self.label_columns[label] for label in labels]

    def names(self, labels: Sequence[str]) -> Tensor:
        """(labels, label_width)."""
        return self.name_vectors[self.columns(labels)]
