"""The records that every contender gets, and the labels that it is taught."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.speed.peers.job import Message
from sin.calibration import MOST_ITEMS, calibrate
from sin.content import Content, Sparse, is_blank
from sin.data.dataset import Dataset
from sin.datasets.catalogue import load_benchmark
from sin.datasets.downloads import DataStore
from sin.folder import read_folder
from sin.models.loading import load_model

SHOTS = 5
ByLabel = dict[str, list[Message]]

_QUESTIONS_A_LONG_TEXT = range(4, 20)  # about 45 to 256 tokens
_TEXTS_A_SUBJECT = 8


@dataclass(frozen=True)
class Workload:
    """A model, its labels' shots, and the items to tag.

    Feature `items` are sent over and over, with new ids. Texts are only the material from which
    `stream` makes new ones. `subjects` have examples for more labels.
    """

    model: str
    items: list[Message]
    shots: ByLabel
    subjects: ByLabel
    test: Dataset | None = None
    items_per_message: int = 1
    unlabelled: list[str] = field(default_factory=list)  # to calibrate on
    sentences: range = range(1, 2)  # in a text

    @property
    def kind(self) -> str:
        return "texts" if "text" in self.items[0] else "feature items"

    def stream(self) -> Iterator[Message]:
        """Yield items without end, the same for every caller, and no text twice."""
        return self._new_texts() if self.kind == "texts" else cycle(self.items)

    def _new_texts(self) -> Iterator[Message]:
        """Make each sentence from the first half of one item and the second half of another."""
        words = [item["text"].split() for item in self.items]
        starts = [" ".join(each[: len(each) // 2]) for each in words]
        ends = [" ".join(each[len(each) // 2 :]) for each in words]
        choose, sent = random.Random(0).choice, set()
        while True:
            length = choose(self.sentences)
            text = " ".join(f"{choose(starts)} {choose(ends)}" for _ in range(length))
            if hash(text) not in sent:
                sent.add(hash(text))
                yield {"text": text}

    def messages(self, first: int, items: Iterable[Message]) -> Iterator[tuple[str, bytes]]:
        """Yield keys and values for these items, whose ids count up from `first`."""
        numbered = enumerate(items, first)
        while batch := [
            {"id": str(n), **item} for n, item in islice(numbered, self.items_per_message)
        ]:
            yield (
                batch[0]["id"],
                json.dumps(batch if self.items_per_message > 1 else batch[0]).encode(),
            )

    def more_labels(self) -> Iterator[tuple[str, list[Message]]]:
        """Yield labels without end: each subject again, with a new name and new shots."""
        rng = random.Random(0)
        for number in count(1):
            for name, examples in self.subjects.items():
                yield f"{name} {number}", rng.sample(examples, SHOTS)

    def with_labels(self, labels: int) -> "Workload":
        return replace(self, shots=dict(islice(self.more_labels(), labels)))

    def with_long_texts(self) -> "Workload":
        return replace(self, sentences=_QUESTIONS_A_LONG_TEXT)

    def calibrated(self, model: str, folder: Path) -> "Workload":
        if not (folder / model).exists():
            calibrate(load_model(model, "cpu"), self.unlabelled).save(folder / model)
        return replace(self, model=str(folder / model))


def delicious(store: DataStore, model: Path) -> Workload:
    """Tag with the model's past labels, and five examples of each label that is new to it."""
    data, split = load_benchmark("delicious", store), read_folder(model)[0].split
    assert split, "the model must come from `metatrain delicious`"
    subjects = _examples(data.train.with_labels(split.new))
    items = list(map(_message, data.test.contents))
    return Workload(str(model), items, _first_shots(subjects, len(subjects)), subjects, data.test)


def cooking(store: DataStore, labels: int) -> Workload:
    """Tag with the built-in model, taught the most frequent tags."""
    data = load_benchmark("cooking", store)
    subjects = _examples(data.train)
    items = list(map(_message, data.test.contents))
    shots, others = _first_shots(subjects, labels), [*map(str, data.train.contents[-MOST_ITEMS:])]
    return Workload("builtin", items, shots, subjects, data.test, unlabelled=others)


def _examples(data: Dataset) -> ByLabel:
    """Collect examples of each label, the most frequent labels first."""
    found = {}
    for column in np.argsort(-data.truth.sum(0), kind="stable"):
        rows = np.flatnonzero(data.truth[:, column]).tolist()
        usable = (x for x in (data.contents[row] for row in rows) if not is_blank(x))
        if len(examples := list(islice(usable, _TEXTS_A_SUBJECT))) >= SHOTS:
            found[data.labels[column]] = list(map(_message, examples))
    return found


def _first_shots(subjects: ByLabel, labels: int) -> ByLabel:
    return {name: examples[:SHOTS] for name, examples in islice(subjects.items(), labels)}


def _message(content: Content) -> Message:
    if isinstance(content, str):
        return {"text": content}
    assert isinstance(content, Sparse)
    indices, values = list(map(int, content.indices)), list(map(float, content.values))
    return {"features": {"indices": indices, "values": values}}
