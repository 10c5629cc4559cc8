"""Finding which column or JSON field has which role, such as text, and reading rows by role."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sin.data.files import place
from sin.errors import SinError
from sin.labels import label_id

log = logging.getLogger(__name__)

SOURCE = "sin_source"
HEADER_WITHIN = 30  # rows that are not blank


def _normalised_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", label_id(name))


class SourceRow(NamedTuple):
    """A row as its file has it."""

    names: Sequence[str]
    values: Sequence[Any]


class ColumnCells(list[tuple[str, Any]]):
    """The values of a role that has several columns, each with its column's name."""


@dataclass(frozen=True)
class Columns:
    """The roles to look for in a file, and the column names that can have each.

    `usual` gives each role's default names, the preferred first. The user's names in `named` go
    before them. A header must have one of the `needed` roles, and `remedy` ends the error for a
    file that has no such header.
    """

    usual: Mapping[str, Sequence[str]]
    needed: Collection[str]
    remedy: str
    named: Mapping[str, Sequence[str]] = field(default_factory=dict)
    repeatable: Collection[str] = ()  # roles that take `ColumnCells`, and all columns of their name
    keep: bool = False  # whether a row also has its `SourceRow`, under `SOURCE`

    def known(self, names: Sequence[str]) -> int:
        """Count the names that have a role."""
        wanted = {
            _normalised_name(n)
            for group in (*self.usual.values(), *self.named.values())
            for n in group
        }
        return len(wanted.intersection(map(_normalised_name, names)))

    def score(self, cells: Sequence[str]) -> int:
        """Count the known names in these cells, or return 0 if they cannot be a header."""
        keys, known = {_normalised_name(cell) for cell in cells} - {""}, self.known(cells)
        for role in self.needed:
            if keys.intersection(
                map(_normalised_name, (*self.usual[role], *self.named.get(role, ())))
            ):
                return known
        # Ids with labels speak of items given elsewhere. Any further column might be the text.
        return known if known == len(keys) > 1 else 0

    def find(self, names: Sequence[str], where: str) -> dict[str, list[int]]:
        """Return the positions of each role's columns. `where` begins an error's message."""
        keys = [_normalised_name(name) for name in names]

        def positions(wanted: Sequence[str]) -> list[list[int]]:
            matches = (
                [i for i, key in enumerate(keys) if key == _normalised_name(name)]
                for name in wanted
            )
            return [
                [i for i in match if names[i] == name] or match
                for name, match in zip(wanted, matches, strict=True)
                if match
            ]

        found: dict[str, list[int]] = {}
        for role, usual in self.usual.items():
            for match in positions(self.named.get(role, ())) or positions(usual)[:1]:
                if len(match) > 1 and role not in self.repeatable:
                    raise SinError(
                        f"{where}: {len(match)} columns are called {names[match[0]]!r}; "
                        "rename all but one"
                    )
                found.setdefault(role, []).extend(match)
        return found

    def warn_of_missing(self, names: Collection[str], source: str | Path) -> None:
        """Warn of each column that the user named and the file lacks.

        Not an error, because the flag may be meant for a command's other file.
        """
        keys = set(map(_normalised_name, names))
        for group in self.named.values():
            for name in group:
                if _normalised_name(name) not in keys:
                    log.warning("%s has no column %r, so it is read without", source, name)


class UnreadableCell(str):
    """A cell without a value, whose text says why. It is an error only if its column is read."""


class TypedCell(str):
    """A worksheet's number or date as text, with its `value`."""

    value: Any


def table_records(
    header: tuple[int, Sequence[str]],
    rows: Iterable[tuple[int, Sequence[str]]],
    columns: Columns,
    source: str | Path,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row's number and its cells by role.

    An empty cell is left out, unless it is the text.
    """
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
            record[SOURCE] = _source_row(names, cells)
        for role, positions in roles.items():
            parts = []
            for i in positions:
                cell = cells[i] if i < len(cells) else ""
                if isinstance(cell, UnreadableCell):
                    raise SinError(f"{place(source, number)}: {names[i]}: {cell}")
                parts.append(cell.strip())
            if len(parts) > 1 and role in columns.repeatable:
                record[role] = ColumnCells(zip((names[i] for i in positions), parts, strict=True))
            elif any(parts) or role == "text":
                record[role] = "\n".join(filter(None, parts))
        yield number, record
    if number == header[0]:
        log.warning("%s has no rows under its header", source)


def _source_row(names: list[str], cells: Sequence[str]) -> SourceRow:
    """Keep a row as the file has it. A worksheet's row may be wider than its header."""
    values = [None if isinstance(cell, UnreadableCell) else cell for cell in cells]
    return SourceRow(names + [""] * (len(cells) - len(names)), values)


def no_header_error(where: str, rows: Sequence[Sequence[str]], columns: Columns) -> SinError:
    """Make the error for a table without a header. It shows the likeliest row."""
    likeliest = max(rows, key=columns.known, default=())
    shown = ", ".join(repr(cell.strip()[:30]) for cell in likeliest[:12] if cell.strip())
    return SinError(f"{where}: found {shown or 'no cells'}, but {columns.remedy}")
