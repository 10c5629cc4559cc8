"""The `tag` command, which needs no broker."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.layout import Layout
from sin.errors import SinError
from streamer.commands.opening import open_files
from streamer.commands.options import Device, ModelOption, with_layout
from streamer.commands.output import print_line, track
from streamer.errors import UserError
from streamer.settings import load_settings
from topics.messages import Item
from topics.plain import PlainPrediction, encode, plain

if TYPE_CHECKING:
    from sin.heads import Table
    from sin.model import Model

log = logging.getLogger(__name__)

_BATCH_SIZE = 256


@with_layout
def tag(
    items: Annotated[str, typer.Argument(help="A file of items, or - for standard input.")],
    examples: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file of items with their labels.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Labels, descriptions and groups. Those without examples are learnt from these.",
        ),
    ] = None,
    model: ModelOption = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add every label's score.")] = False,
    exclusive: Annotated[
        bool | None,
        typer.Option(help="At most one tag an item. Default: SIN_EXCLUSIVE.", show_default=False),
    ] = None,
    past_labels: Annotated[
        bool, typer.Option("--past-labels", help="Also report the labels from training.")
    ] = False,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="The output is always JSON.")] = True,
    layout: Layout = Layout(),
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Your rows with their tags: .csv, .tsv, .xlsx, .jsonl or .parquet."
        ),
    ] = None,
    max_tags: Annotated[
        int | None, typer.Option(metavar="N", help="The most for an item. Default: SIN_MAX_TAGS.")
    ] = None,
) -> None:
    """Tag a file offline. Learns the examples' labels as the worker would."""
    settings = load_settings(model=model, device=device, exclusive=exclusive, max_tags=max_tags)
    if examples is None and labels is None and not past_labels:
        raise UserError("there are no labels to tag with: give --examples FILE")
    from streamer.actions.files.offline import learn
    from streamer.actions.files.results import open_results

    with ExitStack() as stack:
        results = stack.enter_context(open_results(out, [items, examples, labels])) if out else None
        files = open_files(
            settings, items, examples, labels, layout, results.add_row if results else None
        )
        loaded, ledger, read = stack.enter_context(files)
        table = learn(loaded, ledger, past_labels, track)
        if results or not sys.stdout.isatty():  # on a terminal, the predictions are the progress
            read = track(read, "Tagging")
        for prediction in _predictions(loaded, table, read, scores, settings.max_tags):
            results.add_prediction(prediction) if results else print_line(encode(prediction))
    if results:
        log.info("Wrote %s: %d of %d rows have a tag", out, results.tagged, results.count)


def _predictions(
    model: "Model", table: "Table", items: Iterator[Item], scores: bool, max_tags: int
) -> Iterator[PlainPrediction]:
    from streamer.agents.tagger.predictions import UNREADABLE, predict

    unreadable = 0
    for chunk in _batches(items):
        for each in predict(
            model, table, list(map(plain, chunk)), scores=scores, max_tags=max_tags
        ):
            unreadable += each.unreadable
            yield each
        sys.stdout.flush()
    if unreadable:
        log.warning("%d of the items got no tag: %s", unreadable, UNREADABLE)


def _batches(items: Iterator[Item]) -> Iterator[list[Item]]:
    """Group items into batches. Those before a bad row still come out."""
    chunk: list[Item] = []
    try:
        for item in items:
            chunk.append(item)
            if len(chunk) == _BATCH_SIZE:
                yield chunk
                chunk = []
    except SinError:
        yield chunk
        raise
    yield chunk
