"""The commands for trying things out: `demo`, `broker` and `replay`."""

from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from sin.data.layout import Layout
from streamer.commands.opening import open_model
from streamer.commands.options import Data, Json, ModelOption, Timeout, with_layout
from streamer.commands.output import out, print_json, print_report, track
from streamer.errors import UserError
from streamer.settings import Settings, load_settings
from streamer.settings.security import SecuritySettings
from streamer.settings.topics import FeedSettings, TopicSettings

if TYPE_CHECKING:
    from sin.datasets.catalogue import Benchmark
    from sin.model import Model

_PATIENCE = 60


@with_layout
def demo(
    data: Annotated[
        str | None,
        typer.Argument(help="A benchmark or a labelled file to replay. Default: sample tickets."),
    ] = None,
    model: ModelOption = None,
    stay: Annotated[
        bool, typer.Option("--stay", help="Keep it running with its console, until Ctrl-C.")
    ] = False,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Show labels being taught, discovered and measured, on a throwaway cluster."""
    from streamer.actions.session import ClusterSession
    from streamer.demo import story
    from streamer.demo.stack import local_stack
    from streamer.kafka.cluster import connect

    user = load_settings(FeedSettings, SecuritySettings, TopicSettings, model=model)
    if data is None:
        with (
            local_stack(user, model or "builtin", standin=True, web=stay) as stack,
            connect(stack.settings) as cluster,
        ):
            console = Console(quiet=True) if as_json else out
            session = ClusterSession(cluster, partial(open_model, stack.settings), _PATIENCE)
            messages = story.teach_first_labels(cluster, console)
            messages |= story.discover_and_audit(session, console)
            if as_json:
                print_json(messages)
            elif not stay:
                out.print("To look around in the console, run `python cli.py demo --stay`.")
            return stack.stay(partial(story.send_another, cluster, count())) if stay else None

    from sin.datasets.catalogue import load_data
    from streamer.actions.stream.replay import Replay

    benchmark = load_data(data, user.data_store, layout)
    loaded = model_for(data, benchmark, user)
    with local_stack(user, user.model_source, standin=False, web=stay, calibrate="manual") as stack:
        with connect(stack.settings) as cluster:
            replay = Replay(cluster, loaded, _PATIENCE, track)
            print_report(replay.run(data, benchmark, None, None, None), as_json)
        if stay:
            stack.stay()


def broker(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: the port of SIN_BROKER.")
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--dir", help="Where topics are kept. Default: a folder under SIN_HOME."),
    ] = None,
) -> None:
    """Run a single-node Apache Kafka on loopback, until interrupted."""
    from streamer.demo.broker.kafka import run_kafka
    from streamer.kafka.cluster import prepare_topics
    from streamer.processes import last_line

    settings = load_settings(FeedSettings, SecuritySettings, replication=1)
    port = port or int(settings.servers[0].rpartition(":")[2])
    folder = folder or settings.home / f"broker-{port}"
    with suppress(KeyboardInterrupt), run_kafka(settings.home, folder, port) as kafka:
        # Before anyone can produce, and so have them created with the broker's defaults.
        prepare_topics(settings.model_copy(update={"broker": kafka.address}))
        out.print(f"Kafka is ready at {kafka.address}, with its topics in {folder}", markup=False)
        out.print("Ctrl-C stops it.")
        kafka.process.wait()
        raise UserError(f"Kafka stopped ({last_line(kafka.log)}): see {kafka.log}")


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
    """Load the model, and refuse one that cannot read this data's kind of item."""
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
