"""Time and memory at ten times the items, labels and examples: `python -m benchmarks.growth`.

The data is synthetic and the served model tiny, so that fixed costs hide little.
"""

import json
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from enum import StrEnum, auto
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from benchmarks.rig import toy
from benchmarks.rig.usage import peak_megabytes
from benchmarks.speed.alone import PinnedProcess
from benchmarks.speed.testbed import Testbed, open_testbed
from benchmarks.speed.worker import WorkerContender
from benchmarks.speed.workloads import Workload
from benchmarks.tables import number, print_table
from streamer.settings import load_settings

_TIMES = 10


class Part(StrEnum):
    WORKER = auto()
    TAG = auto()
    METATRAIN = auto()


class Size(NamedTuple):
    items: int = 100
    labels: int = 20
    examples: int = 5  # of each label


# Seconds and peak megabytes.
Run = Callable[[Testbed, Path, Size], tuple[float, float]]


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="Default: all.")] = None,
) -> None:
    """Time each part at one size and at ten times that."""
    home, rows = load_settings().home, []
    model = toy.toy_model(home)
    served = {
        "items": Size(items=50_000),
        "labels": Size(labels=500),
        "examples": Size(examples=200),
    }
    trained = dict.fromkeys(("items", "labels"), Size(items=4000, labels=40))
    plans = {
        Part.WORKER: (worker, served),
        Part.TAG: (tag, served),
        Part.METATRAIN: (metatrain, trained),
    }
    with (
        tempfile.TemporaryDirectory(prefix="sin-growth-") as scratch,
        open_testbed(home, Path(scratch), cores=1, rounds=1, seconds=1) as testbed,
    ):
        for run, sizes in (plans[part] for part in parts or Part):
            for grown, size in sizes.items():
                rows.append(_compare(run, testbed, model, size, grown))
    print_table("Ten times the", ["from", "seconds", "times", "peak MB", "times"], rows)


def worker(testbed: Testbed, model: Path, size: Size) -> tuple[float, float]:
    """Time a worker that learns the labels and tags the items."""
    workload = _workload(model, size)
    with ExitStack() as stack:
        ours = WorkerContender(testbed, workload, stack)
        ours.learn({"first": workload.items[:5]})
        began = time.monotonic()
        ours.learn(workload.shots)
        seconds = time.monotonic() - began + size.items / ours.round(size.items).items_a_second
        return seconds, peak_megabytes(ours.process)


def tag(testbed: Testbed, model: Path, size: Size) -> tuple[float, float]:
    """Time the whole `tag` command, in a process that has done its imports."""
    with ExitStack() as stack:
        pinned = PinnedProcess(testbed, stack)
        pinned.call(_tag, testbed.folder, model, Size())
        return pinned.call(_tag, testbed.folder, model, size), peak_megabytes(pinned.process)


def metatrain(testbed: Testbed, model: Path, size: Size) -> tuple[float, float]:
    """Time a training on synthetic items."""
    with ExitStack() as stack:
        pinned = PinnedProcess(testbed, stack)
        return pinned.call(_metatrain, size), peak_megabytes(pinned.process)


def _compare(run: Run, testbed: Testbed, model: Path, size: Size, grown: str) -> list[str]:
    larger = size._replace(**{grown: getattr(size, grown) * _TIMES})
    row = [f"{grown}, {run.__name__}", number(getattr(size, grown))]
    for before, after in zip(run(testbed, model, size), run(testbed, model, larger), strict=True):
        row += [f"{number(before)} to {number(after)}", number(after / before)]
    return row


def _workload(model: Path, size: Size) -> Workload:
    rng, labels = random.Random(0), [f"label-{n}" for n in range(size.labels)]
    items = [{"features": toy.features(rng.choice(labels), rng)} for _ in range(1000)]
    shots = {
        label: [{"features": toy.features(label, rng)} for _ in range(size.examples)]
        for label in labels
    }
    return Workload(str(model), items, shots, {})


def _tag(folder: Path, model: Path, size: Size) -> float:
    from streamer.commands import app

    workload, items, examples = _workload(model, size), folder / "in.jsonl", folder / "shots.jsonl"
    with items.open("wb") as file:
        messages = workload.messages(0, islice(workload.stream(), size.items))
        file.writelines(value + b"\n" for _, value in messages)
    with examples.open("w") as file:
        for label, shots in workload.shots.items():
            file.writelines(json.dumps({"labels": [label], **shot}) + "\n" for shot in shots)
    arguments = ["tag", str(items), "--examples", str(examples), "--model", str(model)]
    with (folder / "out.jsonl").open("w") as output, redirect_stdout(output):
        began = time.monotonic()
        app([*arguments, "--device", "cpu"], standalone_mode=False)
        return time.monotonic() - began


def _metatrain(size: Size) -> float:
    """Train with few meta-training steps, since their number does not follow the data."""
    from sin.content import Sparse
    from sin.data.dataset import Dataset
    from sin.models.past_labels.training import pipeline
    from sin.models.past_labels.training.recipe import Recipe

    rng = random.Random(0)
    labels = (f"label-{n % size.labels}" for n in range(size.items))
    data = Dataset.from_rows(((Sparse(**toy.features(x, rng)), [x]) for x in labels), toy.WIDTH)
    began = time.monotonic()
    pipeline.metatrain([data], recipe=Recipe(meta_steps=30, threshold_tasks=10), device="cpu")
    return time.monotonic() - began


if __name__ == "__main__":
    typer.run(main)
