"""What an item holds: a text or a feature vector."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from sin.errors import SinError


class Sparse(NamedTuple):
    """A feature vector given by its non-zero entries."""

    indices: Sequence[int]
    values: Sequence[float]


Content: TypeAlias = str | Sparse | Sequence[float]


def identity(content: Content) -> bytes:
    """Give bytes that are equal for equal contents, even a vector's sparse and dense forms."""
    if isinstance(content, str):
        return content.encode()
    pairs = zip(*content, strict=True) if isinstance(content, Sparse) else enumerate(content)
    return repr(sorted((int(index), float(value)) for index, value in pairs if value)).encode()


def is_blank(content: Content) -> bool:
    """Tell whether there is nothing to read: only white space, or only zeros."""
    if isinstance(content, str):
        return not content.strip()
    return not any(content.values if isinstance(content, Sparse) else content)


def as_items(given: Any, name: str, texts: bool) -> list[Content]:
    """Turn a list, an array, a sparse matrix or a data frame into a list of plain contents.

    `name` is the argument's name, for errors, and `texts` says whether the model reads texts. Types
    are told by their attributes, so that neither pandas nor SciPy is imported.
    """
    if isinstance(given, str | bytes):
        raise SinError(f"{name} must be a list of items, not one text")
    if isinstance(given, Mapping):
        raise SinError(f"{name} must be a list of items, not a mapping: pass its values()")
    if hasattr(given, "tocsr"):
        rows = given.tocsr(copy=True)
        rows.sum_duplicates()
        spans = map(slice, rows.indptr, rows.indptr[1:])
        return [Sparse(rows.indices[x].tolist(), rows.data[x].tolist()) for x in spans]
    if hasattr(given, "columns") and hasattr(given, "to_numpy"):
        if texts and len(given.columns) != 1:
            raise SinError(f"{name} is a table: pass the column that holds the texts")
        given = given.to_numpy()
    if texts and getattr(given, "ndim", 1) == 2 and given.shape[1] == 1:
        given = given[:, 0]
    if not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        raise SinError(f"{name} must be a list of items, not {type(given).__name__}")
    return [_plain(item) for item in (given.tolist() if hasattr(given, "tolist") else given)]


def _plain(item: Any) -> Any:
    if isinstance(item, Sparse):
        return Sparse(*map(_plain, item))
    return item.tolist() if hasattr(item, "tolist") else item
