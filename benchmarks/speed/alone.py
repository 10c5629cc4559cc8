"""Work without Kafka, in a process of its own on the contenders' cores."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from typing import Any, TypeVar

import psutil

from benchmarks.speed.contender import Round
from benchmarks.speed.peers.job import content, taught
from benchmarks.speed.testbed import Testbed
from benchmarks.speed.workloads import Workload

T = TypeVar("T")

_passes: list[Callable[[], object]] = []  # in the other process


class PinnedProcess:
    """A subprocess that runs functions on the contenders' cores."""

    def __init__(self, testbed: Testbed, stack: ExitStack) -> None:
        self.testbed = testbed
        with testbed.starting():
            self._pool = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            self.process = psutil.Process(self._pool.submit(os.getpid).result())

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        with self.testbed.turn(self.process):
            return self._pool.submit(function, *arguments).result()


class ModelAlone(PinnedProcess):
    """The model on contents that are already in memory: the most that a worker could reach."""

    def __init__(self, name: str, testbed: Testbed, workload: Workload, stack: ExitStack) -> None:
        super().__init__(testbed, stack)
        self.name, self._workload = name, workload

    def warm_up(self) -> None:
        self.call(_load, self._workload)

    def round(self) -> Round:
        return self.call(_time, len(self._workload.items), self.testbed.seconds)


def _load(workload: Workload) -> None:
    tagger, contents = taught(workload.model, workload.shots), list(map(content, workload.items))
    model, table = tagger.model, tagger.table()

    def tag() -> None:
        for _, decisions in model.decide(contents, table):
            decisions.fired()

    _passes.append(tag)
    tag()


def _time(items_a_pass: int, seconds: float) -> Round:
    items, began, cpu = 0, time.monotonic(), time.process_time()
    while (spent := time.monotonic() - began) < seconds:
        _passes[0]()
        items += items_a_pass
    return Round(items / spent, items / (time.process_time() - cpu))
