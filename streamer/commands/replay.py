"""The `replay` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.layout import Layout
from streamer.commands.layout import with_layout
from streamer.commands.opening import open_model
from streamer.commands.options import Data, Json, ModelOption, Timeout
from streamer.commands.output import (
    print_report,
    track,
)
from streamer.errors import UserError
from streamer.settings import Settings, load_settings

if TYPE_CHECKING:
    from sin.datasets.catalogue import Benchmark
    from sin.model import Model


@with_layout
def replay(
    data: Data,
    protocol: Annotated[
        str | None,
        typer.Option(
            help="taught (positives only; the default) or reviewed (complete annotations). In "
            "exclusive mode, gfsl."
        ),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(min=0.01, help="Items a second. Default: as fast as possible.")
    ] = None,
    model: ModelOption = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, help="Seeds the shots. Default: the seed of the model's split."),
    ] = None,
    timeout: Timeout = 30,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Benchmark a running worker. Teaches held-out labels, streams test items, and scores."""
    from sin.datasets.catalogue import load_data
    from streamer.actions.labels.teaching import NO_WORKER
    from streamer.kafka.cluster import connect, wait_for

    settings = load_settings(model=model)
    if protocol not in (None, "taught", "reviewed", "gfsl"):
        raise UserError(f"{protocol!r} cannot be replayed: use --protocol taught or reviewed")
    benchmark = load_data(data, settings.data_store, layout)
    with connect(settings) as cluster:
        loaded = model_for(data, benchmark, settings)
        if not wait_for(lambda: cluster.is_running("tagger"), timeout):
            raise UserError(f"no worker is reading {cluster.topics.items}: {NO_WORKER}")
        from streamer.actions.stream.replay import Replay

        report = Replay(cluster, loaded, timeout, track).run(data, benchmark, protocol, seed, rate)
    print_report(report, as_json)


def model_for(name: str, data: "Benchmark", settings: Settings) -> "Model":
    """The model, which must read this kind of item."""
    model, width = open_model(settings), data.train.width
    features = model.config.features
    # A file of sparse rows is only as wide as its highest index.
    if (features is None) != (width is None) or (width or 0) > (features or 0):
        remedy = f"train one with `python cli.py metatrain {name}`, then start the worker with it"
        raise UserError(
            f"the model {settings.model_source} does not fit {name}: "
            f"{remedy if width else 'give the worker and the replay SIN_MODEL=builtin'}"
        )
    return model
