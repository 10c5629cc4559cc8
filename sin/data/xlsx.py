"""Excel workbooks, read row by row."""

import io
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import datetime, time
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from sin.data.columns import (
    HEADER_WITHIN,
    Columns,
    TypedCell,
    UnreadableCell,
    no_header_error,
    table_records,
)
from sin.errors import SinError

Row = tuple[int, list[str]]

_MERGED = re.compile(rb"mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)[\"']")
_EXACT_BELOW = 1e15  # Excel keeps 15 digits

warnings.filterwarnings("ignore", module="openpyxl")  # of features that it would not save again


def xlsx_records(
    stream: io.BufferedReader, sheet: str | None, columns: Columns, source: str | Path
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's number and its cells by role, from `sheet` or the only table."""
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())  # a zip is read from its end
        shutil.copyfileobj(stream, file)

        @cache
        def book(results: bool) -> Any:
            """openpyxl shows either the formulas or their results."""
            loaded = load_workbook(file, read_only=True, data_only=results, keep_links=False)
            return stack.enter_context(closing(loaded))

        try:
            yield from _records(book, sheet, columns, source)
        except SinError:
            raise
        except Exception as error:  # openpyxl lets through whatever a damaged file causes
            raise SinError(
                f"{source} is damaged, has a password, or is not an xlsx workbook ({error}); "
                "save it again as .xlsx or CSV"
            ) from None


def _records(
    book: Callable[[bool], Any], sheet: str | None, columns: Columns, source: str | Path
) -> Iterator[tuple[int, dict[str, str]]]:
    sheets = book(False).worksheets
    titles = [s.title for s in sheets if sheet and s.title.casefold() == sheet.casefold()]
    if not titles:
        titles = [s.title for s in sheets if s.sheet_state == "visible"]
        if sheet and len(titles) > 1:
            raise SinError(f"{source} has no sheet {sheet!r}: give --sheet one of {titles}")
    tables, seen = {}, []
    for title in titles:
        rows = _rows(book, title)
        head = list(islice(rows, HEADER_WITHIN))
        seen += [cells for _, cells in head]
        header = max(head, key=lambda row: columns.score(row[1]), default=None)
        if header and columns.score(header[1]):
            tables[title] = header, chain(head[head.index(header) + 1 :], rows)
    if len(tables) > 1:
        raise SinError(f"{source} has several tables: give --sheet one of {list(tables)}")
    if seen and not tables:
        raise no_header_error(str(source), seen, columns)
    for title, (header, below) in tables.items():
        if columns.keep:
            columns.keep.form, columns.keep.sheet = "xlsx", book(False)[title]._worksheet_path
        yield from table_records(header, below, columns, source)


def _rows(book: Callable[[bool], Any], title: str) -> Iterator[Row]:
    """Yield the rows that are not blank. A cell merged downwards counts in each of its rows."""

    def cells_of(results: bool) -> Iterator[tuple[int, Any]]:
        sheet = book(results)[title]
        sheet.reset_dimensions()  # some programs state them wrongly
        yield from enumerate(sheet.iter_rows(), 1)

    merged, results = _merged_cells(book(False)[title]), cells_of(True)
    spans: list[tuple[int, int, str]] = []
    for number, row in cells_of(False):
        cells = [_text(cell) for cell in row]
        if formulas := [i for i, cell in enumerate(row) if cell.data_type == "f"]:
            computed = next(cells for at, cells in results if at == number)
            for i in formulas:
                cells[i] = _formula_result(computed[i])
        if not any(map(str.strip, cells)):
            continue
        spans = [span for span in spans if span[1] >= number]
        for i, _, text in spans:
            cells += [""] * (i + 1 - len(cells))
            cells[i] = text
        spans += [(i, last, cells[i]) for i, last in merged.get(number, ()) if i < len(cells)]
        yield number, cells


def _merged_cells(sheet: Any) -> dict[int, set[tuple[int, int]]]:
    """Map the first row of each merged range to its column and last row.

    This scans the XML, since openpyxl gives the ranges only for a sheet held in memory.
    """
    merged: dict[int, set[tuple[int, int]]] = {}
    with sheet._get_source() as xml:
        window = b""
        while block := xml.read(2**20):
            window = window[-64:] + block
            for cells in _MERGED.findall(window):
                left, top, _, bottom = (n or 0 for n in range_boundaries(cells.decode()))
                merged.setdefault(top, set()).add((left - 1, bottom))
    return merged


def _formula_result(cell: Any) -> str:
    if cell.value is None and cell.data_type != "str":
        return UnreadableCell("a formula has no saved result; open the file in Excel and save it")
    return _text(cell)


def _text(cell: Any) -> str:
    text = _displayed(cell)
    if isinstance(cell.value, str | None) or re.fullmatch(r"0\d+", text):  # such as the id 007
        return text
    typed = TypedCell(text)
    typed.value = cell.value
    return typed


def _displayed(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return UnreadableCell(f"the cell shows the error {value}; mend or clear it")
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if abs(value) >= _EXACT_BELOW:
        return f"{value:.5E}"
    digits = cell.number_format or ""
    return f"{value:.15g}".zfill(len(digits) if set(digits) == {"0"} else 0)
