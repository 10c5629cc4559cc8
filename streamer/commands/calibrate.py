"""The `calibrate` command."""

from functools import partial
from typing import Annotated

import typer

from sin.data.layout import Layout
from streamer.commands.layout import with_layout
from streamer.commands.opening import open_model
from streamer.commands.options import Device, Json, ModelOption, Out
from streamer.commands.output import out, print_json, track
from streamer.settings import load_settings


@with_layout
def calibrate(
    items: Annotated[
        str, typer.Argument(help="A file of items as they come, or - for standard input.")
    ],
    folder: Out,
    model: ModelOption = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the sample of a large file.")] = 0,
    device: Device = None,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Copy a model, fitted to your stream. It reads a sample of the items, and no labels."""
    settings = load_settings(model=model, device=device)
    from sin import calibration
    from sin.folder import check_writable
    from streamer.actions.files import read_items
    from streamer.core.intake import check_readable, model_input

    check_writable(folder)
    loaded = open_model(settings)
    rows = track(read_items(items, partial(check_readable, model=loaded), layout), "Reading items")
    fitted = calibration.calibrate(loaded, (model_input(x, loaded) for x in rows), seed, track)
    fitted.save(folder)
    sample = len(fitted.tensors["background"])
    if as_json:
        return print_json({"folder": str(folder), "model": fitted.fingerprint, "items": sample})
    out.print(
        f"Wrote model {fitted.fingerprint} to {folder}, fitted to {sample:,} items. "
        f"Use it with --model {folder} or SIN_MODEL={folder}",
        markup=False,
    )
