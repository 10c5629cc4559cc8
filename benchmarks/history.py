"""A long history: what starting, asking and teaching cost once every ticket has been annotated."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.checker.reading import latest, read_topic
from benchmarks.rig.deployment import TOPICS, Deployment, Setup, deploy
from benchmarks.rig.toy import features, toy_model
from benchmarks.rig.usage import cpu_seconds
from benchmarks.rig.worker import ROOT, Worker
from streamer.clock import now_ms
from streamer.settings import load_settings
from topics.records import Statement

_ROLES = "tagger,joiner,collector,adapter"
_LABELS = 50
_FURTHER = 200  # annotations, sent in a row


def measure(deployment: Deployment, statements: int) -> Iterator[tuple[str, float]]:
    """Load a history of this many statements, and yield each step's name and seconds."""
    rng = random.Random(0)
    deployment.kafka.send(TOPICS.evidence, _history(statements, rng))
    worker = deployment.add("worker", _ROLES)
    yield (
        "until ready, on an empty disk",
        _timed(lambda: deployment.until("the start", worker.ready)),
    )
    adapters = TOPICS.group(f"adapter.{deployment.fingerprint(worker)}")
    deployment.until(
        "the labels", lambda: _is_live(deployment, "label-0") and deployment.finished(adapters)
    )
    deployment.until("a checkpoint", lambda: any(worker.disk.glob("checkpoints/*/*-*")))
    worker.stop()
    worker.start()
    yield (
        "until ready, on a kept disk",
        _timed(lambda: deployment.until("the start", worker.ready, 0.05)),
    )
    deployment.until("the worker to rest", lambda: deployment.finished(adapters) and _rests(worker))
    environment = os.environ | deployment.environment | {"SIN_HOME": str(worker.disk)}
    for words in ("show label-0", "history", "history label-0 --source nobody"):
        command, before = [sys.executable, ROOT / "cli.py", "labels", *words.split()], os.times()
        yield f"labels {words}", _timed(partial(subprocess.check_output, command, env=environment))
        yield f"CPU for labels {words}", sum(os.times()[2:4]) - sum(before[2:4])
    yield "the console's first answer", _timed(lambda: worker.ask("label?label=label-0")["receipt"])

    began = cpu_seconds(process := psutil.Process(worker.process.pid))
    for number in range(_FURTHER):
        deployment.kafka.send(
            TOPICS.annotations, [_annotation(f"more-{number}", _label(number), rng)]
        )
    deployment.until("the annotations", lambda: deployment.finished(adapters))
    yield "CPU for one more annotation, in a burst", (cpu_seconds(process) - began) / _FURTHER
    began = cpu_seconds(process)
    for number in range(_LABELS):
        deployment.kafka.send(
            TOPICS.annotations, [_annotation(f"alone-{number}", _label(number), rng)]
        )
        deployment.until("the annotation", lambda: deployment.finished(adapters), 0.1)
    yield "CPU for one more annotation, sent alone", (cpu_seconds(process) - began) / _LABELS

    deployment.fingerprint(deployment.add("newcomer", _ROLES))
    time.sleep(2)  # by now it would have joined its groups, if it did so before folding
    shots = [_annotation(f"new-{number}", "new", rng) for number in range(5)]
    deployment.kafka.send(TOPICS.annotations, shots)
    waited = _timed(
        lambda: deployment.until("the new label", lambda: _is_live(deployment, "new"), 0.05)
    )
    yield "a new label, while an empty worker joins", waited


def _history(count: int, rng: random.Random) -> Iterator[tuple[int, str, bytes]]:
    """Make the records that the joiner writes for complete annotations."""
    for number, ts in enumerate(range(now := now_ms() - count, now + count)):
        label, when = _label(number), {"ts": ts, "offset": number}
        snapshot = {"content": {"features": features(label, rng)}, **when}
        said = {"item_id": f"t{number}", "labels": [label], "complete": True, "snapshot": snapshot}
        statement = Statement.model_validate(said | when)
        yield 0, statement.key, statement.encode()


def _annotation(item_id: str, label: str, rng: random.Random) -> tuple[int, None, bytes]:
    said = {"item_id": item_id, "labels": [label], "complete": label != "new"}
    return 0, None, json.dumps(said | {"item": {"features": features(label, rng)}}).encode()


def _label(number: int) -> str:
    return f"label-{number % _LABELS}"


def _is_live(deployment: Deployment, label: str) -> bool:
    receipts = latest(read_topic(deployment.address, TOPICS.labels).records)
    return json.loads(receipts.get(label.encode(), b"{}")).get("state") == "live"


def _rests(worker: Worker) -> bool:
    return psutil.Process(worker.process.pid).cpu_percent(1) < 15


def _timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def main(
    sizes: Annotated[
        list[int] | None,
        typer.Option("--statements", min=1000, help="A run for each. Default: 5000 and 500000."),
    ] = None,
) -> None:
    """Print what each step costs after a long history, in seconds."""
    home = load_settings().home
    setup = Setup(home, toy_model(home), patience=1200)
    for statements in sizes or [5000, 500_000]:
        with tempfile.TemporaryDirectory() as folder, deploy(setup, Path(folder)) as deployment:
            for name, seconds in measure(deployment, statements):
                print(f"{statements:>9,} statements  {seconds:8.3f} s  {name}", flush=True)


if __name__ == "__main__":
    typer.run(main)
