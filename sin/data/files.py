"""Reading a path, a gzip file or `-` for standard input as lines or JSON, and writing a file."""

import codecs
import gzip
import io
import json
import os
import re
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import webencodings

from sin.errors import SinError

Line: TypeAlias = tuple[int, str]

_PEEK_BYTES = 65_536
_UNDECODED = re.compile("[\udc80-\udcff]")
_TOO_DEEP = "nested too deeply, or a number is too long"


def suffix(source: str | Path) -> str:
    """Return a name's suffix in lower case, ignoring `.gz`."""
    return Path(str(source).lower().removesuffix(".gz")).suffix


def place(source: str | Path, number: int) -> str:
    """Name a row for an error's message, as in `a.csv, line 3` or `a.xlsx, row 3`."""
    unit = "row" if suffix(source) in (".xlsx", ".json", ".parquet") else "line"
    return f"{source}, {unit} {number}"


@contextmanager
def opened(source: str | Path) -> Iterator[io.BufferedReader]:
    """Open a file for its bytes, and decompress it if it is gzipped."""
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


@contextmanager
def write_whole(path: str | Path, private: bool = False) -> Iterator[IO[bytes]]:
    """Open a file for writing, so that it appears whole when the block ends, or not at all.

    A file that is replaced keeps its mode. A new one is for its owner alone if `private`. A link
    is followed, and a pipe or a device is written to directly.
    """
    if (path := Path(path)).exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    unfinished = target.with_name(f".{secrets.token_hex(8)}.partial")
    mode = 0o600 if private or target.exists() else 0o666
    try:
        with open(unfinished, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, unfinished)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def decoded(stream: io.BufferedReader, source: str | Path, encoding: str | None) -> Iterator[Line]:
    """Yield every line as text, numbered from 1.

    A byte-order mark decides the encoding, then `encoding`, and otherwise it is UTF-8.
    """
    named = webencodings.Encoding(encoding or "UTF-8", codecs.lookup(encoding or "UTF-8"))
    _refuse_garbling(stream.peek(_PEEK_BYTES), named, source)
    chunks, number = iter(partial(stream.read1, io.DEFAULT_BUFFER_SIZE), b""), 0
    try:
        texts, named = webencodings.iter_decode(chunks, named, errors="surrogateescape")
        for line in _split_lines(texts):
            if (not line.isascii() and _UNDECODED.search(line)) or (not number and "\0" in line):
                raise UnicodeError
            number += 1
            yield number, line.lstrip("\ufeff")  # files that were joined have several marks
    except UnicodeError:
        raise SinError(
            f"{source}, line {number + 1}: not {named.name.upper()} text; save the file as UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16-le"
        ) from None


def _refuse_garbling(head: bytes, named: webencodings.Encoding, source: str | Path) -> None:
    """Refuse to read UTF-8 as another encoding, which `tag`'s one flag for two files invites."""
    if named.codec_info.name.startswith("utf") or head.startswith(codecs.BOM_UTF8):
        return
    text, _ = codecs.utf_8_decode(head, "surrogateescape")
    if not (text.isascii() or _UNDECODED.search(text)):
        raise SinError(
            f"{source} is UTF-8, and --encoding {named.name} would garble it: save all the "
            "files as UTF-8 and drop the flag, or save this one with a byte-order mark"
        )


def _split_lines(texts: Iterable[str]) -> Iterator[str]:
    """Regroup pieces of text into lines. Each kind of line end becomes a line feed."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished: list[str] = []
    for text in chain(texts, [""]):
        *ends, rest = newlines.decode(text, final=not text).split("\n")
        for end in ends:
            yield "".join([*unfinished, end, "\n"])
            unfinished.clear()
        unfinished.append(rest)
    if last := "".join(unfinished):
        yield last


def non_blank(lines: Iterable[Line]) -> Iterator[Line]:
    """Trim the lines, and skip those that are blank."""
    return ((number, text) for number, line in lines if (text := line.strip()))


def numbered_lines(source: str | Path) -> Iterator[Line]:
    """Yield a Unicode file's lines that are not blank, numbered from 1."""
    with opened(source) as stream:
        yield from non_blank(decoded(stream, source, None))


def read_json_lines(source: str | Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the object of each line of a JSON Lines file."""
    return json_lines(numbered_lines(source), source)


def json_lines(lines: Iterable[Line], source: str | Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Parse each line as a JSON object."""
    for number, line in lines:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", _TOO_DEEP)
            raise SinError(
                f"{source}, line {number}: not JSON ({cause}); write one JSON object a line"
            ) from None
        if not isinstance(row, dict):
            raise SinError(f"{source}, line {number}: not a JSON object; write one object a line")
        yield number, row


def json_array(lines: Iterable[Line], source: str | Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Parse all lines as one JSON array, and yield its objects, numbered from 1."""
    try:
        rows = json.loads("".join(line for _, line in lines))
    except SinError:
        raise
    except (ValueError, RecursionError) as error:
        raise SinError(
            f"{source}, line {getattr(error, 'lineno', 1)}: not JSON "
            f"({getattr(error, 'msg', _TOO_DEEP)}); write one array, or one object a line"
        ) from None
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise SinError(f'{source}, row {number}: not a JSON object; write {{"text": "..."}}')
        yield number, row
