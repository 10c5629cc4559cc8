"""Parquet files, a few rows at a time. They need the extra `parquet`."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeAlias

from sin.errors import SinError

Rows: TypeAlias = Callable[[], Iterator[Sequence[Any]]]  # gives them anew at each call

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
    file: IO[bytes], names: Sequence[str], rows: Rows, as_text: Callable[[Any], str]
) -> None:
    """Write rows as Parquet. A column whose values have no common type becomes text."""
    import pyarrow
    from pyarrow import parquet

    schema, mixed = _inferred_schema(names, rows)
    with parquet.ParquetWriter(file, schema) as writer:
        for columns in _column_batches(rows):
            for place in mixed:
                columns[place] = tuple(x if x is None else as_text(x) for x in columns[place])
            arrays = [pyarrow.array(*each) for each in zip(columns, schema.types, strict=True)]
            writer.write_batch(pyarrow.RecordBatch.from_arrays(arrays, schema=schema))


def extend_parquet(file: IO[bytes], original: IO[bytes], names: Sequence[str], rows: Rows) -> None:
    """Copy a Parquet file with its own types, and add the columns `names` or replace them."""
    import pyarrow
    from pyarrow import parquet

    table = parquet.ParquetFile(original, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    own, added, unread = table.schema_arrow, _inferred_schema(names, rows)[0], rows()
    kept = [place for place, name in enumerate(own.names) if name not in names]
    schema = pyarrow.schema([*map(own.field, kept), *added], own.metadata)
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
            columns = zip(*islice(unread, len(batch)), strict=True)
            arrays = [pyarrow.array(*each) for each in zip(columns, added.types, strict=True)]
            arrays = [*map(batch.column, kept), *arrays]
            writer.write_batch(pyarrow.RecordBatch.from_arrays(arrays, schema=schema))


def _column_batches(rows: Rows) -> Iterator[list[tuple]]:
    unread = rows()
    while batch := list(islice(unread, _BATCH_ROWS)):
        yield list(zip(*batch, strict=True))


def _inferred_schema(names: Sequence[str], rows: Rows) -> tuple[Any, set[int]]:
    """Find the columns' types, and the positions of those that have none and become text."""
    import pyarrow

    fields, mixed = [pyarrow.field("", pyarrow.null()) for _ in names], set()
    for columns in _column_batches(rows):
        for place, column in enumerate(columns):
            try:
                own = pyarrow.field("", pyarrow.array(column).type)
                both = [pyarrow.schema([field]) for field in (fields[place], own)]
                fields[place] = pyarrow.unify_schemas(both, promote_options="permissive")[0]
            except (pyarrow.ArrowException, OverflowError):
                mixed.add(place)
    mixed |= {place for place, field in enumerate(fields) if "struct<>" in str(field.type)}
    types = (pyarrow.string() if x in mixed else field.type for x, field in enumerate(fields))
    return pyarrow.schema(zip(names, types, strict=True)), mixed
