"""The `models` commands."""

from typing import Annotated

import typer

from streamer.commands import views
from streamer.commands.opening import open_session
from streamer.commands.options import Json
from streamer.commands.output import print_json, say

app = typer.Typer(help="See which models have learnt the cluster's labels, and delete old ones.")


@app.command("list")
def list_models(as_json: Json = False) -> None:
    """Show each model's heads. It is ready to tag when none is behind."""
    from streamer.actions.cluster import models

    with open_session() as session:
        views.report(models.every(session), views.models, as_json)


@app.command()
def prune(
    fingerprint: Annotated[str, typer.Argument(help="As in predictions and `models list`.")],
    as_json: Json = False,
) -> None:
    """Delete the heads of a model that no longer runs. It can still be rolled back to."""
    from streamer.actions.cluster import models

    with open_session() as session:
        deleted = models.prune(session, fingerprint)
    if as_json:
        return print_json({"model": fingerprint, "deleted": deleted})
    say(f"Deleted {views.count(deleted, 'head')} of model {fingerprint}.")
