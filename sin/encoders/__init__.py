"""Frozen encoders that turn an item's content into a unit vector."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from sin.content import Content
from sin.encoders.features import FeatureEncoder
from sin.encoders.text import TextEncoder
from sin.progress import Track

_CHUNK = 1024


class Encoder(Protocol):
    width: int

    def check(self, content: Content) -> None:
        """Raise `ContentError` unless `encode` can read the content."""

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        """(items, width) vectors, and for each item whether its end went unread."""


def item_encoder(features: int | None, text_encoder: TextEncoder) -> Encoder:
    """For items with this many features, or for text."""
    return text_encoder if features is None else FeatureEncoder(features, text_encoder.device)


def encode_items(contents: Sequence[Content], encoder: Encoder, track: Track) -> Tensor:
    """(items, width), for any number of items."""
    starts = track(range(0, len(contents) or 1, _CHUNK), "Encoding items")
    return torch.cat([encoder.encode(contents[start : start + _CHUNK])[0] for start in starts])
