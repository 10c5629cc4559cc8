"""How long work reports its progress, without the library choosing a display."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Track(Protocol):
    """Yields `steps` while showing how far the loop has come."""

    def __call__(self, steps: Iterable[T], description: str, /) -> Iterable[T]: ...


def untracked(steps: Iterable[T], description: str, /) -> Iterable[T]:
    return steps
