"""The `forget` command."""

from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from streamer.commands import views
from streamer.commands.opening import open_session
from streamer.commands.options import Json, Timeout
from streamer.errors import UserError
from topics import codec
from topics.fields import Id


def forget(
    item_ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The items' ids.")],
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Remove items from all examples, stores and heads. This cannot be undone."""
    from streamer.actions.labels import examples

    try:
        ids = [TypeAdapter(Id).validate_python(item_id) for item_id in item_ids]
    except ValidationError as error:
        raise UserError(f"ID: {codec.explain(error)}") from None
    with open_session(timeout) as session:
        views.report(examples.forget(session, ids), views.forgotten, as_json)
