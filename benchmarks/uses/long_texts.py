"""A sentence alone, and placed in a long text that is about something else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from benchmarks.suite.sets import ITEMS, Draw
from benchmarks.tables import Row
from sin.data.dataset import Dataset
from sin.datasets.catalogue import load_benchmark, sample_of
from sin.evaluation.methods.models import ModelMethod
from sin.evaluation.protocols import Pool, Task
from sin.metrics import Counts
from sin.models.loading import load_model
from streamer.settings import load_settings

_LABELS = 15
_ITEMS = 150  # that have one of the labels, and as many that have another
_WORDS = 1150  # of the other text: about 1,500 tokens


def measure(source: str) -> Iterator[Row]:
    """Compare recall and false tags on sentences alone, and inside long texts."""
    settings, rng = load_settings(), np.random.default_rng(0)
    split = Pool.of("clinc150", load_benchmark("clinc150", settings.data_store))
    labels = rng.permutation(np.array(split.data.labels))[:_LABELS].tolist()
    draw = Draw.of_split(split, labels, 0)
    fits = draw.data.truth[draw.scored].any(1)
    rows = np.concatenate([rng.permutation(draw.scored[x])[:_ITEMS] for x in (fits, ~fits)])
    films = sample_of("films", settings.data_store, ITEMS)
    contents = [*draw.data.contents]
    placed = np.arange(len(rows)) + len(contents)
    contents += [_placed(str(contents[row]), films, rng) for row in rows]

    model = load_model(source, settings.device).with_encoding_cache(5 * ITEMS)
    fitted = draw.calibrated(model)
    grouped = [replace(lesson, group="intent") for lesson in draw.lessons]
    for name, each, lessons in (
        ("uncalibrated", model, draw.lessons),
        ("calibrated", fitted, draw.lessons),
        ("calibrated, a group", fitted, grouped),
    ):
        found = ModelMethod(each, contents)([Task(lessons, queries) for queries in (rows, placed)])
        alone, within = (_rates(draw.data.truth[rows], np.asarray(x.emitted)) for x in found)
        headings = "recall alone", "in the text", "false tags an item alone", "and in the text"
        yield name, dict(zip(headings, (alone[0], within[0], alone[1], within[1]), strict=True))


def _placed(sentence: str, others: Dataset, rng: np.random.Generator) -> str:
    """Put the sentence at a random place among enough of the other texts."""
    texts: list[str] = []
    while sum(len(text.split()) for text in texts) < _WORDS:
        texts.append(str(others.contents[int(rng.integers(len(others.contents)))]))
    texts.insert(int(rng.integers(len(texts) + 1)), f"{sentence}.")
    return " ".join(texts)


def _rates(truth: NDArray[np.bool_], tags: NDArray[np.bool_]) -> Sequence[float]:
    """Compute the recall, and the false tags an item."""
    counts = Counts.of(tags, truth)
    return counts.recall, (counts.tagged - counts.hits) / len(truth)
