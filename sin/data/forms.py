"""Choosing a file's reader, by `--format` or its name, and otherwise by its first lines."""

import io
import logging
import re
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias, cast

from sin.data.columns import HEADER_WITHIN, SOURCE, ColumnCells, Columns, SourceRow
from sin.data.delimited import delimited_records, find_header, looks_like_a_table
from sin.data.files import Line, decoded, json_array, json_lines, non_blank, opened, place, suffix
from sin.data.layout import Layout
from sin.data.parquet import parquet_rows
from sin.errors import SinError
from topics.paths import find

log = logging.getLogger(__name__)

Records: TypeAlias = Iterator[tuple[int, dict[str, Any]]]

_FORMAT_BY_SUFFIX = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "tsv",
    ".xlsx": "xlsx", ".parquet": "parquet", ".arff": "arff",
}  # fmt: skip
_ARCHIVES = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst")
_FASTTEXT = "__label__"
# Where the name says nothing, these in the first lines show that they are not plain text.
_SIGNS = {
    "document": r"(?i)\A(%PDF-|\{\\rtf|<\?xml|<!doctype|<html)",
    "jsonl": r'\A(\{|\[\s*([{"\]]|$))|(?m:^\{")',
    "arff": rf"(?i)\A((%.*\n)*@relation|(%.*\n){{{HEADER_WITHIN}}})",
    "fasttext": rf"(^|\s){_FASTTEXT}",
}


def read_records(source: str | Path, layout: Layout, columns: Columns) -> Records:
    """Yield each row's number and its values by role. A plain line is a `text`."""
    for number, row in _records(source, layout, columns):
        if columns.keep and SOURCE not in row:
            row[SOURCE] = SourceRow(list(row), list(row.values()), number)
        yield number, row


def _records(source: str | Path, layout: Layout, columns: Columns) -> Records:
    if not layout.format and suffix(source) == ".xls":
        raise SinError(f"{source} is an old .xls workbook; save it as .xlsx or CSV")
    if not layout.format and suffix(source) in _ARCHIVES:
        raise SinError(f"{source} is packed, and not only by gzip; unpack it first")
    form = layout.format or _FORMAT_BY_SUFFIX.get(suffix(source))
    with opened(source) as stream:
        if keep := columns.keep:
            shutil.copyfileobj(stream, keep.file)
            keep.file.seek(0)
            stream, keep.encoding = cast(io.BufferedReader, keep.file), layout.encoding
        if form == "xlsx" or stream.peek(4).startswith(b"PK\x03\x04"):
            from sin.data.xlsx import xlsx_records

            yield from xlsx_records(stream, layout.sheet, columns, source)
        elif form == "parquet" or re.match(rb"PAR1[\x00-\x1f]", stream.peek(5)):
            if keep:
                keep.form = "parquet"
            yield from _with_roles(parquet_rows(stream, source), source, columns)
        else:
            lines = decoded(stream, source, layout.encoding)
            yield from _text_records(lines, form, source, layout, columns)


def _text_records(
    rest: Iterator[Line], form: str | None, source: str | Path, layout: Layout, columns: Columns
) -> Records:
    head = _take(rest, 1)
    first = head[-1][1].strip() if head else ""
    if not first:
        log.warning("%s is empty", source)
        return iter(())
    # A form that the first line shows is read at once, so that a slow pipe is not kept waiting.
    form = form or _form_by_sign(first + "\n")
    if form in (None, "csv", "tsv"):
        head += _take(rest, HEADER_WITHIN - 1)
    lines = chain(head, rest)
    match form or _form_of_unnamed(head, source, layout, columns):
        case "jsonl" if first.startswith("["):
            return _with_roles(json_array(lines, source), source, columns)
        case "jsonl":
            return _with_roles(json_lines(non_blank(lines), source), source, columns)
        case "csv" | "tsv":
            return delimited_records(head, rest, layout.delimiter, columns, source)
        case "arff":
            from sin.data.arff import arff_records

            return arff_records(non_blank(lines), source, layout.label_xml)
        case "document":
            raise SinError(f"{source} is a document; save its rows as CSV or text")
        case "fasttext":
            return ((number, _fasttext(line)) for number, line in non_blank(lines))
        case _:
            return ((number, {"text": line}) for number, line in non_blank(lines))


def _take(lines: Iterator[Line], count: int) -> list[Line]:
    """Take lines until `count` of them are not blank."""
    taken = []
    while count and (line := next(lines, None)):
        taken.append(line)
        count -= bool(line[1].strip())
    return taken


def _form_by_sign(text: str) -> str | None:
    return next((form for form, sign in _SIGNS.items() if re.search(sign, text)), None)


def _form_of_unnamed(head: list[Line], source: str | Path, layout: Layout, columns: Columns) -> str:
    """Choose the form of a file whose name does not give it. What may be a table is not text."""
    numbers, texts = zip(*non_blank(head), strict=True)
    header = find_header(head, layout.delimiter, columns)
    if header and (header.score > 1 or (header.first == numbers[0] and ", " not in texts[0])):
        return "csv"
    if form := _form_by_sign("\n".join(texts) + "\n"):
        return form
    if header and (suffix(source) != ".txt" or len(header.names) > 1):
        raise SinError(
            f"{source}, line {header.first}: this may be a header or a text; "
            "pass --format csv or --format text"
        )
    if looks_like_a_table(head, layout.delimiter, columns):
        return "csv"  # whose reader names the columns that it found, and the one that it lacks
    if suffix(source) != ".txt":
        log.info("Reading %s as plain text: every line is a row", source)
    return "text"


def _fasttext(line: str) -> dict[str, Any]:
    words = line.split()
    return {
        "text": " ".join(word for word in words if not word.startswith(_FASTTEXT)),
        "labels": [word.removeprefix(_FASTTEXT) for word in words if word.startswith(_FASTTEXT)],
    }


def _with_roles(rows: Records, source: str | Path, columns: Columns) -> Records:
    """Add to each JSON object its values under their roles' names."""
    known: tuple[str, ...] | None = None
    seen: set[str] = set()
    paths = [name for group in columns.named.values() for name in group if "." in name]
    for number, row in rows:
        original = SourceRow(list(row), list(row.values()), number) if columns.keep else None
        nested = {path: _value_at(row, path) for path in paths if path not in row}
        fields = row | {path: x[0] for path, x in nested.items() if x} if paths else row
        if (names := tuple(fields)) != known:
            known, roles = names, columns.find(names, place(source, number))
            seen.update(names if any(columns.named.values()) else ())
        values = list(fields.values())
        for role, positions in roles.items():
            parts = [values[i] for i in positions if values[i] is not None]
            if len(positions) > 1 and role in columns.repeatable:
                row[role] = ColumnCells((names[i], values[i]) for i in positions)
            elif role == "text" and (len(parts) > 1 or "*" in names[positions[0]]):
                row[role] = _joined(parts, place(source, number))
            else:
                row[role] = parts[0] if parts else None
        yield number, row | {SOURCE: original} if original else row
    columns.check_named(seen, source)


def _value_at(row: dict[str, Any], path: str) -> list[Any]:
    """Return the value at a path in a list of one, or an empty list if there is none."""
    found = find(row, path)
    return [] if found is None else [found] if "*" in path.split(".") else found


def _joined(parts: list[Any], where: str) -> str:
    texts = [text for part in parts for text in (part if isinstance(part, list) else [part])]
    if any(isinstance(text, dict | list) for text in texts):
        raise SinError(f"{where}: expected text; extend --text-column to a field that holds it")
    return "\n".join(str(text) for text in texts if text not in (None, "") and text == text)
