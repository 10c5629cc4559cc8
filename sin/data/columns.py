"""Finding which column or JSON field has which role, such as text, and reading rows by role."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from sin.data.cells import unguarded
from sin.data.files import place
from sin.errors import SinError
from sin.labels import label_id

log = logging.getLogger(__name__)

SOURCE = "sin_source"
HEADER_WITHIN = 30  # rows that are not blank
# Columns that `tag --out` adds. The last holds what the first did before a person changed it.
TAGS, CHECK, GUESS = "tags", "check", "sin_guess"
OWN_PREFIX = "predicted_"  # of such a column, if the user has one of its name


def _normalised_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", label_id(name))


def most_prefixed(name: str, names: Sequence[str]) -> int | None:
    """Find the column `name` with the most `OWN_PREFIX`es, which is ours if we wrote the file."""
    pattern = re.compile(f"(?:{OWN_PREFIX})*{re.escape(label_id(name))}")
    found = [i for i, each in enumerate(names) if pattern.fullmatch(label_id(each))]
    return max(found, key=lambda i: len(label_id(names[i])), default=None)


class SourceRow(NamedTuple):
    """A row as its file has it, with its line or row number."""

    names: Sequence[str]
    values: Sequence[Any]
    number: int


@dataclass
class Original:
    """A copy of a file's bytes, and what its reader found, so that columns can be added to it."""

    file: IO[bytes]
    form: str = ""  # "delimited", "xlsx" or "parquet"; others are written anew
    header: SourceRow | None = None
    delimiter: str = ""
    encoding: str | None = None  # as the user named it
    sheet: str = ""  # its path within the workbook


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
    keep: Original | None = None  # if given, a row also has its `SourceRow`, under `SOURCE`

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
        if GUESS in keys and "labels" in self.usual:
            self._add_own_roles(found, names, bool(positions(self.named["labels"])))
        return found

    @staticmethod
    def _add_own_roles(found: dict[str, list[int]], names: Sequence[str], named: bool) -> None:
        """Find the columns that `tag --out` added. Their roles are `own tags` and so on."""
        for name in (TAGS, CHECK, GUESS):
            if (position := most_prefixed(name, names)) is not None:
                found[f"own {name}"] = [position]
        if named and found["labels"] != found.get(f"own {TAGS}"):
            found["named labels"] = found["labels"][:1]

    def check_named(self, names: Collection[str], source: str | Path) -> None:
        """Warn of each column that the user named and the file lacks.

        The flag may be meant for a command's other file, so only half of a text is an error.
        """
        keys = set(map(_normalised_name, names))
        for role, group in self.named.items():
            missing = [name for name in group if _normalised_name(name) not in keys]
            if role == "text" and 0 < len(missing) < len(group):
                raise SinError(f"{source} has no column {missing[0]!r}: check each --text-column")
            for name in () if role == "labels" and GUESS in keys else missing:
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

    An empty cell is left out, unless it is the text or in a column that `tag --out` added.
    """
    names = [name.strip() for name in header[1]]
    roles = columns.find(names, place(source, header[0]))
    columns.check_named(names, source)
    if columns.keep:
        columns.keep.header = SourceRow(names, header[1], header[0])
    if "text" in roles:  # beside a text, a column of that name is more likely prose
        roles.pop("features", None)
    number = header[0]
    for number, cells in rows:
        if len(names) > 1 and [cell.strip() for cell in cells] == names:  # files were joined
            continue
        if number <= header[0] + HEADER_WITHIN and any('{"ImportId":' in x[:12] for x in cells):
            log.warning(
                "%s and the row above it are a survey's questions and their ids, and are read as "
                "if they were answers: delete both",
                place(source, number),
            )
        record: dict[str, Any] = {}
        if columns.keep:
            record[SOURCE] = _source_row(names, cells, number)
        for role, positions in roles.items():
            parts = []
            for i in positions:
                cell = cells[i] if i < len(cells) else ""
                if isinstance(cell, UnreadableCell):
                    raise SinError(f"{place(source, number)}: {names[i]}: {cell}")
                parts.append(unguarded(cell.strip()))
            if len(parts) > 1 and role in columns.repeatable:
                record[role] = ColumnCells(zip((names[i] for i in positions), parts, strict=True))
            elif any(parts) or role == "text" or role.startswith("own "):
                record[role] = "\n".join(filter(None, parts))
        yield number, record
    if number == header[0]:
        log.warning("%s has no rows under its header", source)


def _source_row(names: list[str], cells: Sequence[str], number: int) -> SourceRow:
    """Keep a row as the file has it. A worksheet's row may be wider than its header."""
    values = [None if isinstance(cell, UnreadableCell) else cell for cell in cells]
    return SourceRow(names + [""] * (len(cells) - len(names)), values, number)


def no_header_error(where: str, rows: Sequence[Sequence[str]], columns: Columns) -> SinError:
    """Make the error for a table without a header. It shows the likeliest row."""
    likeliest = max(rows, key=columns.known, default=())
    shown = ", ".join(repr(cell.strip()[:30]) for cell in likeliest[:12] if cell.strip())
    return SinError(f"{where}: found {shown or 'no cells'}, but {columns.remedy}")
