"""The rows under a header, whether of delimited text or of a worksheet."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sin.data.columns import SOURCE, Cells, Columns, SourceRow
from sin.data.files import place
from sin.errors import SinError

log = logging.getLogger(__name__)

HEADER_WITHIN = 30  # rows that are not blank


class Unreadable(str):
    """Says why a cell has no value. It is an error only in a column that is read."""


class Typed(str):
    """A worksheet's number or date as text, with its `value`."""

    value: Any


def table_records(
    header: tuple[int, Sequence[str]],
    rows: Iterable[tuple[int, Sequence[str]]],
    columns: Columns,
    source: str | Path,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's cells by role. An empty cell is left out, unless it is the text."""
    names = [name.strip() for name in header[1]]
    roles = columns.find(names, place(source, header[0]))
    columns.warn_of_missing(names, source)
    if "text" in roles:  # beside a text, a column of that name is more likely prose
        roles.pop("features", None)
    number = header[0]
    for number, cells in rows:
        if len(names) > 1 and [cell.strip() for cell in cells] == names:  # files were joined
            continue
        record: dict[str, Any] = {}
        if columns.keep:
            record[SOURCE] = _source(names, cells)
        for role, positions in roles.items():
            parts = []
            for i in positions:
                cell = cells[i] if i < len(cells) else ""
                if isinstance(cell, Unreadable):
                    raise SinError(f"{place(source, number)}: {names[i]}: {cell}")
                parts.append(cell.strip())
            if len(parts) > 1 and role in columns.repeatable:
                record[role] = Cells(zip((names[i] for i in positions), parts, strict=True))
            elif any(parts) or role == "text":
                record[role] = "\n".join(filter(None, parts))
        yield number, record
    if number == header[0]:
        log.warning("%s has no rows under its header", source)


def _source(names: list[str], cells: Sequence[str]) -> SourceRow:
    """A worksheet's row may be wider than its header."""
    values = [None if isinstance(cell, Unreadable) else cell for cell in cells]
    return SourceRow(names + [""] * (len(cells) - len(names)), values)


def no_header(where: str, rows: Sequence[Sequence[str]], columns: Columns) -> SinError:
    """Shows the row that is most like a header."""
    likeliest = max(rows, key=columns.known, default=())
    shown = ", ".join(repr(cell.strip()[:30]) for cell in likeliest[:12] if cell.strip())
    return SinError(f"{where}: found {shown or 'no cells'}, but {columns.remedy}")
