"""Discovery with half of the labels taught, and its speed."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import psutil
import torch
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.suite.sets import Draw
from benchmarks.tables import Row
from sin.evaluation.methods.models import ModelMethod
from sin.evaluation.protocols import Task
from sin.insight.discovery import discover
from sin.model import Model

_TYPICAL, _AGREEING = 5, 4
_SPLITS = 3


def measure(name: str, models: Mapping[str, Model], draw: Draw, seed: int) -> Iterator[Row]:
    """Count the untaught labels that discovery proposes, and compare the sizes with theirs.

    The taught labels cover what their five-shot heads tag, or else their true items.
    """
    contents, truth = draw.data.contents, draw.data.truth[draw.pool]
    vectors = next(iter(models.values())).embed([contents[row] for row in draw.pool])
    covers = {
        f"{name}{suffix}": ModelMethod(model, contents)([Task(draw.lessons, draw.pool)])[
            0
        ].decisions
        for suffix, model in models.items()
    }
    rng, labels = np.random.default_rng(seed), len(draw.lessons)
    for taught in (rng.permutation(labels) < labels // 2 for _ in range(_SPLITS)):
        for title, tags in (covers | {f"{name}, with true tags": truth}).items():
            sizes: dict[int, int] = {}  # of each label's first proposal
            for x in discover(vectors, tags[:, taught]):
                if (votes := truth[x.rows[:_TYPICAL]].sum(0) * ~taught).max() >= _AGREEING:
                    sizes.setdefault(int(votes.argmax()), len(x.rows))
            ratios = np.array([*sizes.values()]) / truth[:, [*sizes]].sum(0)
            factors = np.maximum(ratios, 1 / ratios)
            found = {"untaught labels found": len(sizes), "of": (~taught).sum()}
            sized = {"size off by": np.median(factors), "within two": np.mean(factors <= 2)}
            yield title, found | sized


def speed(vectors: Tensor, draw: Draw) -> Iterator[Row]:
    """Time discovery. Beyond the set's own, the items are its items again with a little noise."""
    for count in (3000, 30_000):
        rows = torch.arange(count) % len(vectors)
        moved = normalize(vectors[rows] + 0.02 * torch.randn(count, vectors.shape[1]))
        texts = [str(draw.data.contents[row]) for row in rows.tolist()]
        with _growth() as grown:
            began = time.perf_counter()
            discover(moved, np.zeros((count, 0), bool), texts)
            seconds = time.perf_counter() - began
        yield f"{count:,} encoded items", {"seconds": seconds, "MB more": max(grown) / 2**20}


@contextmanager
def _growth() -> Iterator[list[int]]:
    """Sample the growth of this process's memory every 10 ms."""
    process, done = psutil.Process(), threading.Event()
    start, grown = process.memory_info().rss, [0]

    def watch() -> None:
        while not done.wait(0.01):
            grown.append(process.memory_info().rss - start)

    threading.Thread(target=watch).start()
    try:
        yield grown
    finally:
        done.set()
