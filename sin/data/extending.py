"""Adding columns to a copy of the user's own CSV file or workbook, and changing nothing else.

Both are edited as text. A library that parsed them and wrote them again would change a table's
quoting, and drop a workbook's charts and the results of its formulas.
"""

import codecs
import io
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, TypeAlias
from xml.sax.saxutils import escape, quoteattr
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.xml.constants import SHEET_MAIN_NS

from sin.data.cells import is_formula
from sin.data.columns import Original, SourceRow
from sin.data.writing import guarded, workbook_text
from sin.errors import SinError

# A row, and the values to put into it by their positions. The header comes first.
Addition: TypeAlias = tuple[SourceRow, dict[int, Any]]

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_LE: "utf-16-le", codecs.BOM_BE: "utf-16-be"}
_QUOTED = re.compile(r' *"(?:[^"]++|"")*+"')
_ROW = re.compile(r"<(\w+:|)row\b([^>]*?)(?:/>|>(.*?)</\1row>)", re.DOTALL)
_CELL = re.compile(r"<(\w+:|)c\b([^>]*?)(?:/>|>.*?</\1c>)", re.DOTALL)
_RANGE = re.compile(r'(<(?:\w+:)?(?:autoFilter|table)\s[^>]*?\bref="[A-Z]+(\d+):)([A-Z]+)')
_CHUNK_CHARS = 2**20


def extend_delimited(
    file: IO[bytes], original: Original, delimiter: str, additions: Iterator[Addition]
) -> None:
    """Copy a CSV or TSV file with the additions. A cell that would be run gets an apostrophe."""
    original.file.seek(0)
    start = original.file.read(3)
    original.file.seek(0)
    marked = (name for mark, name in _MARKS.items() if start.startswith(mark))
    encoding = next(marked, original.encoding or "utf-8")
    lines = io.TextIOWrapper(original.file, encoding, newline="")
    try:
        texts = _extended_lines(lines, delimiter, additions)
        file.writelines(codecs.iterencode(texts, encoding))
    except UnicodeEncodeError as error:
        raise SinError(
            f"a label holds {error.object[error.start]!r}, which the items' encoding {encoding} "
            "lacks: save them as UTF-8, or write .xlsx"
        ) from None
    finally:
        lines.detach()


def _extended_lines(
    lines: Iterator[str], delimiter: str, additions: Iterator[Addition]
) -> Iterator[str]:
    done, header, width, quote_all = 0, "", 0, False
    names: dict[int, str] = {}

    def between(line: str) -> str:
        """Copy a title, a blank line, or the header again where files were joined."""
        is_header = line.strip("\ufeff\r\n") == header
        return _extended_record(line, delimiter, width if is_header else 0, names)

    for row, values in additions:
        yield from map(between, islice(lines, row.number - 1 - done))
        span = 1 + sum(value.count("\n") for value in row.values)
        record, done = "".join(islice(lines, span)), row.number - 1 + span
        if not header:
            header, width = record.strip("\ufeff\r\n"), len(row.values)
            quote_all = all(map(_QUOTED.fullmatch, _raw_cells(header, delimiter, width)))
        cells = {i: _quoted(guarded(x), delimiter, quote_all) for i, x in values.items()}
        names = names or cells
        yield _extended_record(record, delimiter, width, cells)
    yield from map(between, lines)


def _extended_record(record: str, delimiter: str, width: int, added: dict[int, str]) -> str:
    """Put quoted cells into a record of `width` cells. A `width` of 0 marks a line of no row."""
    body = record.strip("\ufeff\r\n")
    mark = record[: len(record) - len(record.lstrip("\ufeff"))]
    cells = dict(enumerate(map(_guarded_cell, _raw_cells(body, delimiter, width))))
    cells |= added if width else {}
    return mark + delimiter.join(cells.values()) + record[len(mark) + len(body) :]


def _raw_cells(record: str, delimiter: str, width: int) -> list[str]:
    """Split a record into its cells as they are written, with their quotes and spaces."""
    if width == 1:  # which may hold the delimiter without quotes
        return [record if _QUOTED.fullmatch(record) else _quoted(record, delimiter, False)]
    mark = re.escape(delimiter)
    cells = re.findall(f"({_QUOTED.pattern}|[^{mark}]*){mark}", record + delimiter)
    return cells if width in (0, len(cells)) else record.split(delimiter)  # its quotes are text


def _guarded_cell(cell: str) -> str:
    opening = cell.index('"') + 1 if cell.lstrip(" ").startswith('"') else 0
    text = cell[opening:].removesuffix('"').strip(" ")
    return f"{cell[:opening]}'{cell[opening:]}" if is_formula(text) else cell


def _quoted(text: str, delimiter: str, always: bool) -> str:
    needed = always or any(mark in text for mark in delimiter + '"\r\n')
    return '"' + text.replace('"', '""') + '"' if needed else text


