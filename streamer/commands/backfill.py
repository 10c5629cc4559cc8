"""The `backfill` commands."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.commands import views
from streamer.commands.opening import open_desk
from streamer.commands.options import Json, Timeout
from streamer.commands.output import track
from streamer.errors import Pending

if TYPE_CHECKING:
    from streamer.actions.desk import Desk

app = typer.Typer(help="Tag past items again, beside live traffic.")


@app.command()
def start(
    labels: Annotated[
        list[str] | None, typer.Argument(metavar="[LABEL]...", help="Default: all live labels.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="An age such as 2h, ISO 8601, or epoch milliseconds."),
    ] = None,
    offset: Annotated[
        int | None, typer.Option(min=0, help="In every partition of the items topic.")
    ] = None,
    wait: Annotated[bool, typer.Option(help="Follow it to its end. It runs either way.")] = True,
    timeout: Timeout = 120,
    as_json: Json = False,
) -> None:
    """Have the workers tag the items from a time or an offset up to now."""
    from streamer.actions import backfills

    with open_desk(timeout) as desk:
        started = backfills.start(desk, labels or [], since, offset)
        if wait:
            steps = _progress(desk, started.id)
            for _ in zip(
                track(range(started.total), f"Backfill {started.id}"), steps, strict=False
            ):
                pass
        views.report(backfills.one(desk, started.id), lambda x: views.backfills([x]), as_json)


@app.command("list")
def list_backfills(as_json: Json = False) -> None:
    """Show the backfills and their progress, newest first."""
    from streamer.actions import backfills

    with open_desk() as desk:
        views.report(backfills.every(desk), views.backfills, as_json)


@app.command()
def cancel(
    backfill_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False
) -> None:
    """Stop a backfill. What it has published stays."""
    from streamer.actions import backfills

    with open_desk() as desk:
        views.report(backfills.cancel(desk, backfill_id), lambda x: views.backfills([x]), as_json)


def _progress(desk: "Desk", backfill_id: str) -> Iterator[int]:
    """Yields once for each offset that is done."""
    from streamer.actions import backfills
    from streamer.actions.teaching import NO_WORKER

    done, moved = 0, time.monotonic()
    while True:
        backfill = backfills.one(desk, backfill_id)
        if backfill.done > done:
            yield from range(done, backfill.done)
            done, moved = backfill.done, time.monotonic()
        if backfill.state != "running":
            return
        if (idle := time.monotonic() - moved) > min(desk.patience, 15):
            running = desk.cluster.is_running("backfiller")
            if not running or idle > desk.patience:
                cause = "it has not moved: list the backfills" if running else NO_WORKER
                cause = cause if running else f"no worker has the collector role: {cause}"
                raise Pending(f"backfill {backfill_id} is stored and will run, but {cause}")
        time.sleep(0.1)
