"""The commands that write to the stream and read it: `send`, `teach` and `tail`."""

import logging
import sys
from contextlib import suppress
from typing import Annotated

import typer

from sin.data.files import place
from sin.data.layout import Layout
from sin.errors import SinError
from streamer.commands.layout import with_layout
from streamer.commands.opening import open_session
from streamer.commands.options import Json, Timeout
from streamer.commands.output import (
    out,
    print_json,
    print_line,
    print_receipts,
    track,
)
from streamer.errors import UserError
from streamer.settings import load_settings

log = logging.getLogger(__name__)

File = Annotated[
    str, typer.Argument(help="JSON Lines, CSV, xlsx or the like; - is standard input.")
]


@with_layout
def send(file: File, as_json: Json = False, layout: Layout = Layout()) -> None:
    """Produce the items of a file."""
    from streamer.actions.files.reading import read_items
    from streamer.kafka.cluster import connect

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
    from streamer.actions.files.reading import read_examples
    from streamer.actions.labels import lifecycle, teaching

    examples = read_examples(file, layout=layout)
    with open_session(timeout) as session:
        # An export's settings go first, so that no retired label is live in between.
        defined = lifecycle.submit(session, examples.settings)
        taught = teaching.teach(
            session.cluster,
            examples.rows,
            timeout,
            track,
            session.receipts(),
            defined,
            session.ledger().latest,
        )
    print_receipts(taught.receipts, as_json)
    if unusable := [receipt.label for receipt in taught.receipts if receipt.unusable]:
        log.warning(
            "some examples of %s are blank, or the workers' model cannot read them. "
            "builtin-multilingual reads most scripts",
            ", ".join(unusable),
        )
    if taught.refused:
        line = min(taught.refused)
        raise UserError(
            f"{place(file, line)}: {taught.refused[line]} ({len(taught.refused)} of "
            f"{len(examples.rows)} examples were refused; {session.topics.dead_letters} has them)"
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
    from streamer.kafka.cluster import connect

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
