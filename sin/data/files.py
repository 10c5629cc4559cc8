"""Opening what a user names as a file: a path, a gzip file, or `-` for standard input."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias, cast

from sin.errors import SinError

Line: TypeAlias = tuple[int, str]

_PEEK_BYTES = 65_536
_UNDECODED = re.compile("[\udc80-\udcff]")


def suffix(source: str | Path) -> str:
    return Path(str(source).lower().removesuffix(".gz")).suffix


def place(source: str | Path, number: int) -> str:
    """How a message names a row. Workbooks and JSON arrays have no lines."""
    unit = "row" if suffix(source) in (".xlsx", ".json", ".parquet") else "line"
    return f"{source}, {unit} {number}"


@contextmanager
def opened(source: str | Path) -> Iterator[io.BufferedReader]:
    """The file's bytes, unzipped."""
    try:
        with ExitStack() as stack:
            if str(source) == "-":
                stream = cast(io.BufferedReader, sys.stdin.buffer)
            else:
                stream = stack.enter_context(io.BufferedReader(io.FileIO(source), _PEEK_BYTES))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = cast(io.BufferedReader, stack.enter_context(gzip.GzipFile(fileobj=stream)))
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        raise SinError(f"cannot read {source}: {getattr(error, 'strerror', 0) or error}") from None


def decoded(stream: io.BufferedReader, source: str | Path, encoding: str | None) -> Iterator[Line]:
    """Every line, numbered from 1. Each kind of line end becomes a line feed."""
    encoding = _encoding(stream.peek(_PEEK_BYTES), encoding)
    text, number = io.TextIOWrapper(stream, encoding, "surrogateescape"), 0
    remedy = "save the file as UTF-8, or name its encoding, as in --encoding cp1252"
    try:
        for number, line in enumerate(text, 1):
            if not line.isascii() and _UNDECODED.search(line):
                raise SinError(f"{source}, line {number}: not {encoding}; {remedy}")
            if number == 1 and "\0" in line[:2]:
                raise SinError(f"{source}, line 1: not {encoding} text; try --encoding utf-16-le")
            yield number, line.lstrip("\ufeff")  # files that were joined have several marks
    except UnicodeError:
        raise SinError(f"{source}, from line {number + 1}: not {encoding}; {remedy}") from None
    finally:
        if not stream.closed:
            text.detach()


def _encoding(head: bytes, named: str | None) -> str:
    """A file that shows its encoding keeps it, as one flag may serve two files."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "UTF-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "UTF-16"
    if not named or head.isascii():
        return named or "UTF-8"
    text, _ = codecs.utf_8_decode(head, "surrogateescape")
    return named if text.isascii() or _UNDECODED.search(text) else "UTF-8"


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    """The lines that are not blank, trimmed."""
    return ((number, text) for number, line in lines if (text := line.strip()))


def numbered_lines(source: str | Path) -> Iterator[Line]:
    """The lines that are not blank, numbered from 1, read as they are needed."""
    with opened(source) as stream:
        yield from filled(decoded(stream, source, None))
