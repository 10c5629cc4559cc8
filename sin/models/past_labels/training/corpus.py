"""Training data, encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sin.content import Content, is_blank
from sin.data.dataset import Dataset
from sin.encoders import Encoder, SentenceEncoder, encode_items
from sin.errors import ContentError, SinError
from sin.models.past_labels.mentions import Mentions
from sin.progress import Track


@dataclass(frozen=True)
class Corpus:
    """One or more domains. An item's truth is known only for the labels of its own domain."""

    text: bool
    labels: list[str]
    names: Tensor  # (labels, label_width)
    inputs: Tensor  # (items, inputs)
    truth: Tensor  # (items, labels)
    mentions: Tensor  # (items, labels)
    item_domain: Tensor  # (items,)
    label_domain: Tensor  # (labels,)
    keywords: "Corpus | None" = None  # the same items, with made-up labels


def check_items(contents: Sequence[Content], encoder: Encoder) -> None:
    for row, content in enumerate(contents, 1):
        try:
            encoder.check(content)
        except ContentError as error:
            raise SinError(f"item {row}: {error}") from None


def trainable(domain: Dataset, encoder: Encoder) -> Dataset:
    """Without its blank items: they are never tagged, so there is nothing to learn of them."""
    check_items(domain.contents, encoder)
    return domain.with_items(i for i, item in enumerate(domain.contents) if not is_blank(item))


def encode_corpus(
    domains: Sequence[Dataset], encoder: Encoder, name_encoder: SentenceEncoder, track: Track
) -> Corpus:
    contents = [content for domain in domains for content in domain.contents]
    return labelled_corpus(domains, encode_items(contents, encoder, track), name_encoder)


def labelled_corpus(
    domains: Sequence[Dataset], inputs: Tensor, name_encoder: SentenceEncoder
) -> Corpus:
    contents = [content for domain in domains for content in domain.contents]
    labels = [label for domain in domains for label in domain.labels]

    def domain_of(sizes: list[int]) -> Tensor:
        return torch.repeat_interleave(torch.tensor(sizes)).to(inputs.device)

    return Corpus(
        text=domains[0].width is None,
        labels=labels,
        names=name_encoder.encode_names(labels),
        inputs=inputs,
        truth=torch.block_diag(*(torch.from_numpy(d.truth) for d in domains)).to(inputs.device),
        mentions=Mentions(labels).find(contents).to(inputs.device),
        item_domain=domain_of([len(domain.contents) for domain in domains]),
        label_domain=domain_of([len(domain.labels) for domain in domains]),
    )
