"""The commands that make and manage models: `calibrate`, `metatrain` and `models`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.layout import Layout
from sin.models.kinds import KINDS, kind_to_train, methods
from streamer.commands import views
from streamer.commands.opening import open_model, open_session
from streamer.commands.options import (
    Device,
    EncoderOption,
    Json,
    ModelOption,
    Out,
    Timeout,
    with_layout,
)
from streamer.commands.output import out, print_json, say, track
from streamer.errors import UserError
from streamer.settings import DEFAULT_MODEL, Settings, load_settings

if TYPE_CHECKING:
    from sin.model import Model
    from streamer.actions.files.reading import ItemRow

app = typer.Typer(help="See which models have learnt the cluster's labels, and delete old ones.")


@app.command("list")
def list_models(as_json: Json = False) -> None:
    """Show each model's heads. It is ready to tag when none is behind."""
    from streamer.actions.cluster import models

    with open_session() as session:
        views.report(models.list_models(session), views.models, as_json)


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
        bool, typer.Option("--undo", help="Take the cluster's calibration back.")
    ] = False,
    status: Annotated[
        bool, typer.Option("--status", help="Show the cluster's calibration, and who changed it.")
    ] = False,
    timeout: Timeout = 60,
) -> None:
    """Fit a model to your texts or vectors. It reads a sample of the items, and no labels."""
    settings = load_settings(model=model, device=device)
    if status and (from_stream or undo):
        raise UserError("--status changes nothing: leave out --from-stream and --undo")
    if from_stream or undo or status:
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
            if status:
                state = calibrating.state(session)
            else:
                state = calibrating.calibrate(session, undo, track=track)
            if folder:
                session.model().save(folder)
        return views.report(state, views.calibration, as_json)
    assert folder
    fitted = _calibrated_on_file(items, layout, settings, encoder, width, seed)
    if fitted.needs_calibration:
        raise UserError(f"{items} has no text to calibrate on")
    fitted.save(folder)
    sample = len(fitted.tensors["background"])
    if as_json:
        return print_json({"folder": str(folder), "model": fitted.fingerprint, "items": sample})
    say(
        f"Wrote model {fitted.fingerprint} to {folder}, fitted to {sample:,} items. "
        f"Use it with --model {folder} or SIN_MODEL={folder}"
    )


def _calibrated_on_file(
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
    from streamer.actions.files.fitting import OwnVectors, peek_for_vectors
    from streamer.actions.files.reading import checked_items, read_item_rows
    from streamer.inputs.decoding import check_readable, model_input
    from topics.codec import Refused

    has_vectors, rows = peek_for_vectors(track(read_item_rows(source, layout), "Reading items"))
    base = (settings.model or "builtin") if encoder or width else settings.model_source
    if encoder:

        def has_text(row: "ItemRow") -> None:
            if row.item.text is None:
                raise Refused("has no text, and --encoder reads texts")

        texts = (item.text or "" for item in checked_items(source, rows, has_text))
        reader = load_encoder(encoder, pick_device(settings.device))
        return calibration.calibrate_encoder(
            reader, texts, seed, track, base=base, exclusive=settings.exclusive
        )
    if width or (has_vectors and calibration.learns_vectors(base)):
        own = OwnVectors(base, settings, width)
        return own.calibrated(own.read(source, rows), seed, track)
    loaded = open_model(settings)
    items = checked_items(source, rows, lambda row: check_readable(row.item, loaded))
    return calibration.calibrate(loaded, (model_input(x, loaded) for x in items), seed, track)


@with_layout
def metatrain(
    data: Annotated[
        str,
        typer.Argument(
            help="A file of labelled items; a benchmark, as for evaluate; or builtin or "
            "another model in the package, to rebuild it."
        ),
    ] = "delicious",
    folder: Out = DEFAULT_MODEL,
    method: Annotated[
        str, typer.Option(help=" ".join(f"{name}: {KINDS[name].summary}." for name in methods()))
    ] = "sin",
    encoder: EncoderOption = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="BENCHMARK", help="Leave this out of the built-in model's texts."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the label split and the training.")] = 0,
    device: Device = None,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Train a model. A benchmark keeps some of its labels out, for replay to teach."""
    settings, start = load_settings(device=device), time.monotonic()
    kind_to_train(method)  # refused before the data is read
    from sin.folder import check_writable
    from sin.models.kinds import train
    from sin.models.training_plan import TrainingPlan

    plan = TrainingPlan.of(data, settings.data_store, seed, without or (), layout)
    check_writable(folder)
    model, split = train(plan, method, encoder, settings.device, track), plan.split
    model.save(folder)
    summary = {
        "folder": str(folder),
        "model": model.fingerprint,
        "past_labels": len(model.past_labels),
        "validation_labels": len(split.validation) if split else 0,
        "new_labels": len(split.new) if split else 0,
        "device": str(model.device),
        "seconds": round(time.monotonic() - start, 1),
    }
    if as_json:
        return print_json(summary)
    line = (
        "Wrote model {model} to {folder} in {seconds:.0f} s on {device}: {past_labels} past labels"
    )
    if split:
        line += ", {validation_labels} kept for validation, {new_labels} kept new"
    out.print(line.format(**summary), markup=False)
