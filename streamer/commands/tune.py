"""The `tune` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from sin.data.layout import Layout
from streamer.commands.opening import open_files
from streamer.commands.options import Device, Json, ModelOption, with_layout
from streamer.commands.output import print_json, say, track
from streamer.settings import Settings, load_settings


@with_layout
def tune(
    examples: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Items with their labels. Repeat it: later files win."),
    ] = None,
    items: Annotated[
        str | None, typer.Option(metavar="FILE", help="Unlabelled items, to calibrate on too.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="Labels and their settings, as for tag.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Where to write the model.")
    ] = None,
    model: ModelOption = None,
    device: Device = None,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Tune the encoder on your examples. It is kept only if it tags held-out ones better."""
    settings = load_settings(model=model, device=device)
    if not examples or folder is None:
        raise typer.BadParameter(f"give {'--out DIR' if examples else '--examples FILE'}")
    _tune_on_files(settings, examples, items, labels, layout, folder, as_json)


def _tune_on_files(
    settings: Settings,
    examples: Sequence[str],
    items: str | None,
    labels: str | None,
    layout: Layout,
    folder: Path,
    as_json: bool,
) -> None:
    from sin.folder import check_writable
    from streamer.actions.files.offline import tuned_on_files

    check_writable(folder)
    with open_files(settings, items, examples, labels, layout) as (loaded, ledger, read):
        tuning = tuned_on_files(loaded, ledger, read, True, track)
    tuning.model.save(folder)
    name = tuning.model.fingerprint
    if as_json:
        gain = tuning.gain and tuning.gain._asdict()
        return print_json(tuning._asdict() | {"folder": str(folder), "model": name, "gain": gain})
    say(tuning.summary)
    say(f"Wrote model {name} to {folder}. Use it with --model {folder} or SIN_MODEL={folder}")
