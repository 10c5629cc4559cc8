"""Frozen encoders that turn an item's content into a unit vector."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from sin.content import Content


class Encoder(Protocol):
    width: int

    def check(self, content: Content) -> None:
        """Raise `ContentError` unless `encode` can read the content."""

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        """(items, width) vectors, and for each item whether its end went unread."""
