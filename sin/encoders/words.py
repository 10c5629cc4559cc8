"""A cache of what is computed for single words, which a stream repeats."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_MOST_WORDS, _LONGEST_WORD = 50_000, 32


class WordCache(dict[str, T]):
    """A dictionary that computes a missing word's value, and empties itself when it is full."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, word: str) -> T:
        found = self._compute(word)
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST_WORD:
            self[word] = found
        return found
