"""Writing rows as a file that people open. Text stays text, and memory does not grow."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any

from pydantic_core import to_json

from sin.data import parquet
from sin.data.cells import is_formula
from sin.data.columns import TypedCell
from sin.data.parquet import Rows
from sin.errors import SinError

FORMS = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
ABSENT = ...  # the value of a field that a JSON row does not have
XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CHARS = 2**20 - 1, 2**14, 2**15 - 1
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_rows(file: IO[bytes], form: str, names: Sequence[str], rows: Rows) -> None:
    """Write a table in the given `form`, which is one of the suffixes in `FORMS`."""
    if form == ".jsonl":
        for row in rows():
            fields = {x: y for x, y in zip(names, row, strict=True) if y is not ABSENT}
            file.write(_json(fields) + b"\n")
        return

    def with_nulls() -> Iterator[list[Any]]:
        return ([None if x is ABSENT else x for x in row] for row in rows())

    if form == ".parquet":
        parquet.write_parquet(file, names, lambda: map(_typed_values, with_nulls()), as_text)
    elif form == ".xlsx":
        _write_xlsx(file, names, with_nulls())
    else:
        _write_delimited(file, "," if form == ".csv" else "\t", names, with_nulls())


def as_text(value: Any) -> str:
    """Format a value for a cell: lists and objects as JSON, and None and NaN as nothing."""
    if isinstance(value, list | dict):
        return _json(value).decode()
    return "" if value is None or value != value else str(value)


def guarded(value: Any) -> str:
    """Format a value for a CSV cell, with an apostrophe if a spreadsheet would run it."""
    return f"'{text}" if is_formula(text := as_text(value)) else text


def workbook_text(text: str) -> str:
    """Escape the characters that a workbook's XML cannot hold."""
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _typed_values(row: Sequence[Any]) -> list[Any]:
    return [x.value if isinstance(x, TypedCell) else x for x in row]


def _json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)


def _write_delimited(
    file: IO[bytes], delimiter: str, names: Sequence[str], rows: Iterator[Sequence[Any]]
) -> None:
    # Without the mark at its start, Excel would not take a CSV file for UTF-8.
    text = io.TextIOWrapper(file, "utf-8-sig" if delimiter == "," else "utf-8", "replace", "")
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(guarded, names))
    writer.writerows(map(guarded, row) for row in rows)
    text.detach()


def _write_xlsx(file: IO[bytes], names: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(names) > _XLSX_COLUMNS:
        raise SinError(f"a workbook holds {_XLSX_COLUMNS:,} columns: write .csv or .parquet")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("tagged")
    sheet.freeze_panes = "A2"

    def cell(value: Any, number: int) -> Any:
        if isinstance(value, int | float | Decimal) and -1e15 < float(value) < 1e15:
            return value
        if isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None):
            return value
        if len(text := as_text(value)) > _XLSX_CHARS:
            raise SinError(
                f"row {number} has a value of {len(text):,} characters, and a workbook's cell "
                f"holds {_XLSX_CHARS:,}: write .csv, .jsonl or .parquet"
            )
        # Given as a value, text would be cut at the limit after escaping, and = would be a formula.
        written = WriteOnlyCell(sheet)
        written._value, written.data_type = workbook_text(text), "s"
        return written if text else None

    try:
        sheet.append([cell(name, 0) for name in names])
        for number, row in enumerate(rows, 1):
            sheet.append([cell(value, number) for value in _typed_values(row)])
    finally:
        book.save(file)  # which also deletes its temporary file
