"""The `metatrain` command."""

import time
from typing import Annotated

import typer

from sin.data.layout import Layout
from sin.models.kinds import KINDS, kind_to_train, methods
from streamer.commands.layout import with_layout
from streamer.commands.options import Device, EncoderOption, Json, Out
from streamer.commands.output import out, print_json, track
from streamer.settings import DEFAULT_MODEL, load_settings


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
    from sin.models.training_plan import TrainingPlan

    plan = TrainingPlan.of(data, settings.data_store, seed, without or (), layout)
    check_writable(folder)
    model, split = plan.train(method, encoder, settings.device, track), plan.split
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
