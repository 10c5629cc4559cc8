"""Encoders that also show a state for each token, as MGIMN needs."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from sin.content import Content
from sin.encoders.base import SentenceEncoder

_TOKENS_A_PASS = 2048


class Texts(NamedTuple):
    states: Tensor  # (texts, length, width), zero for padding
    present: Tensor  # (texts, length), false for padding


class TokenEncoder(SentenceEncoder):
    """A deep copy has a `network` of its own, which may be tuned."""

    network: nn.Module

    @abstractmethod
    def tokens(self, contents: Sequence[Content], limit: int) -> tuple[list[list[int]], list[bool]]:
        """The first window of each text, of at most `limit` tokens, and whether more follows."""

    @abstractmethod
    def states(self, windows: Sequence[Sequence[int]]) -> Texts:
        """What `network` makes of these token ids."""

    @abstractmethod
    def pool(self, texts: Texts) -> Tensor:
        """(texts, width), in proportion to their lengths."""


def by_length(
    windows: Sequence[Sequence[int]], tokens: int = _TOKENS_A_PASS
) -> Iterator[list[int]]:
    """Indices in groups of similar length, so that little of a pass is padding."""
    order = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
    start = 0
    while start < len(order):
        size = max(tokens // len(windows[order[start]]), 1)
        yield order[start : start + size]
        start += size
