"""The `calibrate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.layout import Layout
from streamer.commands import views
from streamer.commands.layout import with_layout
from streamer.commands.opening import open_model, open_session
from streamer.commands.options import Device, Json, ModelOption, Timeout
from streamer.commands.output import print_json, say, track
from streamer.errors import UserError
from streamer.settings import Settings, load_settings

if TYPE_CHECKING:
    from sin.model import Model
    from streamer.actions.files.reading import ItemRow


@with_layout
def calibrate(
    items: Annotated[
        str | None, typer.Argument(help="A file of items as they come, or - for standard input.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Where to write the model.")
    ] = None,
    model: ModelOption = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the sample of a large file.")] = 0,
    device: Device = None,
    as_json: Json = False,
    layout: Layout = Layout(),
    encoder: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Another text encoder: on the model hub, or a folder."),
    ] = None,
    width: Annotated[
        int | None,
        typer.Option(min=1, max=2**31, help="Of sparse vectors. Default: what the items show."),
    ] = None,
    from_stream: Annotated[
        bool, typer.Option("--from-stream", help="Fit the running cluster to its recent items.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Return the cluster to its model as deployed.")
    ] = False,
    timeout: Timeout = 60,
) -> None:
    """Fit a model to your texts or vectors. It reads a sample of the items, and no labels."""
    settings = load_settings(model=model, device=device)
    if from_stream or undo:
        if (items, encoder, width) != (None, None, None):
            raise UserError("a running cluster is calibrated without ITEMS, --encoder or --width")
        if undo and folder:
            raise UserError("--undo writes no model: leave out --out")
    elif items is None or folder is None:
        missing = "ITEMS, or --from-stream for a running cluster" if items is None else "--out DIR"
        raise typer.BadParameter(f"give {missing}")
    if encoder is not None and (width or not encoder.strip()):
        raise UserError("--encoder names an encoder of texts, and takes no --width")
    from sin.folder import check_writable
    from streamer.actions.cluster import calibrating

    if folder:
        check_writable(folder)
    if items is None:
        with open_session(timeout, model, device) as session:
            state = calibrating.undo(session) if undo else calibrating.from_stream(session, track)
            if folder:
                session.model().save(folder)
        return views.report(state, views.calibration, as_json)
    assert folder
    fitted = _from_file(items, layout, settings, encoder, width, seed)
    fitted.save(folder)
    sample = len(fitted.tensors["background"])
    if as_json:
        return print_json({"folder": str(folder), "model": fitted.fingerprint, "items": sample})
    say(
        f"Wrote model {fitted.fingerprint} to {folder}, fitted to {sample:,} items. "
        f"Use it with --model {folder} or SIN_MODEL={folder}"
    )


def _from_file(
    source: str,
    layout: Layout,
    settings: Settings,
    encoder: str | None,
    width: int | None,
    seed: int,
) -> "Model":
    from sin import calibration
    from sin.device import pick_device
    from sin.encoders import load_encoder
    from streamer.actions.files.reading import checked, read_item_rows
    from streamer.actions.files.vectors import OwnVectors, peeked
    from streamer.inputs.decoding import check_readable, model_input
    from topics.codec import Refused

    has_vectors, rows = peeked(track(read_item_rows(source, layout), "Reading items"))
    base = (settings.model or "builtin") if encoder or width else settings.model_source
    if encoder:

        def has_text(row: "ItemRow") -> None:
            if row.item.text is None:
                raise Refused("has no text, and --encoder reads texts")

        texts = (item.text or "" for item in checked(source, rows, has_text))
        reader = load_encoder(encoder, pick_device(settings.device))
        return calibration.calibrate_encoder(
            reader, texts, seed, track, base=base, exclusive=settings.exclusive
        )
    if width or (has_vectors and calibration.learns_vectors(base)):
        own = OwnVectors(base, settings, width)
        return own.calibrated(own.read(source, rows), seed, track)
    loaded = open_model(settings)
    items = checked(source, rows, lambda row: check_readable(row.item, loaded))
    return calibration.calibrate(loaded, (model_input(x, loaded) for x in items), seed, track)
