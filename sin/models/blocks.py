"""A cache of heads stacked into matrices, which one model's tables share."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from sin.heads import Head

B = TypeVar("B")

_HEADS_A_BLOCK = 256  # on average


class Blocks(Generic[B]):
    """Stacks heads in blocks, so that changing one head restacks only its own block.

    A block ends at a label whose hash says so, so a new label does not shift the other blocks.
    """

    def __init__(self, stacked: Callable[[Sequence[Head]], B]) -> None:
        self._stacked = stacked
        self._blocks: WeakValueDictionary[tuple[Head, ...], B] = WeakValueDictionary()

    def stack(self, heads: Sequence[Head]) -> list[B]:
        """Return the blocks of these sorted heads, reusing any that a table still holds."""
        return [self._block(tuple(run)) for run in _runs(heads)]

    def _block(self, heads: tuple[Head, ...]) -> B:
        if (block := self._blocks.get(heads)) is None:
            block = self._blocks[heads] = self._stacked(heads)
        return block


def _runs(heads: Sequence[Head]) -> Iterator[Sequence[Head]]:
    """Split the heads into the runs that make one block each."""
    start = 0
    for end, head in enumerate(heads, 1):
        hashed = zlib.crc32(head.label.encode(errors="replace"))
        if hashed % _HEADS_A_BLOCK == 0 or end == len(heads):
            yield heads[start:end]
            start = end
