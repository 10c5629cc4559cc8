"""The `tag` command, which needs no broker."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from sin.data.layout import Layout
from sin.errors import SinError
from streamer.commands.layout import with_layout
from streamer.commands.opening import open_model
from streamer.commands.options import Device, ModelOption
from streamer.commands.output import print_line, track
from streamer.errors import UserError
from streamer.settings import load_settings
from topics.messages import Item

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
            help="Labels and their descriptions. Those without examples are learnt from these.",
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
    from streamer.actions.files import ExampleFile, read_examples, read_items, read_labels
    from streamer.actions.offline import fold_examples, learn
    from streamer.core.intake import check_readable
    from streamer.core.predictions import predict
    from topics.plain import encode, plain

    loaded = open_model(settings)
    check = partial(check_readable, model=loaded)
    # --format is for the items: a file with labels shows its form.
    by_content = replace(layout, format=None)
    taught = ExampleFile([], []) if examples is None else read_examples(examples, check, by_content)
    defined = [] if labels is None else read_labels(labels, 0, by_content)
    ledger = fold_examples(
        examples or "", taught.rows, [*taught.settings, *defined], settings.max_labels
    )
    table = learn(loaded, ledger, past_labels, track)
    rows = read_items(items, check, layout)
    if not sys.stdout.isatty():  # on a terminal, the predictions are the progress
        rows = track(rows, "Tagging")
    for chunk in _rounds(rows):
        for prediction in predict(loaded, table, list(map(plain, chunk)), scores=scores):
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
