"""A user's file as a data set to train or to evaluate on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, NonNegativeInt, ValidationError

from sin.content import Content, Sparse
from sin.data.cells import commonest_spellings
from sin.data.dataset import Dataset
from sin.data.files import place
from sin.data.layout import Layout
from sin.data.rows import read_rows
from sin.errors import ContentError, SinError

_MOST_FEATURES = 2**31


class _SparseRow(BaseModel):
    indices: list[NonNegativeInt]
    values: list[FiniteFloat]
    width: NonNegativeInt = 0


class _TrainingRow(BaseModel):
    text: str | None = None
    features: list[FiniteFloat] | _SparseRow | None = None
    labels: list[str] | None = None


def read_dataset(source: str | Path, layout: Layout = Layout()) -> Dataset:
    """Read all rows of a file as a data set.

    If all rows are sparse and none states a `width`, the highest index decides it.
    """
    rows: list[tuple[Content, list[str]]] = []
    width = VectorWidth()
    for number, fields in read_rows(source, layout):
        where = place(source, number)
        row = _validated(fields, where)
        content: Content
        if row.text is not None and row.features is None:
            content = row.text
        elif row.text is not None:
            raise SinError(f"{where}: needs either text or features, not both")
        elif row.features is None:
            raise SinError(
                f"{where}: needs either text or features; --text-column names another field"
            )
        else:
            given = row.features
            content = given if isinstance(given, list) else Sparse(given.indices, given.values)
            try:
                width.add(content, getattr(given, "width", None))
            except ContentError as error:
                raise SinError(f"{where}: {error}") from None
        if rows and isinstance(content, str) != isinstance(rows[0][0], str):
            raise SinError(f"{where}: the file mixes text and features; keep one kind")
        rows.append((content, row.labels or []))
    if not any(labels for _, labels in rows):
        raise SinError(
            f"{source} holds no labels: call their column labels, or name it with --label-column"
        )
    spelt = commonest_spellings(name for _, labels in rows for name in labels)
    respelt = ((content, [spelt[name] for name in labels]) for content, labels in rows)
    return Dataset.from_rows(respelt, width.least or None)


def _validated(fields: dict[str, Any], where: str) -> _TrainingRow:
    try:
        return _TrainingRow.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise SinError(f"{where}: {first['loc'][0]}: {first['msg']}") from None


@dataclass
class VectorWidth:
    """The number of features in a user's vectors, inferred as they are read."""

    stated: int = 0  # the widest that a sparse row or the user has named
    dense: int = 0
    reach: int = 0  # one more than the highest index

    @property
    def is_known(self) -> bool:
        return bool(self.dense or self.stated)

    @property
    def least(self) -> int:
        """The smallest width that fits every vector so far."""
        return self.dense or max(self.stated, self.reach)

    def add(self, content: Content, stated: object = None) -> None:
        """Take note of one vector, or raise `ContentError` if it does not fit the others."""
        if isinstance(content, str):
            raise ContentError("the file mixes text and features; keep one kind")
        if stated is not None:
            if type(stated) is not int or not 0 <= stated <= _MOST_FEATURES:
                raise ContentError(
                    f"features: the width must be a whole number up to {_MOST_FEATURES}"
                )
            self.stated = max(self.stated, stated)
        if isinstance(content, Sparse):
            if not len(content.values) == len(content.indices) == len(set(content.indices)):
                raise ContentError("features: give each index once, with one value")
            self.reach = max(self.reach, max(content.indices, default=0) + 1)
        else:
            self.dense = self.dense or len(content)
            if len(content) != self.dense:
                raise ContentError(f"expected {self.dense} features, got {len(content)}")
        if 0 < self.dense < (sparse := max(self.stated, self.reach)):
            raise ContentError(
                f"dense rows have {self.dense} features and sparse rows {sparse}; "
                "give all one width"
            )
