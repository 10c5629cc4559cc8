"""The public data sets, by name."""

import json
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sin.data.arff import read_mulan
from sin.data.dataset import Dataset
from sin.data.jsonl import read_dataset, read_rows
from sin.data.sources import DataStore
from sin.errors import SinError

BUILTIN_BENCHMARKS = ("cooking",)  # those among the built-in model's training texts
_COOKING_TRAINING_ITEMS = 12_404
# The data file numbers its categories in this order.
_HUFFPOST_CATEGORIES = (
    "politics", "wellness", "entertainment", "travel", "style & beauty", "parenting",
    "healthy living", "queer voices", "food & drink", "business", "comedy", "sports",
    "black voices", "home & living", "parents", "the worldpost", "weddings", "women", "impact",
    "divorce", "crime", "media", "weird news", "green", "worldpost", "religion", "style",
    "science", "world news", "taste", "tech", "money", "arts", "fifty", "good news",
    "arts & culture", "environment", "college", "latino voices", "culture & arts", "education",
)  # fmt: skip


@dataclass(frozen=True)
class Benchmark:
    """Training and test items over the same labels."""

    train: Dataset
    test: Dataset

    @classmethod
    def of(cls, whole: Dataset) -> "Benchmark":
        """Always the same fifth of the items is kept for testing."""
        order = np.random.default_rng(0).permutation(len(whole.contents))
        test, train = (whole.with_items(np.sort(x)) for x in np.split(order, [len(order) // 5]))
        return cls(train, test)


def _delicious(store: DataStore) -> Benchmark:
    xml = store.find("delicious/delicious.xml")
    train, test = (
        read_mulan(store.find(f"delicious/delicious-{part}.arff"), xml, prefix="TAG_")
        for part in ("train", "test")
    )
    return Benchmark(train, test)


def _mirflickr(store: DataStore) -> Benchmark:
    """A photo is the text of its users' tags."""
    tags, concepts = (
        [
            line.split(",")
            for line in store.find(f"mirflickr/{name}.txt").read_text("utf-8").splitlines()
        ]
        for name in ("all_tags", "labels_annotation")
    )
    return Benchmark.of(Dataset.from_rows(zip(map(", ".join, tags), concepts, strict=True)))


def _cooking(store: DataStore) -> Benchmark:
    with tarfile.open(store.find("cooking/cooking.stackexchange.tar.gz")) as archive:
        member = archive.extractfile("cooking.stackexchange.txt")
        assert member is not None  # the checksum vouches for it
        lines = member.read().decode().strip().split("\n")
    rows = []
    for words in map(str.split, lines):
        labels = [word.removeprefix("__label__") for word in words if word.startswith("__label__")]
        rows.append((" ".join(words[len(labels) :]), labels))
    whole = Dataset.from_rows(rows)
    return Benchmark(
        whole.with_items(range(_COOKING_TRAINING_ITEMS)),
        whole.with_items(range(_COOKING_TRAINING_ITEMS, len(rows))),
    )


BENCHMARKS: dict[str, Callable[[DataStore], Benchmark]] = {
    "delicious": _delicious,
    "mirflickr": _mirflickr,
    "cooking": _cooking,
}


def load_benchmark(name: str, store: DataStore) -> Benchmark:
    if name not in BENCHMARKS:
        raise SinError(f"{name!r} is not a benchmark: use {', '.join(BENCHMARKS)}")
    return BENCHMARKS[name](store)


def read_users_file(name: str) -> Dataset:
    """For a name that is not a benchmark's."""
    if name != "-" and not Path(name).exists():
        raise SinError(f"{name!r} is neither a file nor a benchmark ({', '.join(BENCHMARKS)})")
    return read_dataset(name)


def load_text_domains(store: DataStore) -> list[Dataset]:
    """The training texts of the built-in model, one data set a domain."""
    clinc = json.loads(store.find("clinc150/data_full.json").read_bytes())["train"]
    liu = [row for _, row in read_rows(store.find("liu54/full.jsonl"))]
    news = [row for _, row in read_rows(store.find("huffpost/huffpost.json"))]
    return [
        _cooking(store).train,
        Dataset.from_rows((text, [intent]) for text, intent in clinc),
        Dataset.from_rows((row["sentence"], [row["label"]]) for row in liu[::2]),
        Dataset.from_rows((row["raw"], [_HUFFPOST_CATEGORIES[row["label"]]]) for row in news[::3]),
    ]
