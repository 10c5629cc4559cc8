"""The `dead-letters` commands."""

from typing import Annotated

import typer

from sin.data.files import opened
from streamer.commands import views
from streamer.commands.opening import open_session
from streamer.commands.options import Json, Limit, Timeout
from streamer.commands.output import print_json, say
from streamer.errors import UserError
from topics.limits import MAX_MESSAGE_BYTES

app = typer.Typer(help="See what could not be used, and send it again.")

Reason = Annotated[str, typer.Option(metavar="TEXT", help="Only those whose reason holds this.")]
Search = Annotated[str, typer.Option(metavar="TEXT", help="Only those that hold this anywhere.")]


@app.command("list")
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


@app.command()
def dismiss(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    every: Annotated[bool, typer.Option("--all")] = False,
    reason: Reason = "",
    search: Search = "",
    as_json: Json = False,
) -> None:
    """Take dead letters off the list. They stay in their topic."""
    from streamer.actions.stream import dead_letters

    with open_session() as session:
        count = dead_letters.dismiss(session, ids or [], every, reason, search)
    if as_json:
        return print_json({"dismissed": count})
    say(f"Dismissed {views.count(count, 'dead letter')}.")


@app.command()
def resend(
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
