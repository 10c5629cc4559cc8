"""The sparse term of a head: whether a label's name occurs in a text."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from sin.content import Content
from sin.encoders.base import stem
from sin.labels import label_id

_WORD = re.compile(r"[^\W_]+")


def stems(text: str) -> frozenset[str]:
    """Return the stems of a text's words."""
    return frozenset(map(stem, _WORD.findall(label_id(text))))


_name_stems = lru_cache(2**15)(stems)  # each new table indexes nearly the same names


class Mentions:
    """Finds the names whose every word occurs in a text, at a cost that follows the text."""

    def __init__(self, names: Sequence[str]) -> None:
        self._count = len(names)
        self._by_stem: dict[str, list[tuple[int, frozenset[str]]]] = defaultdict(list)
        for column, name in enumerate(names):
            if words := _name_stems(name):
                self._by_stem[min(words)].append((column, words))

    def pairs(self, contents: Sequence[Content]) -> tuple[list[int], list[int]]:
        """List the item and the name of each mention. A feature vector mentions nothing."""
        rows, columns = [], []
        for row, content in enumerate(contents if self._by_stem else ()):
            words = stems(content) if isinstance(content, str) else frozenset()
            for word in words:
                for column, needed in self._by_stem.get(word, ()):
                    if needed <= words:
                        rows.append(row)
                        columns.append(column)
        return rows, columns

    def find(self, contents: Sequence[Content]) -> Tensor:
        """Mark the names that each item mentions, as (items, names) booleans."""
        found = torch.zeros(len(contents), self._count, dtype=torch.bool)
        found[self.pairs(contents)] = True
        return found
