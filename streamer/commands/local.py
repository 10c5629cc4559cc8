"""Commands that start a broker on this machine."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from sin.data.layout import Layout
from streamer.commands.layout import with_layout
from streamer.commands.options import Json, ModelOption
from streamer.commands.output import out, print_json, print_report, track
from streamer.commands.stream import model_for
from streamer.errors import UserError
from streamer.settings.feeds import FeedSettings
from streamer.settings.security import SecuritySettings
from streamer.settings import load_settings
from streamer.settings.topics import TopicSettings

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
    """Show new labels going live on a throwaway cluster."""
    from streamer.client.cluster import connect
    from streamer.demo.stack import local_stack
    from streamer.demo.story import tell

    user = load_settings(FeedSettings, SecuritySettings, TopicSettings, model=model)
    if data is None:
        with local_stack(user, model or "builtin", standin=True, web=stay) as stack:
            with connect(stack.settings) as cluster:
                messages = tell(cluster, Console(quiet=True) if as_json else out)
            if as_json:
                print_json(messages)
            elif not stay:
                out.print("To look around in the console, run `python cli.py demo --stay`.")
            return stack.stay() if stay else None

    from sin.data.benchmarks import load_data
    from streamer.actions.replay import Replay

    benchmark = load_data(data, user.data_store, layout)
    loaded = model_for(data, benchmark, user)
    with local_stack(user, user.model_source, standin=False, web=stay) as stack:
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
    from streamer.broker.kafka import run_kafka
    from streamer.client.cluster import prepare_topics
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
