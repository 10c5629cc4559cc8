"""Heads stacked in blocks, which one model's tables share."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from sin.heads import Head

B = TypeVar("B")

_HEADS_A_BLOCK = 256  # on average


class Blocks(Generic[B]):
    """A new head restacks only its own block.

    Labels decide by their hashes where blocks end, so a new one does not shift the others.
    """

    def __init__(self, stacked: Callable[[Sequence[Head]], B]) -> None:
        self._stacked = stacked
        self._blocks: WeakValueDictionary[tuple[Head, ...], B] = WeakValueDictionary()

    def stack(self, heads: Sequence[Head]) -> list[B]:
        return [self._block(tuple(run)) for run in _runs(heads)]

    def _block(self, heads: tuple[Head, ...]) -> B:
        if (block := self._blocks.get(heads)) is None:
            block = self._blocks[heads] = self._stacked(heads)
        return block


def _runs(heads: Sequence[Head]) -> Iterator[Sequence[Head]]:
    start = 0
    for end, head in enumerate(heads, 1):
        hashed = zlib.crc32(head.label.encode(errors="replace"))
        if hashed % _HEADS_A_BLOCK == 0 or end == len(heads):
            yield heads[start:end]
            start = end
