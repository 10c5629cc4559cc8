"""What `metatrain DATA` trains on."""

from pathlib import Path

from sin.data.benchmarks import BENCHMARKS, load_benchmark, load_text_domains
from sin.data.dataset import Dataset
from sin.data.jsonl import read_dataset
from sin.data.sources import DataStore
from sin.data.splits import LabelSplit, split_labels
from sin.errors import SinError
from sin.training.recipe import BUILTIN, Recipe


def plan_training(
    data: str, store: DataStore, seed: int
) -> tuple[list[Dataset], LabelSplit | None, Recipe]:
    """A benchmark gives its training items and past labels only; a file gives all that it has."""
    if data == "builtin":
        return load_text_domains(store), None, BUILTIN
    if data in BENCHMARKS:
        train = load_benchmark(data, store).train
        split = split_labels(data, train.labels, seed)
        return [train.with_labels(split.past)], split, Recipe()
    if data != "-" and not Path(data).exists():
        raise SinError(f"{data!r} is neither a file nor a benchmark ({', '.join(BENCHMARKS)})")
    return [read_dataset(data)], None, Recipe()
