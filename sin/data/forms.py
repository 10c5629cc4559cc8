"""Telling a file's form from its name and its first lines, and handing it to that reader."""

import logging
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from sin.data.columns import SOURCE, Cells, Columns, SourceRow
from sin.data.delimited import delimited_records, find_header, looks_like_a_table
from sin.data.files import Line, decoded, filled, opened, place, suffix
from sin.data.jsonl import json_array, json_lines
from sin.data.layout import Layout
from sin.data.parquet import parquet_rows
from sin.data.table import HEADER_WITHIN
from sin.errors import SinError
from topics.paths import find

log = logging.getLogger(__name__)

Records: TypeAlias = Iterator[tuple[int, dict[str, Any]]]

_BY_SUFFIX = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl",
    ".csv": "csv", ".tsv": "tsv", ".arff": "arff",
}  # fmt: skip
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or has a password; save it as plain .xlsx or CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|(?s:.{257})ustar[\0 ]": "packed, and not only by gzip; "
    "unpack it first",
    rb"%PDF-|\{\\rtf|(?i:\s*<(\?xml|!doctype|html))": "a document; save its rows as CSV or text",
}
_JSON = re.compile(r'\{|\[\s*([{"\]]|$)')
_FASTTEXT = "__label__"


def read_records(source: str | Path, layout: Layout, columns: Columns) -> Records:
    """Each row's number and its values by role. A plain line is a `text`."""
    for number, row in _records(source, layout, columns):
        if columns.keep and SOURCE not in row:
            row[SOURCE] = SourceRow(list(row), list(row.values()))
        yield number, row


def _records(source: str | Path, layout: Layout, columns: Columns) -> Records:
    with opened(source) as stream:
        start = stream.peek(512)
        for pattern, what in _UNREAD.items():
            if re.match(pattern, start) and layout.format != "text":
                raise SinError(f"{source} is {what}")
        if start.startswith(b"PK\x03\x04") or layout.format == "xlsx":
            from sin.data.xlsx import xlsx_records

            yield from xlsx_records(stream, layout.sheet, columns, source)
        elif re.match(rb"PAR1[\x00-\x1f]", start) or layout.format == "parquet":
            yield from _by_role(parquet_rows(stream, source), source, columns)
        else:
            yield from _of_text(decoded(stream, source, layout.encoding), source, layout, columns)


def _of_text(rest: Iterator[Line], source: str | Path, layout: Layout, columns: Columns) -> Records:
    head = _take(rest, 1)
    first = head[-1][1].strip() if head else ""
    if not first:
        log.warning("%s is empty", source)
        return iter(())
    form = layout.format or _BY_SUFFIX.get(suffix(source))
    if not layout.format and first.startswith(_FASTTEXT):
        form = "fasttext"
    elif not form and _JSON.match(first):
        form = "jsonl"
    if form in (None, "csv", "tsv"):
        head += _take(rest, HEADER_WITHIN - 1)
    lines = chain(head, rest)
    match form or _guess(head, source, layout, columns):
        case "jsonl" if first.startswith("["):
            return _by_role(json_array(lines, source), source, columns)
        case "jsonl":
            return _by_role(json_lines(filled(lines), source), source, columns)
        case "csv" | "tsv":
            return delimited_records(head, rest, layout.delimiter, columns, source)
        case "arff":
            from sin.data.arff import arff_records

            return arff_records(filled(lines), source, layout.label_xml)
        case "fasttext":
            return ((number, _fasttext(line)) for number, line in filled(lines))
        case _:
            return ((number, {"text": line}) for number, line in filled(lines))


def _take(lines: Iterator[Line], count: int) -> list[Line]:
    """Up to the line that makes `count` which are not blank."""
    taken = []
    while count and (line := next(lines, None)):
        taken.append(line)
        count -= bool(line[1].strip())
    return taken


def _guess(head: list[Line], source: str | Path, layout: Layout, columns: Columns) -> str:
    numbers, texts = zip(*filled(head), strict=True)
    if next((text for text in texts if text[0] != "%"), "@").lower().startswith("@relation"):
        return "arff"
    if all(text[0] == "%" for text in texts) and len(texts) == HEADER_WITHIN:  # a long preamble
        return "arff"
    header = find_header(head, layout.delimiter, columns)
    on_top = header and header.first == numbers[0] and ", " not in texts[0]
    if header and (header.score > 1 or on_top):
        return "csv"
    if any(text.startswith('{"') for text in texts):
        return "jsonl"
    if any(word.startswith(_FASTTEXT) for text in texts for word in text.split()):
        return "fasttext"
    if header and (suffix(source) != ".txt" or len(header.names) > 1):
        raise SinError(
            f"{source}, line {header.first}: this may be a header or a text; "
            "pass --format csv or --format text"
        )
    if looks_like_a_table(head, layout.delimiter, columns):
        return "csv"
    if suffix(source) != ".txt":
        log.info("Reading %s as plain text: every line is a row", source)
    return "text"


def _fasttext(line: str) -> dict[str, Any]:
    words = line.split()
    return {
        "text": " ".join(word for word in words if not word.startswith(_FASTTEXT)),
        "labels": [word.removeprefix(_FASTTEXT) for word in words if word.startswith(_FASTTEXT)],
    }


def _by_role(rows: Records, source: str | Path, columns: Columns) -> Records:
    """JSON objects gain their roles' names, and keep their other fields."""
    known: tuple[str, ...] | None = None
    seen: set[str] = set()
    paths = [name for group in columns.named.values() for name in group if "." in name]
    for number, row in rows:
        original = SourceRow(list(row), list(row.values())) if columns.keep else None
        nested = {path: _at(row, path) for path in paths if path not in row}
        fields = row | {path: x[0] for path, x in nested.items() if x} if paths else row
        if (names := tuple(fields)) != known:
            known, roles = names, columns.find(names, place(source, number))
            seen.update(names if any(columns.named.values()) else ())
        values = list(fields.values())
        for role, positions in roles.items():
            parts = [values[i] for i in positions if values[i] is not None]
            if len(positions) > 1 and role in columns.repeatable:
                row[role] = Cells((names[i], values[i]) for i in positions)
            elif role == "text" and (len(parts) > 1 or "*" in names[positions[0]]):
                row[role] = _joined(parts, place(source, number))
            else:
                row[role] = parts[0] if parts else None
        yield number, row | {SOURCE: original} if original else row
    columns.warn_of_missing(seen, source)


def _at(row: dict[str, Any], path: str) -> list[Any]:
    """The value at a path, alone in a list. That is empty if the path leads nowhere."""
    found = find(row, path)
    return [] if found is None else [found] if "*" in path.split(".") else found


def _joined(parts: list[Any], where: str) -> str:
    texts = [text for part in parts for text in (part if isinstance(part, list) else [part])]
    if any(isinstance(text, dict | list) for text in texts):
        raise SinError(f"{where}: expected text; extend --text-column to a field that holds it")
    return "\n".join(str(text) for text in texts if text not in (None, "") and text == text)
