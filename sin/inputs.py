"""What a Python caller gives as items: lists, and the containers of NumPy, SciPy and pandas."""

from collections.abc import Iterable, Mapping
from typing import Any

from sin.content import Content, Sparse
from sin.errors import SinError


def as_items(given: Any, name: str, texts: bool) -> list[Content]:
    """`texts` says whether the model reads those. No library is imported to tell its types."""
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
