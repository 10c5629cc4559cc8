"""What has been worked out of a word. A stream says the same words again and again."""

import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_MOST_WORDS, _LONGEST = 50_000, 32


class WordCache(dict[str, T]):
    """Looking a word up works it out if need be. Once it is full, it starts afresh."""

    def __init__(self, work: Callable[[str], T]) -> None:
        self._work = work

    def __missing__(self, word: str) -> T:
        found = self._work(word)
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST:
            self[word] = found
        return found


_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ies|es|e|y|(?<!s)s)$")


def stem(word: str) -> str:
    """Less the common English endings."""
    return _ENDING.sub("", word)
