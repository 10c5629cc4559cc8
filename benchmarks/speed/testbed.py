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
class Testbed:
    """The broker, and the cores on which contenders are timed.

    The broker, this process and the contenders that wait their turn share the `spare_cores`.
    """

    broker: str
    folder: Path
    cores: set[int]
    spare_cores: set[int]
    rounds: int
    seconds: float  # of a round
    delays: bool = True  # whether they are measured, besides the throughput

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Let a process that is started here size its threads to the contenders' cores."""
        os.sched_setaffinity(0, self.cores)
        try:
            yield
        finally:
            os.sched_setaffinity(0, self.spare_cores)

    @contextmanager
    def turn(self, process: psutil.Process) -> Iterator[None]:
        """Give the process the contenders' cores for a while."""
        move(process, self.cores)
        try:
            yield
        finally:
            move(process, self.spare_cores)


@contextmanager
def open_testbed(
    home: Path, folder: Path, cores: int, rounds: int, seconds: float, delays: bool = True
) -> Iterator[Testbed]:
    """Divide the cores, and start the broker."""
    usable = sorted(os.sched_getaffinity(0))
    if cores >= len(usable):
        raise UserError(f"--cores {cores} leaves none of the {len(usable)} cores for the broker")
    own, spare_cores = set(usable[-cores:]), set(usable[:-cores])
    move(psutil.Process(), spare_cores)
    with run_kafka(home, folder / "kafka") as broker:
        yield Testbed(broker.address, folder, own, spare_cores, rounds, seconds, delays)


def move(process: psutil.Process, cores: set[int]) -> None:
    """Pin all threads of the process to these cores."""
    for thread in process.threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)
