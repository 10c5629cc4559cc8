"""JSON Lines: one item a line, with its `text` or `features` and optional `labels`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, NonNegativeInt, ValidationError

from sin.content import Content, Sparse
from sin.data.dataset import Dataset
from sin.data.files import numbered_lines
from sin.errors import SinError


def read_rows(source: str | Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and JSON object."""
    for number, line in numbered_lines(source):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply, or a number is too long")
            raise SinError(
                f"{source}, line {number}: not JSON ({cause}); write one JSON object a line"
            ) from None
        if not isinstance(row, dict):
            raise SinError(f"{source}, line {number}: not a JSON object; write one object a line")
        yield number, row


class _SparseRow(BaseModel):
    indices: list[NonNegativeInt]
    values: list[FiniteFloat]


class _TrainingRow(BaseModel):
    text: str | None = None
    features: list[FiniteFloat] | _SparseRow | None = None
    labels: list[str] = []


def read_dataset(source: str | Path) -> Dataset:
    """All rows of a training file. Sparse rows alone are as wide as their highest index."""
    rows: list[tuple[Content, list[str]]] = []
    dense_width, sparse_width = None, 0
    for number, fields in read_rows(source):
        where = f"{source}, line {number}"
        try:
            row = _TrainingRow.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise SinError(f"{where}: {first['loc'][0]}: {first['msg']}") from None
        content: Content
        if row.text is not None and row.features is None:
            content = row.text
        elif row.text is not None or row.features is None:
            raise SinError(f"{where}: needs either text or features")
        elif isinstance(row.features, _SparseRow):
            content = Sparse(row.features.indices, row.features.values)
            sparse_width = max(sparse_width, max(row.features.indices, default=0) + 1)
        else:
            content = row.features
            dense_width = dense_width or len(content)
            if len(content) != dense_width:
                raise SinError(f"{where}: expected {dense_width} features, got {len(content)}")
        if rows and isinstance(content, str) != isinstance(rows[0][0], str):
            raise SinError(f"{where}: the file mixes text and features; keep one kind")
        rows.append((content, [name for name in row.labels if name.strip()]))
    return Dataset.from_rows(rows, dense_width or sparse_width or None)
