"""The `backfill` commands."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.commands import views
from streamer.commands.opening import open_session
from streamer.commands.options import Json, Limit, Timeout
from streamer.commands.output import track
from streamer.errors import Pending

if TYPE_CHECKING:
    from streamer.actions.session import ClusterSession

app = typer.Typer(help="Tag past items again, beside live traffic.")


@app.command()
def start(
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
        started = backfills.start(session, labels or [], since and _in_local_time(since), offset)
        if wait:
            steps = _progress(session, started.id)
            for _ in zip(
                track(range(started.total), f"Backfill {started.id}"), steps, strict=False
            ):
                pass
        views.report(backfills.one(session, started.id), lambda x: views.backfills([x]), as_json)


@app.command("list")
def list_backfills(as_json: Json = False) -> None:
    """Show the backfills and their progress, newest first."""
    from streamer.actions.stream import backfills

    with open_session() as session:
        views.report(backfills.every(session), views.backfills, as_json)


@app.command()
def show(
    backfill_id: Annotated[str, typer.Argument(metavar="ID")],
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the items that a backfill has tagged."""
    from streamer.actions.stream import backfills

    with open_session() as session:
        views.report(backfills.tagged(session, backfill_id, limit), views.tagged_items, as_json)


@app.command()
def cancel(
    backfill_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False
) -> None:
    """Stop a backfill. What it has published stays."""
    from streamer.actions.stream import backfills

    with open_session() as session:
        views.report(
            backfills.cancel(session, backfill_id), lambda x: views.backfills([x]), as_json
        )


def _in_local_time(since: str) -> str:
    """Times are shown in this machine's zone, so one without a zone is read in it."""
    if since.isdecimal() and len(since) != len("YYYYMMDD"):
        return since
    try:
        return datetime.fromisoformat(since).astimezone().isoformat()
    except (ValueError, OverflowError):
        return since


def _progress(session: "ClusterSession", backfill_id: str) -> Iterator[int]:
    """Yields once for each offset that is done."""
    from streamer.actions.labels.teaching import NO_WORKER
    from streamer.actions.stream import backfills

    done, moved = 0, time.monotonic()
    while True:
        backfill = backfills.one(session, backfill_id)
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
