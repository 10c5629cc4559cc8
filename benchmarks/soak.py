"""The soak run: one worker's memory over a long stream, and its recovery on an empty disk.

Linux only: the scratch files have no names, so their size is read from /proc.
"""

import json
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.checker.reading import latest, read_topic
from benchmarks.rig.deployment import PARTITIONS, TOPICS, Deployment, Setup, deploy
from benchmarks.rig.toy import features, toy_model
from benchmarks.rig.usage import cpu_seconds, peak_megabytes
from benchmarks.rig.worker import Worker
from sin.errors import SinError
from streamer.commands.output import print_json, print_rows, track
from streamer.settings import load_settings

STEP = 10_000
_ARRAY = 500
_LABELS = 200
_CONTENTS = 25 * _LABELS
_ANNOTATIONS_A_STEP = 20
_OLD_ITEMS = 40  # enough to meet every partition of `join`
_MB = 1e6


@dataclass(frozen=True)
class Sample:
    """The worker's memory and disk after so many items."""

    items: int
    seconds: float
    rss_mb: float
    scratch_mb: float


@dataclass(frozen=True)
class Recovery:
    """Seconds from the start of the process, and what it had used by the last of them."""

    first_tag: float
    first_receipt: float
    window_rebuilt: float
    cpu_seconds: float
    peak_rss_mb: float


@dataclass(frozen=True)
class Soak:
    items: int
    predictions: int
    exits: int
    samples: list[Sample]
    recovery: Recovery


def soak(setup: Setup, items: int, seed: int, folder: Path) -> Soak:
    """Stream the items through one worker, then measure its recovery on an empty disk."""
    rng = random.Random(seed)
    contents = [json.dumps(features(_label(n), rng)) for n in range(_CONTENTS)]
    with deploy(setup, folder) as deployment:
        worker = deployment.add("worker", "tagger,joiner,collector,adapter")
        adapters = TOPICS.group(f"adapter.{deployment.fingerprint(worker)}")
        deployment.until("the worker to start", worker.ready)
        start = time.monotonic()
        samples = [_sample(worker, 0, 0)]
        for first in track(range(0, items, STEP), f"{items:,} items"):
            numbers = range(first, min(first + STEP, items))
            taught = (
                rng.choices(numbers, k=_ANNOTATIONS_A_STEP) if first else numbers[: 5 * _LABELS]
            )
            deployment.kafka.send(TOPICS.annotations, (_annotation(n, _label(n)) for n in taught))
            deployment.kafka.send(TOPICS.items, _arrays(numbers, contents))
            deployment.until("the worker to catch up", lambda: deployment.finished(adapters), 0.1)
            samples.append(_sample(worker, numbers.stop, time.monotonic() - start))
        predictions = deployment.kafka.written(TOPICS.predictions)
        recovery = _recover(deployment, worker, items, contents)
        return Soak(items, predictions, len(deployment.exits), samples, recovery)


def _recover(deployment: Deployment, worker: Worker, items: int, contents: list[str]) -> Recovery:
    """Restart the worker on an empty disk, with a new item and annotations of old ones waiting."""
    worker.stop()
    shutil.rmtree(worker.disk)
    tagged, told = map(deployment.kafka.written, (TOPICS.predictions, TOPICS.labels))
    deployment.kafka.send(TOPICS.items, _arrays(range(items, items + 1), contents))
    old = range(5 * _LABELS, 5 * _LABELS + _OLD_ITEMS)
    deployment.kafka.send(TOPICS.annotations, (_annotation(n, "recovered") for n in old))

    def positives() -> int:
        if deployment.kafka.written(TOPICS.labels) == told:
            return 0
        receipts = latest(read_topic(deployment.address, TOPICS.labels).records)
        return json.loads(receipts.get(b"recovered", b"{}")).get("positives", 0)

    times: dict[str, float] = {}

    def recovered() -> bool:
        count = positives()
        reached = {
            "first_tag": deployment.kafka.written(TOPICS.predictions) > tagged,
            "first_receipt": count > 0,
            "window_rebuilt": count == _OLD_ITEMS,
        }
        for name in filter(reached.get, reached):
            times.setdefault(name, round(time.monotonic() - start, 1))
        return all(reached.values())

    start = time.monotonic()
    worker.start()
    deployment.until("recovery", recovered)
    process = psutil.Process(worker.process.pid)
    cpu, peak = round(cpu_seconds(process), 1), round(peak_megabytes(process), 1)
    return Recovery(**times, cpu_seconds=cpu, peak_rss_mb=peak)


def _sample(worker: Worker, items: int, seconds: float) -> Sample:
    scratch = 0
    for descriptor in Path(f"/proc/{worker.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # closed since it was listed
            if descriptor.readlink().is_relative_to(worker.disk.resolve()):
                scratch += descriptor.stat().st_blocks * 512
    rss = psutil.Process(worker.process.pid).memory_info().rss
    return Sample(items, round(seconds, 1), _mb(rss), _mb(scratch))


def _arrays(numbers: range, contents: list[str]) -> Iterator[tuple[int, None, bytes]]:
    for start in range(0, len(numbers), _ARRAY):
        array = numbers[start : start + _ARRAY]
        items = (f'{{"id":"item-{n}","features":{contents[n % _CONTENTS]}}}' for n in array)
        yield array.start // _ARRAY % PARTITIONS, None, f"[{','.join(items)}]".encode()


def _annotation(number: int, label: str) -> tuple[int, None, bytes]:
    return 0, None, json.dumps({"item_id": f"item-{number}", "labels": [label]}).encode()


def _label(number: int) -> str:
    return f"label-{number % _LABELS}"


def _mb(size: int) -> float:
    return round(size / _MB, 1)


def main(
    sizes: Annotated[
        list[int] | None,
        typer.Option("--items", min=STEP, help="A run for each. Default: 100000 and 1000000."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the items and annotations.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each run.")] = False,
) -> None:
    """Stream items through one worker, sampling its memory and disk; then restart it empty."""
    home = load_settings().home
    setup = Setup(home, toy_model(home), patience=900)
    for items in sizes or [100_000, 1_000_000]:
        with tempfile.TemporaryDirectory(prefix="sin-soak-") as folder:
            result = soak(setup, items, seed, Path(folder))
        if as_json:
            print_json(asdict(result))
            continue
        shown = result.samples[:: max(len(result.samples) // 10, 1)]
        rows = [list(map(str, asdict(sample).values())) for sample in shown]
        print_rows(["items", "seconds", "RSS, MB", "scratch, MB"], rows, right=range(4))
        facts = {"predictions": result.predictions, "exits": result.exits} | asdict(result.recovery)
        print(", ".join(f"{name.replace('_', ' ')} {value}" for name, value in facts.items()))


if __name__ == "__main__":
    try:
        typer.run(main)
    except (SinError, TimeoutError) as error:
        raise SystemExit(str(error)) from None
