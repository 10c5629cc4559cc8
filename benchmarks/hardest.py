"""The hardest single messages within the limits: what each costs a worker with a built-in model."""

import json
import random
import string
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer

import sin
from benchmarks.rig.deployment import TOPICS, Deployment, Setup, deploy
from benchmarks.rig.usage import cpu_seconds
from benchmarks.rig.worker import Worker
from benchmarks.tables import number, print_table
from streamer.settings import load_settings
from topics import limits

_ROLES = "tagger,joiner,collector,adapter"
_CAP = 2**30  # bytes, that the worker may take beyond what it has at rest
_LABELS, _SHOTS = 20, 5


def messages() -> Iterator[tuple[str, str, bytes]]:
    """Yield each hard message's description, topic and bytes."""
    rng, most = random.Random(0), limits.MAX_TEXT_CHARS

    def words(count: int) -> str:
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(count))

    texts = {
        "made-up words": words(most // 6),
        "short sentences": ". ".join(words(3) for _ in range(most // 19)),
        "punctuation": "".join(rng.choices(string.punctuation + " \n", k=most)),
        "Chinese characters": "".join(map(chr, rng.choices(range(0x4E00, 0x4F00), k=most))),
        "combining marks": "a" + "\u0316\u0301" * (most // 2 - 1),
        "nested HTML": "<div>" * (most // 5 - 3) + "x</div>",
    }
    for name, text in texts.items():
        yield f"the longest text, of {name}", TOPICS.items, _json({"id": name, "text": text})
    names = [f"label {n}" for n in range(limits.MAX_LABELS_IN_ANNOTATION)]
    said = {"item_id": "a", "labels": names, "item": {"text": texts["made-up words"]}}
    yield "an annotation with the most labels and that text", TOPICS.annotations, _json(said)
    yield "the longest array, nested", TOPICS.items, b"[" * limits.MAX_MESSAGE_BYTES
    for name, element in {
        "numbers": b"0",
        "empty objects": b"{}",
        "empty texts": b'{"id":1,"text":""}',
    }.items():
        count = (limits.MAX_MESSAGE_BYTES - 1) // (len(element) + 1)
        array = b"[%b]" % b",".join([element] * count)
        yield f"the longest array, of {count:,} {name}", TOPICS.items, array


def cost(deployment: Deployment, worker: Worker, topic: str, message: bytes) -> list[float]:
    """Send one message, and measure CPU seconds, megabytes gained and the slowest `/live`."""
    process, adapters = psutil.Process(worker.process.pid), _adapters(deployment, worker)
    began, memory, waits = cpu_seconds(process), [process.memory_info().rss], [0.0]

    def finished() -> bool:
        asked = time.monotonic()
        if not worker.is_alive():
            raise RuntimeError("/live did not answer with 200")
        waits.append(time.monotonic() - asked)
        memory.append(process.memory_info().rss)
        return deployment.finished(adapters)

    deployment.kafka.send(topic, [(0, None, message)])
    deployment.until("the message", finished, 0.05)
    return [cpu_seconds(process) - began, (max(memory) - memory[0]) / 1e6, max(waits)]


def _adapters(deployment: Deployment, worker: Worker) -> str:
    return TOPICS.group(f"adapter.{deployment.fingerprint(worker)}")


def _json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def _warm_up(deployment: Deployment, worker: Worker) -> None:
    for row in range(_LABELS * _SHOTS):
        item, label = {"text": f"Question {row} on topic {row % _LABELS}"}, f"t{row % _LABELS}"
        said = {"item_id": row, "labels": [label], "item": item}
        deployment.kafka.send(TOPICS.annotations, [(0, None, _json(said))])
        deployment.kafka.send(TOPICS.items, [(0, None, _json({"id": f"i{row}", **item}))])
    adapters = _adapters(deployment, worker)
    deployment.until("the labels", lambda: worker.ready() and deployment.finished(adapters))


def main(model: Annotated[str, typer.Argument(help="One in the package.")] = "builtin") -> None:
    """Send a worker the hardest messages. Exits with 1 if it does not survive."""
    setup, rows = Setup(load_settings().home, Path(sin.__file__).with_name(model), patience=900), []
    with tempfile.TemporaryDirectory() as folder, deploy(setup, Path(folder)) as deployment:
        _warm_up(deployment, worker := deployment.add("worker", _ROLES))
        deployment.kafka.compress()
        process = psutil.Process(worker.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + _CAP,) * 2)
        for name, topic, message in messages():
            rows.append([name, *map(number, cost(deployment, worker, topic, message))])
        print_table("One message", ["CPU seconds", "MB gained", "slowest /live, seconds"], rows)
        raise typer.Exit(bool(deployment.exits))


if __name__ == "__main__":
    typer.run(main)
