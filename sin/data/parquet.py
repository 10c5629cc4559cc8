"""Parquet files, a few rows at a time. They need the extra `parquet`."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import IO, Any

from sin.errors import SinError

_BATCH_ROWS, _BUFFER_BYTES = 2048, 2**20


def check_installed() -> None:
    """Raise `SinError` unless pyarrow is installed."""
    if not find_spec("pyarrow"):
        raise SinError("Parquet needs pyarrow: run `pip install 'sin-streamer[parquet]'`")


def parquet_rows(stream: io.BufferedReader, source: str | Path) -> Iterator[tuple[int, dict]]:
    """Yield each row as a dictionary, numbered from 1."""
    check_installed()
    import pyarrow
    from pyarrow import parquet

    with tempfile.TemporaryFile() as file:  # it is read from its end
        shutil.copyfileobj(stream, file)
        try:
            table = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            batches = table.iter_batches(_BATCH_ROWS, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise SinError(f"{source} is damaged, or is not Parquet ({error})") from None


def write_parquet(
    file: IO[bytes],
    names: Sequence[str],
    rows: Callable[[], Iterator[Sequence[Any]]],
    as_text: Callable[[Any], str],
) -> None:
    """Write rows as Parquet, after a first pass that finds the columns' types.

    A column whose values have no common type becomes text.
    """
    import pyarrow
    from pyarrow import parquet

    def batches() -> Iterator[list[tuple]]:
        unread = rows()
        while batch := list(islice(unread, _BATCH_ROWS)):
            yield list(zip(*batch, strict=True))

    fields, mixed = [pyarrow.field("", pyarrow.null()) for _ in names], set()
    for columns in batches():
        for place, column in enumerate(columns):
            try:
                own = pyarrow.field("", pyarrow.array(column).type)
                both = [pyarrow.schema([field]) for field in (fields[place], own)]
                fields[place] = pyarrow.unify_schemas(both, promote_options="permissive")[0]
            except (pyarrow.ArrowException, OverflowError):
                mixed.add(place)
    mixed |= {place for place, field in enumerate(fields) if "struct<>" in str(field.type)}
    types = (pyarrow.string() if x in mixed else field.type for x, field in enumerate(fields))
    schema = pyarrow.schema(zip(names, types, strict=True))
    with parquet.ParquetWriter(file, schema) as writer:
        for columns in batches():
            for place in mixed:
                columns[place] = tuple(x if x is None else as_text(x) for x in columns[place])
            arrays = [pyarrow.array(*each) for each in zip(columns, schema.types, strict=True)]
            writer.write_batch(pyarrow.RecordBatch.from_arrays(arrays, schema=schema))
