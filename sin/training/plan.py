"""What `metatrain DATA` trains on."""

from sin.data.benchmarks import BENCHMARKS, load_benchmark, load_text_domains, read_users_file
from sin.data.dataset import Dataset
from sin.data.sources import DataStore
from sin.data.splits import LabelSplit, split_labels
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
    return [read_users_file(data)], None, Recipe()
