"""The `broker` command."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from streamer.commands.output import out
from streamer.errors import UserError
from streamer.settings import load_settings
from streamer.settings.feeds import FeedSettings
from streamer.settings.security import SecuritySettings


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
