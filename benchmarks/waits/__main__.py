"""`python -m benchmarks.waits`: every command, route and Python call, the slowest first."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.tables import number, print_table
from benchmarks.waits import steps
from benchmarks.waits.run import Run
from sin.datasets.catalogue import load_benchmark
from streamer.commands import app
from streamer.console.routes import ROUTES
from streamer.demo.broker.kafka import run_kafka
from streamer.settings import load_settings

_SMALL = 200, 5  # items and labels


def main(
    items: Annotated[int, typer.Option(min=200, max=8000, help="Of the large input.")] = 5000,
    labels: Annotated[int, typer.Option(min=5, max=200, help="Of the large input.")] = 100,
) -> None:
    """Time all that users wait for, on a small and a large input of cooking questions."""
    settings, sizes, runs = load_settings(), dict.fromkeys([_SMALL, (items, labels)]), []
    data = load_benchmark("cooking", settings.data_store).train
    with (
        tempfile.TemporaryDirectory(prefix="sin-waits-") as scratch,
        run_kafka(settings.home, Path(scratch, "kafka")) as broker,
    ):
        for place, size in enumerate(sizes):
            (folder := Path(scratch, f"size{place}")).mkdir()
            runs.append(run := Run(data, *size, folder))
            run.in_python()
            run.offline()
            run.on_a_cluster(broker.address)
    slowest = sorted(runs[-1].seconds, key=runs[-1].seconds.__getitem__, reverse=True)
    rows = [[x, *(number(run.seconds.get(x, float("nan"))) for run in runs)] for x in slowest]
    print_table("Seconds", [f"{items:,} items, {labels} labels" for items, labels in sizes], rows)
    print(f"Not timed: {', '.join(_untimed())}")
    failures = {name: reason for run in runs for name, reason in run.failures.items()}
    for name, reason in failures.items():
        print(f"Failed: {name}: {reason}")
    sys.exit(bool(failures))


def _untimed() -> list[str]:
    """List the commands and routes that have no step."""
    timed = [x if isinstance(x, str) else x[0] for x in (*steps.OFFLINE, *steps.ON_A_CLUSTER)]
    every = [*_commands(typer.main.get_command(app)), *(f"{x.method} {x.path}" for x in ROUTES)]
    return [name for name in every if not any(f"{x} ".startswith(f"{name} ") for x in timed)]


def _commands(group: Any) -> Iterator[str]:
    for name, command in group.commands.items():
        inner = _commands(command) if hasattr(command, "commands") else [""]
        yield from (f"{name} {x}".strip() for x in inner)


if __name__ == "__main__":
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    typer.run(main)
