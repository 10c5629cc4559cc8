"""The `tag` command, which needs no broker."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.layout import Layout
from sin.errors import SinError
from streamer.commands.layout import with_layout
from streamer.commands.opening import open_model
from streamer.commands.options import Device, ModelOption
from streamer.commands.output import print_line, track
from streamer.errors import UserError
from streamer.settings import load_settings
from topics.messages import Content, Item

if TYPE_CHECKING:
    from sin.heads import Table
    from sin.model import Model

_ITEMS_A_ROUND = 256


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
) -> None:
    """Tag a file offline. Learns the examples' labels as the worker would."""
    settings = load_settings(model=model, device=device, exclusive=exclusive)
    if examples is None and labels is None and not past_labels:
        raise UserError("there are no labels to tag with: give --examples FILE")
    if [items, examples, labels].count("-") > 1:
        raise UserError("only one of ITEMS, --examples and --labels can be standard input")
    from streamer.actions.files import (
        ExampleFile,
        checked,
        read_examples,
        read_item_rows,
        read_labels,
    )
    from streamer.actions.offline import fold_examples, learn
    from streamer.actions.vectors import OwnVectors, peeked
    from streamer.core.intake import check_readable

    def taught_by(check: Callable[[Content], None]) -> ExampleFile:
        return ExampleFile([], []) if examples is None else read_examples(examples, check, shown)

    shown = replace(layout, format=None)  # --format is for the items: other files show their form
    rows, has_vectors = read_item_rows(items, layout), False
    if settings.model is None and settings.model_source == "builtin":
        has_vectors, rows = peeked(rows)
    with ExitStack() as stack:
        if has_vectors:
            own, spool = OwnVectors("builtin", settings), stack.enter_context(TemporaryFile())
            taught = taught_by(own.check)
            loaded, read = own.for_tagging(own.read(items, rows), taught.rows, spool, track)
        else:
            loaded = open_model(settings)
            taught = taught_by(partial(check_readable, model=loaded))
            read = checked(items, rows, lambda row: check_readable(row.item, loaded))
        defined = [] if labels is None else read_labels(labels, 0, shown)
        commands = [*taught.settings, *defined]
        ledger = fold_examples(examples or "", taught.rows, commands, settings.max_labels)
        _print_tags(loaded, learn(loaded, ledger, past_labels, track), read, scores)


def _print_tags(model: "Model", table: "Table", items: Iterator[Item], scores: bool) -> None:
    from streamer.core.predictions import predict
    from topics.plain import encode, plain

    if not sys.stdout.isatty():  # on a terminal, the predictions are the progress
        items = track(items, "Tagging")
    for chunk in _rounds(items):
        for prediction in predict(model, table, list(map(plain, chunk)), scores=scores):
            print_line(encode(prediction))
        sys.stdout.flush()


def _rounds(items: Iterator[Item]) -> Iterator[list[Item]]:
    """Chunks of items. Those before a bad row still come out."""
    chunk: list[Item] = []
    try:
        for item in items:
            chunk.append(item)
            if len(chunk) == _ITEMS_A_ROUND:
                yield chunk
                chunk = []
    except SinError:
        yield chunk
        raise
    yield chunk
