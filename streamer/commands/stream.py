"""Commands that talk to a running cluster."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.files import place
from sin.data.layout import Layout
from sin.errors import SinError
from streamer.commands.desk import open_desk
from streamer.commands.layout import with_layout
from streamer.commands.tag import open_model
from streamer.commands.options import Data, Json, ModelOption, Timeout
from streamer.commands.output import (
    out,
    print_json,
    print_line,
    print_receipts,
    print_report,
    track,
)
from streamer.errors import UserError
from streamer.settings import Settings, load_settings

if TYPE_CHECKING:
    from sin.data.benchmarks import Benchmark
    from sin.model import Model

File = Annotated[
    str, typer.Argument(help="JSON Lines, CSV, xlsx or the like; - is standard input.")
]


@with_layout
def replay(
    data: Data,
    protocol: Annotated[
        str | None,
        typer.Option(
            help="taught (positives only; the default) or reviewed (complete annotations). In "
            "exclusive mode, gfsl."
        ),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(min=0.01, help="Items a second. Default: as fast as possible.")
    ] = None,
    model: ModelOption = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, help="Seeds the shots. Default: the seed of the model's split."),
    ] = None,
    timeout: Timeout = 30,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Benchmark a running worker. Teaches held-out labels, streams test items, and scores."""
    from sin.data.benchmarks import load_data
    from streamer.client.cluster import connect, wait_for
    from streamer.actions.teaching import NO_WORKER

    settings = load_settings(model=model)
    if protocol not in (None, "taught", "reviewed", "gfsl"):
        raise UserError(f"{protocol!r} cannot be replayed: use --protocol taught or reviewed")
    benchmark = load_data(data, settings.data_store, layout)
    with connect(settings) as cluster:
        loaded = model_for(data, benchmark, settings)
        if not wait_for(lambda: cluster.is_running("tagger"), timeout):
            raise UserError(f"no worker is reading {cluster.topics.items}: {NO_WORKER}")
        from streamer.actions.replay import Replay

        report = Replay(cluster, loaded, timeout, track).run(data, benchmark, protocol, seed, rate)
    print_report(report, as_json)


def model_for(name: str, data: "Benchmark", settings: Settings) -> "Model":
    """The model, which must read this kind of item."""
    model, width = open_model(settings), data.train.width
    features = model.config.features
    # A file of sparse rows is only as wide as its highest index.
    if (features is None) != (width is None) or (width or 0) > (features or 0):
        remedy = f"train one with `python cli.py metatrain {name}`, then start the worker with it"
        raise UserError(
            f"the model {settings.model_source} does not fit {name}: "
            f"{remedy if width else 'give the worker and the replay SIN_MODEL=builtin'}"
        )
    return model


@with_layout
def send(file: File, as_json: Json = False, layout: Layout = Layout()) -> None:
    """Produce the items of a file."""
    from streamer.client.cluster import connect
    from streamer.actions.files import read_items

    sent = 0

    def count(origin: object) -> None:
        nonlocal sent
        sent += 1

    with connect(load_settings()) as cluster:
        items = track(read_items(file, layout=layout), "Sending items")
        messages = ((item.id, item.encode()) for item in items)
        try:
            cluster.produce(cluster.topics.items, messages, count)
        except SinError as error:
            raise UserError(f"{error} (items sent before this: {sent})") from None
    if as_json:
        return print_json({"topic": cluster.topics.items, "sent": sent})
    out.print(f"Sent {sent:,} item{'' if sent == 1 else 's'} to {cluster.topics.items}")


@with_layout
def teach(
    file: File, timeout: Timeout = 30, as_json: Json = False, layout: Layout = Layout()
) -> None:
    """Produce a file's examples and wait for the receipts."""
    from streamer.actions import teaching
    from streamer.actions.files import read_examples
    from streamer.actions import lifecycle

    examples = read_examples(file, layout=layout)
    with open_desk(timeout) as desk:
        # An export's settings go first, so that no retired label is live in between.
        defined = lifecycle.submit(desk, examples.settings)
        taught = teaching.teach(
            desk.cluster, examples.rows, timeout, track, desk.receipts(), defined
        )
    print_receipts(taught.receipts, as_json)
    if taught.refused:
        line = min(taught.refused)
        raise UserError(
            f"{place(file, line)}: {taught.refused[line]} ({len(taught.refused)} of "
            f"{len(examples.rows)} examples were refused; {desk.topics.dead_letters} has them)"
        )


def tail(
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Begin with the oldest prediction.")
    ] = False,
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, help="Stop after this many.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The output is always JSON.")] = True,
) -> None:
    """Print predictions as they are published, one a line."""
    from streamer.client.cluster import connect

    printed = 0
    with connect(load_settings()) as cluster, suppress(KeyboardInterrupt):
        reader = cluster.reader(cluster.topics.predictions, from_start=from_start)
        print(f"Following {cluster.topics.predictions}", file=sys.stderr)
        while printed != count:
            for record in reader.poll():
                if record.value is not None and printed != count:
                    print_line(record.value)
                    printed += 1
            sys.stdout.flush()
