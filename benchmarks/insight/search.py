"""`python -m benchmarks.insight.search`: a search through the API, among many items in Kafka."""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import psutil
import typer

from benchmarks.rig.deployment import PARTITIONS, TOPICS, Deployment, Setup, deploy
from benchmarks.rig.usage import cpu_seconds
from benchmarks.tables import Row, print_means
from sin.datasets.catalogue import sample_of
from sin.models.loading import load_model
from streamer.clock import now_ms
from streamer.settings import load_settings
from topics.records import JoinBatch, join_partition_of

_SETS = ("huffpost", "clinc150", "cooking", "emotions", "liu54", "disasters", "travel")
_A_SET, _A_RECORD, _QUERIES, _BEST = 27_500, 100, 20, 10


def measure(deployment: Deployment, texts: Sequence[str], queries: Sequence[str]) -> Iterator[Row]:
    """Time searches, and compare their results with the model's nearest of all items."""
    deployment.kafka.send(TOPICS.join, _records(texts))
    worker = deployment.add("worker", "tagger")
    deployment.until("the start", worker.ready)
    process, found, seconds = psutil.Process(worker.process.pid), [], []
    before = process.memory_info().rss
    for query in queries:
        began = time.monotonic(), cpu_seconds(process)
        found.append(worker.ask(f"search?{urlencode({'text': query})}"))
        seconds.append((time.monotonic() - began[0], cpu_seconds(process) - began[1]))
    grown = (process.memory_info().rss - before) / 2**20
    worker.kill()
    best = (set(map(str, rows)) for rows in _best_rows(texts, queries))
    kept = [len(x & {item["id"] for item in y["items"]}) for x, y in zip(best, found, strict=True)]
    facts = {"MB more": grown, f"found of the nearest {_BEST}": sum(kept) / len(kept)}
    for name, some in (("the first search", seconds[:1]), ("later ones", seconds[1:])):
        wall, cpu = map(median, zip(*some, strict=True))
        yield f"{name}, of {found[0]['searched']:,}", {"seconds": wall, "CPU-seconds": cpu} | facts


def _best_rows(texts: Sequence[str], queries: Sequence[str]) -> Iterator[Sequence[int]]:
    """Yield the texts that are nearest to each query, by the model's own vectors."""
    model = load_model("builtin", load_settings().device)
    for cosines in model.embed(queries) @ model.embed(texts).T:
        yield cosines.topk(_BEST).indices.tolist()


def _records(texts: Sequence[str]) -> Iterator[tuple[int, None, bytes]]:
    """Make the records that a tagger writes to the join window."""
    at, entries = now_ms(), [list[bytes]() for _ in range(PARTITIONS)]
    for row, text in enumerate(texts):
        entry = {"content": {"text": text}, "ts": at, "offset": row, "id": str(row)}
        entries[join_partition_of(str(row), PARTITIONS)].append(json.dumps(entry).encode())
    for partition, own in enumerate(entries):
        for start in range(0, len(own), _A_RECORD):
            yield partition, None, JoinBatch.around("items", own[start : start + _A_RECORD], at)


def main(items: int = 100_000) -> None:
    """Search the texts of several sets, for twenty results. The queries are further texts."""
    settings = load_settings()
    sets = [sample_of(name, settings.data_store, _A_SET).contents for name in _SETS]
    queries = [str(sets[number % len(sets)][number]) for number in range(_QUERIES)]
    texts = [*dict.fromkeys(str(x) for each in sets for x in each if x not in queries)][:items]
    setup = Setup(settings.home, Path("builtin"))
    with (
        tempfile.TemporaryDirectory() as folder,
        deploy(setup, Path(folder), SIN_MODEL="builtin") as deployment,
    ):
        print_means(measure(deployment, texts, queries))


if __name__ == "__main__":
    typer.run(main)