def extend_workbook(file: IO[bytes], original: Original, additions: Iterator[Addition]) -> None:
    """Copy a workbook with the additions in its sheet, and widen its filter or table to them."""
    with ZipFile(original.file) as source, ZipFile(file, "w", ZIP_DEFLATED) as target:
        sheet, links = _Sheet(additions), get_rels_path(original.sheet)
        linked = get_dependents(source, links) if links in source.namelist() else ()
        tables = {link.target for link in linked if link.Type.endswith("/table")}
        for name in source.namelist():
            large = source.getinfo(name).file_size > 2**28
            with source.open(name) as old, target.open(name, "w", force_zip64=large) as new:
                if name == original.sheet:
                    pieces = sheet.extended(io.TextIOWrapper(old, "utf-8", newline=""))
                    new.writelines(map(str.encode, pieces))
                elif name in tables:
                    new.write(sheet.widened_table(old.read().decode()).encode())
                else:
                    shutil.copyfileobj(old, new)


class _Sheet:
    """An editor of one worksheet's XML. Its columns are counted from 0."""

    def __init__(self, additions: Iterator[Addition]) -> None:
        self._additions = additions
        self._next: Addition | None = next(additions)
        self._header, self._names = self._next
        self._number = 0  # of the last row

    def extended(self, xml: IO[str]) -> Iterator[str]:
        """Yield the sheet's XML with the additions, a row at a time."""
        rest = re.sub(r"<(\w+:)?dimension\b[^>]*/>", "", xml.read(_CHUNK_CHARS), count=1)
        while True:
            end = 0
            for row in _ROW.finditer(rest):
                yield rest[end : row.start()] + self._row(row)
                end = row.end()
            if not (chunk := xml.read(_CHUNK_CHARS)):
                break
            rest = rest[end:] + chunk
        yield _RANGE.sub(self._widened_range, rest[end:])

    def widened_table(self, xml: str) -> str:
        """Add our columns to a table that ends beside them, so that sorting it moves them too."""
        found = _RANGE.search(xml)
        if not found or not (new := self._beside(found)):
            return xml
        ids = [int(x) for x in re.findall(r'tableColumn\s[^>]*?\bid="(\d+)"', xml)]
        columns = "".join(
            f'<tableColumn xmlns="{SHEET_MAIN_NS}" id="{number}" '
            f"name={quoteattr(workbook_text(name))}/>"
            for number, name in enumerate(new, max(ids) + 1)
        )
        xml = re.sub(r'(?<=tableColumns count=")\d+', str(len(ids) + len(new)), xml)
        xml = re.sub(r"</(\w+:)?tableColumns>", lambda end: columns + end[0], xml)
        return _RANGE.sub(self._widened_range, xml)

    def _beside(self, cells: re.Match[str]) -> list[str]:
        """List our names that continue a range of cells which begins at the header."""
        first = _position(cells[3]) + 1
        if int(cells[2]) != self._header.number or first not in self._names:
            return []
        wanted = range(first, max(self._names) + 1)
        return [self._names[i] for i in wanted] if self._names.keys() >= {*wanted} else []

    def _widened_range(self, cells: re.Match[str]) -> str:
        return cells[1] + _letters(max(self._names)) if self._beside(cells) else cells[0]

    def _row(self, row: re.Match[str]) -> str:
        prefix, attributes, content = row.groups("")
        stated = re.search(r"""\br=["'](\d+)""", attributes)
        self._number = int(stated[1]) if stated else self._number + 1
        if not self._next or self._next[0].number != self._number:
            return row[0]
        cells, position = {}, -1
        for cell in _CELL.finditer(content):
            stated = re.search(r"""\br=["']([A-Z]+)""", cell[2])
            position = _position(stated[1]) if stated else position + 1
            cells[position] = cell[0]
        for position, value in self._next[1].items():
            cells[position] = _cell(prefix, f"{_letters(position)}{self._number}", value)
        self._next = next(self._additions, None)
        attributes = re.sub(r' spans="[^"]*"', "", attributes)
        content = "".join(cells[position] for position in sorted(cells))
        return f"<{prefix}row{attributes}>{content}</{prefix}row>"


def _cell(prefix: str, place: str, value: str | float) -> str:
    if isinstance(value, str):
        text = escape(workbook_text(value))
        xml = f'<c r="{place}" t="inlineStr"><is><t>{text}</t></is></c>' if text else ""
    else:
        xml = f'<c r="{place}"><v>{value}</v></c>'
    return re.sub("</?", rf"\g<0>{prefix}", xml) if prefix else xml


def _position(letters: str) -> int:
    return column_index_from_string(letters) - 1


def _letters(position: int) -> str:
    return get_column_letter(position + 1)
