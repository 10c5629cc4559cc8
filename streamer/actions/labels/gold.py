"""Scoring labels, as they were taught, against a labelled file."""

import io
import logging
import re
import tempfile
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Base64Bytes, Field

from sin.data.files import opened
from sin.data.labelled import read_dataset
from sin.data.layout import Layout
from sin.data.rows import read_rows
from sin.errors import ContentError, SinError
from sin.evaluation.gold import GoldScores, score
from sin.heads import Table
from sin.labels import content_key
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.labels.scorer import unmuted_table
from streamer.actions.session import ClusterSession
from streamer.agents.adapter.adapting import read_evidence
from streamer.errors import UserError
from streamer.ledger.ledger import Ledger

log = logging.getLogger(__name__)

_UPLOAD_LIMITS = {"rows": 20_000, "labels": 10_000, "bytes when unpacked": 50_000_000}
_MISTAKES_LISTED = 20_000  # for the console to page through


def of_upload(
    session: ClusterSession,
    name: Annotated[str, Field(max_length=255)],
    data: Base64Bytes,
    text_column: str | None = None,
    label_column: str | None = None,
) -> GoldScores:
    """Score every label against a labelled file, sent in base64."""
    layout = Layout((text_column,) if text_column else (), label_column)
    with tempfile.TemporaryDirectory() as folder:
        # Only the name's ending is used, to tell the format.
        path = Path(folder, "upload" + "".join(re.findall(r"\.\w{1,8}(?=(?:\.gz)?$)", name)))
        path.write_bytes(data)
        try:
            _check_upload(path, layout)
            return of_cluster(session, str(path), layout, listed=_MISTAKES_LISTED)
        except SinError as error:
            raise type(error)(str(error).replace(str(path), name)) from None


def _check_upload(path: Path, layout: Layout) -> None:
    """Refuse a file that would take too much of a worker, however small it is when packed."""

    def check(count: int, unit: str = "bytes when unpacked") -> None:
        if count > (most := _UPLOAD_LIMITS[unit]):
            raise UserError(f"{path} has over {most:,} {unit}: split it, or use `labels score`")

    with opened(path) as stream:
        check(len(data := stream.read(_UPLOAD_LIMITS["bytes when unpacked"] + 1)))
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as workbook:
        check(sum(part.file_size for part in workbook.infolist()))
    size, labels = 0, set[str]()
    for rows, (_, row) in enumerate(read_rows(path, layout), 1):
        check(rows, "rows")
        check(size := size + len(str(row)))  # a workbook or Parquet stores a repeated cell once
        labels.update(map(str, row.get("labels") or ()))
        check(len(labels), "labels")


def of_cluster(
    session: ClusterSession, source: str, layout: Layout, track: Track = untracked, listed: int = 0
) -> GoldScores:
    """Score the cluster's labels on a labelled file. A muted label is scored as it would tag."""
    model = session.model()
    table = unmuted_table(session, model)
    return of_table(model, table, session.ledger(), source, layout, track, listed)


def of_table(
    model: Model,
    table: Table,
    ledger: Ledger,
    source: str,
    layout: Layout,
    track: Track,
    listed: int = 0,
) -> GoldScores:
    """Tag a labelled file with these heads, and compare the tags with its labels.

    The file may use any of a label's names, and need not name its parents.
    A past label counts only if it is used or taught.
    """
    data = read_dataset(source, layout)
    try:
        contents = model.checked(data.contents, "items")
    except ContentError as error:
        raise UserError(f"{source}: {error}") from None
    id_of: Callable[[str], str] = ledger.names.of
    taught = {x: ledger.evidence(x) for x in ledger.label_ids()}
    taught = {label: stored for label, stored in taught.items() if not stored.withdrawn}
    served = {id_of(name): column for column, name in enumerate(table.labels)}
    names = {id_of(name): name for name in data.labels} | {x: y.name for x, y in taught.items()}
    names = {label: names[label] for label in sorted(names)}
    in_file, truth = [names[id_of(name)] for name in data.labels], [set[str]() for _ in contents]
    for row, column in zip(*data.truth.nonzero(), strict=True):
        truth[row].add(in_file[column])
        truth[row].update(names[x] for x in ledger.ancestors.get(id_of(in_file[column]), ()))
    columns = [served[label] for label in names if label in served]
    tags = np.zeros((len(contents), len(columns)), bool)
    scores = np.zeros(tags.shape, np.float32)
    for start in track(range(0, len(contents), model.items_a_pass), "Tagging"):
        span = slice(start, start + model.items_a_pass)
        found = model.decisions(contents[span], table)
        scores[span], tags[span] = found.scores[:, columns], found.emitted[:, columns]
    examples = (read_evidence(ledger, model, stored)[0].examples for stored in taught.values())
    seen: Collection[bytes] = {content_key(item) for each in examples for item in each}
    if overlap := sum(content_key(item) in seen for item in contents):
        log.warning("%d of the file's items are examples, which flatters the figures", overlap)
    labels = {name: label in served for label, name in names.items()}
    result = score(labels, contents, truth, scores, tags, overlap, listed)
    for label, figures in zip(names, result.labels, strict=True):
        figures.parent = next(map(ledger.name, ledger.ancestors.get(label, ())), None)
    return result
