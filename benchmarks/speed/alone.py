"""Work without Kafka, in a process of its own on the contenders' cores."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from multiprocessing import get_context
from typing import Any, TypeVar

import psutil

from benchmarks.speed.contender import Round
from benchmarks.speed.peers.job import content, taught
from benchmarks.speed.testbed import Testbed
from benchmarks.speed.workloads import Workload

T = TypeVar("T")

_ITEMS_A_PASS = 512
_loaded: dict[str, Any] = {}  # in the other process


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
        self.name, self.workload = name, workload

    def warm_up(self) -> None:
        self.call(_load, self.workload)

    def round(self) -> Round:
        return self.call(_time, self.testbed.seconds)


def _load(workload: Workload) -> None:
    tagger = taught(workload.model, workload.shots)
    _loaded.update(model=tagger.model, table=tagger.table(), stream=workload.stream())
    _time(1)


def _time(seconds: float) -> Round:
    items, spent, cpu_spent = 0, 0.0, 0.0
    while spent < seconds:
        contents = list(map(content, islice(_loaded["stream"], _ITEMS_A_PASS)))
        began, cpu = time.monotonic(), time.process_time()
        for _, decisions in _loaded["model"].decide(contents, _loaded["table"]):
            decisions.emitted_tags()
        spent += time.monotonic() - began
        cpu_spent += time.process_time() - cpu
        items += len(contents)
    return Round(items / spent, items / cpu_spent)
