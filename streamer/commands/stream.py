"""The commands on the stream: `send`, `teach`, `tail`, `backfill` and `dead-letters`."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.files import opened, place
from sin.data.layout import Layout
from sin.errors import SinError
from streamer.commands import views
from streamer.commands.opening import open_session
from streamer.commands.options import Json, Limit, Timeout, with_layout
from streamer.commands.output import out, print_json, print_line, print_receipts, say, track
from streamer.errors import Pending, UserError
from streamer.settings import load_settings
from topics.limits import MAX_MESSAGE_BYTES

if TYPE_CHECKING:
    from streamer.actions.session import ClusterSession

log = logging.getLogger(__name__)
File = Annotated[
    str, typer.Argument(help="JSON Lines, CSV, xlsx or the like; - is standard input.")
]
backfill_app = typer.Typer(help="Tag past items again, beside live traffic.")
dead_letters_app = typer.Typer(help="See what could not be used, and send it again.")
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Only those whose reason holds this.")]
Search = Annotated[str, typer.Option(metavar="TEXT", help="Only those that hold this anywhere.")]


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
        is_outdated = teaching.newer_than(session, examples.rows)
        # An export's settings go first, so that no retired label is live in between.
        defined = lifecycle.submit(session, examples.settings)
        taught = teaching.teach(session, examples.rows, track, defined)
    print_receipts(taught.receipts, as_json)
    if is_outdated:
        log.warning(
            "the cluster has newer verdicts than this file, and they stand. To go back to an "
            "earlier state, use `backup load` or `labels revert`"
        )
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


@backfill_app.command("start")
def start_backfill(
    labels: Annotated[
        list[str] | None, typer.Argument(metavar="[LABEL]...", help="Default: all live labels.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="An age such as 2h, a local time in ISO 8601, or epoch milliseconds.",
        ),
    ] = None,
    offset: Annotated[
        int | None, typer.Option(min=0, help="In every partition of the items topic.")
    ] = None,
    wait: Annotated[bool, typer.Option(help="Follow it to its end. It runs either way.")] = True,
    timeout: Timeout = 120,
    as_json: Json = False,
) -> None:
    """Have the workers tag the items from a time or an offset up to now."""
    from streamer.actions.stream import backfills

    with open_session(timeout) as session:
        started = backfills.start(session, labels or [], since and in_local_time(since), offset)
        if wait:
            steps = _backfill_progress(session, started.id)
            bar = track(range(started.total), f"Backfill {started.id}")
            for _ in zip(bar, steps, strict=False):
                pass
        views.report(backfills.find(session, started.id), lambda x: views.backfills([x]), as_json)


@backfill_app.command("list")
def list_backfills(as_json: Json = False) -> None:
    """Show the backfills and their progress, newest first."""
    from streamer.actions.stream import backfills

    with open_session() as session:
        views.report(backfills.list_backfills(session), views.backfills, as_json)


@backfill_app.command("show")
def show_backfill(
    backfill_id: Annotated[str, typer.Argument(metavar="ID")],
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the items that a backfill has tagged."""
    from streamer.actions.stream import backfills

    with open_session() as session:
        views.report(
            backfills.tagged_items(session, backfill_id, limit), views.tagged_items, as_json
        )


@backfill_app.command("cancel")
def cancel_backfill(
    backfill_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False
) -> None:
    """Stop a backfill. What it has published stays."""
    from streamer.actions.stream import backfills

    with open_session() as session:
        views.report(
            backfills.cancel(session, backfill_id), lambda x: views.backfills([x]), as_json
        )


def in_local_time(since: str) -> str:
    """Read a time without a zone in this machine's zone, in which times are also shown."""
    if since.isdecimal() and len(since) != len("YYYYMMDD"):
        return since
    try:
        return datetime.fromisoformat(since).astimezone().isoformat()
    except (ValueError, OverflowError):
        return since


def _backfill_progress(session: "ClusterSession", backfill_id: str) -> Iterator[int]:
    """Yield once for each offset that is done, and fail if the backfill stalls."""
    from streamer.actions.labels.teaching import NO_WORKER
    from streamer.actions.stream import backfills

    done, moved = 0, time.monotonic()
    while True:
        backfill = backfills.find(session, backfill_id)
        if backfill.done > done:
            yield from range(done, backfill.done)
            done, moved = backfill.done, time.monotonic()
        if backfill.state != "running":
            return
        if (idle := time.monotonic() - moved) > min(session.patience, 15):
            running = session.cluster.is_running("backfiller")
            if not running or idle > session.patience:
                cause = "it has not moved: list the backfills" if running else NO_WORKER
                cause = cause if running else f"no worker has the collector role: {cause}"
                raise Pending(f"backfill {backfill_id} is stored and will run, but {cause}")
        time.sleep(0.1)


@dead_letters_app.command("list")
def list_letters(
    reason: Reason = "",
    limit: Limit = 20,
    as_json: Json = False,
    search: Search = "",
    dismissed: Annotated[bool, typer.Option("--dismissed", help="List those too.")] = False,
) -> None:
    """Show the newest dead letters with their reasons."""
    from streamer.actions.stream import dead_letters

    with open_session() as session:
        letters = dead_letters.newest(session, limit, reason, search, dismissed)
    views.report(letters, views.letters, as_json)


@dead_letters_app.command("dismiss")
def dismiss_letters(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    every: Annotated[bool, typer.Option("--all", help="All that are listed.")] = False,
    reason: Reason = "",
    search: Search = "",
    as_json: Json = False,
) -> None:
    """Take dead letters off the list. They stay in their topic."""
    from streamer.actions.stream import dead_letters

    with open_session() as session:
        result = dead_letters.dismiss(session, ids or [], every, reason, search)
    if as_json:
        return print_json(result)
    say(f"Dismissed {views.count(result['dismissed'], 'dead letter')}.")


@dead_letters_app.command("resend")
def resend_letters(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="All that have not been sent again yet.")
    ] = False,
    reason: Reason = "",
    payload: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A corrected message for one ID; - is standard input."),
    ] = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Send dead letters to their topics again, and wait to see whether they are taken."""
    from streamer.actions.stream import dead_letters

    corrected = None
    if payload is not None:
        with opened(payload) as file:
            corrected = file.read(MAX_MESSAGE_BYTES).strip()
    with open_session(timeout) as session:
        result = dead_letters.resend(session, ids or [], every, reason, corrected)
    views.report(result, views.resending, as_json)
    if result.refused or result.skipped:
        raise UserError("some dead letters are still not in: mend the causes above")
