"""The public data sets, by name."""

import json
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sin.content import is_blank
from sin.data.arff import read_mulan
from sin.data.dataset import Dataset
from sin.data.files import read_json_lines
from sin.data.labelled import read_dataset
from sin.data.layout import Layout
from sin.datasets.domains import DOMAINS
from sin.datasets.downloads import DataStore
from sin.errors import SinError

_SHOTS = 5
_LONGEST_NAME = 128  # that a message can carry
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
        """Split off a fixed fifth of the items for testing, class by class if single-label."""
        order = np.random.default_rng(0).permutation(len(whole.contents))
        tested = order[: len(order) // 5]
        if whole.single_label:
            classes = np.c_[whole.truth, ~whole.truth.any(1)][order]
            groups = [order[members] for members in classes.T]
            tested = np.concatenate([rows[: _test_count(len(rows))] for rows in groups])
        return cls(whole.with_items(np.setdiff1d(order, tested)), whole.with_items(np.sort(tested)))


def _test_count(items: int) -> int:
    """Choose how many of a class to test on: a fifth, but five if five remain to teach with."""
    return max(min(max(items // 5, _SHOTS), items - _SHOTS), 0) or items // 5


def _delicious(store: DataStore) -> Benchmark:
    xml = store.find("delicious/delicious.xml")
    train, test = (
        read_mulan(store.find(f"delicious/delicious-{part}.arff"), xml, prefix="TAG_")
        for part in ("train", "test")
    )
    return Benchmark(train, test)


def _mirflickr(store: DataStore) -> Benchmark:
    """Load MIR-Flickr, in which a photo's text is its users' tags."""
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


def _clinc150(store: DataStore) -> Benchmark:
    """Load CLINC150, whose out-of-scope utterances get no label."""
    parts = json.loads(store.find("clinc150/data_full.json").read_bytes())
    train = [row for part in ("train", "val", "oos_train", "oos_val") for row in parts[part]]
    rows = [*train, *parts["test"], *parts["oos_test"]]
    whole = Dataset.from_rows((text, [] if label == "oos" else [label]) for text, label in rows)
    return Benchmark(
        whole.with_items(range(len(train))), whole.with_items(range(len(train), len(rows)))
    )


def _liu54(store: DataStore) -> Benchmark:
    rows = read_json_lines(store.find("liu54/full.jsonl"))
    return Benchmark.of(Dataset.from_rows((row["sentence"], [row["label"]]) for _, row in rows))


def _huffpost(store: DataStore) -> Benchmark:
    rows = read_json_lines(store.find("huffpost/huffpost.json"))
    headlines = ((row["raw"], [_HUFFPOST_CATEGORIES[row["label"]]]) for _, row in rows)
    return Benchmark.of(Dataset.from_rows(headlines))


def _stackfaq(store: DataStore) -> Benchmark:
    """Load StackFAQ, where a question labels its rephrasings. A star marks an empty slot."""
    rows = [
        (text, [" ".join(pair.findtext("question", "").split())[:_LONGEST_NAME]])
        for pair in ElementTree.parse(store.find("stackfaq/stackExchange-FAQ.xml")).iter("qapair")
        for rephrasing in pair.iter("rephr")
        if (text := " ".join((rephrasing.text or "").split())) not in ("", "*")
    ]
    return Benchmark.of(Dataset.from_rows(rows))


def _domain(name: str, store: DataStore) -> Benchmark:
    return Benchmark.of(Dataset.from_rows(DOMAINS[name](store)))


BENCHMARKS: dict[str, Callable[[DataStore], Benchmark]] = {
    "delicious": _delicious,
    "mirflickr": _mirflickr,
    "cooking": _cooking,
    "clinc150": _clinc150,
    "liu54": _liu54,
    "huffpost": _huffpost,
    "stackfaq": _stackfaq,
    **{name: partial(_domain, name) for name in DOMAINS},
}


def load_benchmark(name: str, store: DataStore) -> Benchmark:
    """Load a public data set by name, and download it if need be."""
    if name not in BENCHMARKS:
        raise SinError(f"{name!r} is not a benchmark: use {', '.join(BENCHMARKS)}")
    return BENCHMARKS[name](store)


def sample_of(name: str, store: DataStore, most: int, *, test_items: bool = True) -> Dataset:
    """Return a fixed, shuffled sample of at most `most` items of a benchmark, none blank."""
    data = load_benchmark(name, store)
    contents = [*data.train.contents, *data.test.contents]
    whole = Dataset(contents, data.train.labels, np.vstack([data.train.truth, data.test.truth]))
    order = np.random.default_rng(0).permutation(len(contents))
    rows = [row for row in order if not is_blank(contents[row])][:most]
    return whole.with_items(row for row in rows if test_items or row < len(data.train.contents))


def read_users_file(name: str, layout: Layout = Layout()) -> Dataset:
    """Read a data set from a name that is not a benchmark's, and so must be a file's."""
    if name != "-" and not Path(name).exists():
        raise SinError(f"{name!r} is neither a file nor a benchmark ({', '.join(BENCHMARKS)})")
    return read_dataset(name, layout)


def load_data(name: str, store: DataStore, layout: Layout = Layout()) -> Benchmark:
    """Load a benchmark, or a user's file with a fifth kept for testing."""
    if name in BENCHMARKS:
        return load_benchmark(name, store)
    return Benchmark.of(read_users_file(name, layout))
