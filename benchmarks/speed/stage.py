"""One broker, and the cores that the contenders take turns on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from streamer.demo.broker.kafka import run_kafka
from streamer.errors import UserError


@dataclass(frozen=True)
class Stage:
    """The broker, this process and the contenders that wait their turn share the `wings`."""

    broker: str
    folder: Path
    cores: set[int]
    wings: set[int]
    rounds: int
    seconds: float  # of a round
    released: Path | None  # a checkout, whose worker is timed too

    @contextmanager
    def starting(self) -> Iterator[None]:
        """A process that is started within sizes its threads to the contenders' cores."""
        os.sched_setaffinity(0, self.cores)
        try:
            yield
        finally:
            os.sched_setaffinity(0, self.wings)

    @contextmanager
    def turn(self, process: psutil.Process) -> Iterator[None]:
        move(process, self.cores)
        try:
            yield
        finally:
            move(process, self.wings)


@contextmanager
def staged(
    home: Path, folder: Path, cores: int, rounds: int, seconds: float, released: Path | None = None
) -> Iterator[Stage]:
    usable = sorted(os.sched_getaffinity(0))
    if cores >= len(usable):
        raise UserError(f"--cores {cores} leaves none of the {len(usable)} cores for the broker")
    own, wings = set(usable[-cores:]), set(usable[:-cores])
    move(psutil.Process(), wings)
    with run_kafka(home, folder / "kafka") as broker:
        yield Stage(
            broker.address, folder, own, wings, rounds, seconds, released and released.resolve()
        )


def move(process: psutil.Process, cores: set[int]) -> None:
    for thread in process.threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)
