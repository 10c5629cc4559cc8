"""A user's file as a data set to train or to evaluate on."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, NonNegativeInt, ValidationError

from sin.content import Content, Sparse
from sin.data.dataset import Dataset
from sin.data.files import place
from sin.data.layout import Layout
from sin.data.rows import read_rows
from sin.data.width import Width
from sin.errors import ContentError, SinError


class _SparseRow(BaseModel):
    indices: list[NonNegativeInt]
    values: list[FiniteFloat]
    width: NonNegativeInt = 0


class _TrainingRow(BaseModel):
    text: str | None = None
    features: list[FiniteFloat] | _SparseRow | None = None
    labels: list[str] | None = None


def read_dataset(source: str | Path, layout: Layout = Layout()) -> Dataset:
    """All rows of a file. Sparse rows alone, without a `width`, are as wide as they need."""
    rows: list[tuple[Content, list[str]]] = []
    width = Width()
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
    return Dataset.from_rows(rows, width.least or None)


def _validated(fields: dict[str, Any], where: str) -> _TrainingRow:
    try:
        return _TrainingRow.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise SinError(f"{where}: {first['loc'][0]}: {first['msg']}") from None
