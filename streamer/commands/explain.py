"""The `explain` command."""

from functools import partial
from typing import Annotated

import typer
from pydantic import ValidationError

from streamer.commands import views
from streamer.commands.opening import open_session
from streamer.commands.options import Json, LabelArgument, ModelOption
from streamer.errors import UserError
from topics import codec
from topics.messages import Content


def explain(
    label: LabelArgument,
    item_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="An example, or an item in the join window."),
    ] = None,
    text: Annotated[str | None, typer.Option(help="A text, in place of an ID.")] = None,
    features: Annotated[
        str | None, typer.Option(metavar="JSON", help="Features, in place of an ID.")
    ] = None,
    model: ModelOption = None,
    as_json: Json = False,
    details: Annotated[
        bool, typer.Option("--details", help="Also show the parts that make up the score.")
    ] = False,
) -> None:
    """Show why an item gets a label's tag, or does not."""
    from streamer.actions.labels import review

    if (item_id, text, features).count(None) != 2:
        raise UserError("give one of an item's ID, --text and --features")
    try:
        content = None if text is None else Content(text=text)
        if features is not None:
            content = Content.model_validate_json(f'{{"features": {features}}}')
    except ValidationError as error:
        raise UserError(codec.explain(error)) from None
    with open_session(model=model, any_model=True) as session:
        why = review.explain(session, label, item_id, content)
    views.report(why, partial(views.explanation, details=details), as_json)
