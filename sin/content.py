"""What an item holds: a text or a feature vector."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias


class Sparse(NamedTuple):
    """A feature vector given by its non-zero entries."""

    indices: Sequence[int]
    values: Sequence[float]


Content: TypeAlias = str | Sparse | Sequence[float]


def is_blank(content: Content) -> bool:
    """Whether there is nothing to read: only white space, or only zeros."""
    if isinstance(content, str):
        return not content.strip()
    return not any(content.values if isinstance(content, Sparse) else content)
