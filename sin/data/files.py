"""Opening what a user names as a file: a path, a gzip file, or `-` for standard input."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

from sin.errors import SinError


def numbered_lines(source: str | Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, numbered from 1, read as they are needed."""
    number = 0
    try:
        with ExitStack() as stack:
            raw = sys.stdin.buffer
            if str(source) != "-":
                raw = stack.enter_context(Path(source).open("rb"))
            stream: IO[bytes] | gzip.GzipFile = raw
            if cast(io.BufferedReader, raw).peek(2)[:2] == b"\x1f\x8b":
                stream = stack.enter_context(gzip.GzipFile(fileobj=raw))
            for number, line in enumerate(stream, 1):
                if text := line.decode("utf-8-sig").strip():
                    yield number, text
    except UnicodeDecodeError:
        raise SinError(f"{source}, line {number}: not UTF-8; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SinError(f"cannot read {source}: {getattr(error, 'strerror', 0) or error}") from None
