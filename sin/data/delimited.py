"""CSV and TSV. The header shows the delimiter, and every row must be as wide as the header."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from sin.data.columns import Columns, no_header_error, table_records
from sin.data.files import Line
from sin.errors import SinError

_DELIMITERS = ",\t;|"
_NO_DELIMITER = "\udc80"  # decoded text never holds it
_CELL_CHARS = 2**24  # where the search for a closing quote ends

csv.field_size_limit(max(csv.field_size_limit(), _CELL_CHARS))


class Header(NamedTuple):
    """A line read as a header. `score` counts its known column names."""

    score: int
    names: list[str]
    delimiter: str
    first: int  # the number of its first line
    last: int  # and of its last


def _header_candidates(
    head: Sequence[Line], named: str | None, columns: Columns
) -> Iterator[Header]:
    """Read each of the first lines as a header, with each possible delimiter."""
    hint = re.fullmatch(r'"?sep=([^" ])"?\n', head[0][1], re.IGNORECASE)  # written for Excel
    delimiters = dict.fromkeys((named or "") + (hint[1] if hint else "") + _DELIMITERS)
    for start, (number, line) in enumerate(head):
        for delimiter in delimiters if line.strip() else ():
            lines = (text for _, text in head[start:])
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            try:
                names = next(reader)
            except csv.Error:
                continue
            last = number + reader.line_num - 1
            yield Header(columns.score(names), names, delimiter, number, last)


def find_header(head: Sequence[Line], named: str | None, columns: Columns) -> Header | None:
    """Find the first line with the most known column names. Lines above it are titles."""
    headers = (header for header in _header_candidates(head, named, columns) if header.score)
    return max(headers, key=lambda header: header.score, default=None)


def looks_like_a_table(head: Sequence[Line], named: str | None, columns: Columns) -> bool:
    """Tell whether lines without a usable header are a table all the same.

    They are if a line holds known column names, or if the first two split into equally many
    cells. Prose differs in having a space after its commas.
    """
    lines = [line for _, line in head if line.strip()]
    candidates = list(_header_candidates(head, named, columns))
    for row in (row for row in candidates if len(row.names) > 1):
        if columns.known(row.names) > 1:
            return True
        if row.first == candidates[0].first and len(lines) > 1:
            below = next(csv.reader(lines[1:], delimiter=row.delimiter))
            alike = len(below) == len(row.names) and f"{row.delimiter} " not in lines[0]
            if alike or columns.known(row.names):
                return True
    return False


def delimited_records(
    head: Sequence[Line],
    rest: Iterator[Line],
    named: str | None,
    columns: Columns,
    source: str | Path,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its cells by role.

    `head` holds the first lines, which include the header. `named` is the user's delimiter.
    """
    header = find_header(head, named, columns)
    if not header:
        readings = list(_header_candidates(head, named, columns))
        first = [row for row in readings if row.first == readings[0].first]
        widest = sorted(first, key=lambda row: -len(row.names))
        error = no_header_error(str(source), [row.names for row in widest + readings], columns)
        raise SinError(f"{error}; for a plain list without a header, pass --format text")
    if columns.keep:
        columns.keep.form, columns.keep.delimiter = "delimited", header.delimiter
    lines = chain((line for line in head if line[0] > header.last), rest)
    rows = _rows(lines, header, source)
    return table_records((header.first, header.names), rows, columns, source)


def _rows(
    lines: Iterator[Line], header: Header, source: str | Path
) -> Iterator[tuple[int, list[str]]]:
    """Split the lines under the header into cells, and skip blank rows."""
    width = len(header.names)
    delimiter = header.delimiter if width > 1 else _NO_DELIMITER
    unread: deque[Line] = deque()
    taken: list[Line] = []

    def take() -> str | None:
        if line := (unread.popleft() if unread else next(lines, None)):
            taken.append(line)
        return line[1] if line else None

    while (line := take()) is not None:
        number, cells = taken[0][0], None
        try:
            more = chain([line], iter(take, None))
            cells = next(csv.reader(more, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            pass
        if _quotes_are_text([text for _, text in taken], cells, delimiter, width):
            cells = line.removesuffix("\n").split(delimiter)
            unread.extendleft(reversed(taken[1:]))
        taken.clear()
        if cells is None:
            raise SinError(
                f"{source}, line {number}: a quoted cell does not end where it should; "
                'close its quote, and write a quote inside it as ""'
            )
        if not any(map(str.strip, cells)) and (width > 1 or not line.strip()):
            continue
        if len(cells) != width:
            raise SinError(
                f"{source}, line {number}: expected {width} cells as in the header, got "
                f"{len(cells)}; give every cell, and quote those that hold {delimiter!r} or a line "
                "break"
            )
        yield number, cells


def _quotes_are_text(lines: list[str], cells: list[str] | None, delimiter: str, width: int) -> bool:
    """Tell whether a row's quotes belong to its text, and are not CSV quoting.

    Many programs write TSV, or a single column, without quoting, whatever the text holds.
    """
    if width == 1:
        return cells is None and lines[0].count('"') % 2 == 0
    if delimiter != "\t" or lines[0].count("\t") != width - 1:
        return False
    if cells is None or len(cells) != width:
        return True
    return len(lines) > 1 and all(line.count("\t") == width - 1 for line in lines if line.strip())
