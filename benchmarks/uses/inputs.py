"""Five shots a label on other inputs: own vectors, other encoders and other languages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from benchmarks.suite.measure import figures_of
from benchmarks.suite.sets import ITEMS, SEEDS, SETS, Draw
from benchmarks.tables import Row
from sin.calibration import calibrate_encoder, calibrate_vectors
from sin.content import Content, Sparse
from sin.data.dataset import Dataset, split_labels
from sin.data.labelled import VectorWidth, read_dataset
from sin.datasets.catalogue import Benchmark, load_benchmark, sample_of
from sin.device import pick_device
from sin.encoders import load_encoder
from sin.encoders.cache import EncodingCache
from sin.evaluation.methods.baselines import Centroid, Script
from sin.evaluation.methods.models import ModelMethod
from sin.evaluation.protocols import Method, Pool, Setting, scored_labels
from sin.model import Model
from sin.models.loading import load_model
from streamer.settings import load_settings

_FIVE_SHOTS = Setting("taught", 5)
_LANGUAGES = {"English": "tweets", "Spanish": "tweets-es", "Greek": "tweets-gr"}
_LANGUAGES |= {"Japanese": "tweets-ja"}


def of_files(train: Path, test: Path) -> Iterator[Row]:
    """Score a user's own vectors, on the labels that both files have."""
    parts = read_dataset(train), read_dataset(test)
    shared = [label for label in parts[0].labels if label in parts[1].labels]
    split = Pool.of(train.name, Benchmark(*(part.with_labels(shared) for part in parts)))
    for seed in SEEDS:
        yield from _of_vectors(split, shared, seed)


def of_delicious() -> Iterator[Row]:
    """Score Delicious as a user's own vectors, on the labels of `evaluate delicious`."""
    benchmark = load_benchmark("delicious", load_settings().data_store)
    split = Pool.of("delicious", benchmark)
    for seed in SEEDS:
        yield from _of_vectors(split, split_labels("delicious", benchmark.train, seed).new, seed)


def _of_vectors(split: Pool, labels: Sequence[str], seed: int) -> Iterator[Row]:
    draw = Draw.of_split(split, scored_labels(split, labels, _FIVE_SHOTS), seed)
    vectors = normalize(_matrix(draw.data))
    forms = vectors, normalize(vectors - vectors[draw.pool].mean(0))
    best = max(figures_of(Centroid(form), draw.lessons, draw) for form in forms)
    yield "centroid", best._asdict()
    yield _row("script", Script(vectors, draw.pool), draw)
    model = calibrate_vectors(_pool(draw), width=VectorWidth(stated=vectors.shape[1]))
    yield _row("calibrated", ModelMethod(model, draw.data.contents), draw)


def of_encoder(name: str, bases: Mapping[str, str]) -> Iterator[Row]:
    """Score another text encoder. `bases` has, for each set, a model not trained on it."""
    settings = load_settings()
    encoder = load_encoder(name, pick_device(settings.device))
    for set_name, base in bases.items():
        data = sample_of(set_name, settings.data_store, ITEMS // 2)
        remembered = EncodingCache(encoder, 4 * ITEMS)
        vectors = remembered.encode_parts(data.contents).vectors.cpu().numpy()
        # `calibrate` then gives the same model as `calibrate_encoder` would, and encodes nothing.
        moved = calibrate_encoder(encoder, data.contents[:100], base=base)
        moved.encoder = remembered
        for draw in (Draw.of(data, seed) for seed in SEEDS[:2]):
            yield _row(f"{set_name}, script", Script(vectors, draw.pool), draw)
            yield _row(f"{set_name}, calibrated", _calibrated(moved, draw), draw)


def of_built_in(names: Sequence[str]) -> list[Row]:
    """Score each model as it is in the package, on the suite's own draws."""
    settings, every = load_settings(), []
    for name in names:
        for set_name in SETS:
            model = load_model(name, settings.device).with_encoding_cache(4 * ITEMS)
            data = sample_of(set_name, settings.data_store, ITEMS)
            for draw in (Draw.of(data, seed) for seed in SEEDS[:2]):
                _, figures = row = _row(f"{name}, {set_name}", _calibrated(model, draw), draw)
                every += [row, (f"{name}, mean", figures)]
    return every


def of_languages() -> Iterator[Row]:
    """Score tweets in each language, taught in that language and in English."""
    settings = load_settings()
    model = load_model("builtin-multilingual", settings.device).with_encoding_cache(4 * ITEMS)
    sets = {x: sample_of(name, settings.data_store, ITEMS) for x, name in _LANGUAGES.items()}
    for language, data in sets.items():
        vectors = model.encoder.encode_parts(data.contents).vectors.cpu().numpy()
        for seed in SEEDS:
            draw = Draw.of(data, seed)
            yield _row(f"{language}, script", Script(vectors, draw.pool), draw)
            yield _row(f"{language}, calibrated", _calibrated(model, draw), draw)
            if data is not sets["English"]:
                draw = _taught_from(sets["English"], draw, seed)
                yield _row(f"{language}, taught in English", _calibrated(model, draw), draw)


def _taught_from(other: Dataset, draw: Draw, seed: int) -> Draw:
    """Take the shots from other data, and keep the labels, the pool and the scored items."""
    data, rng = draw.data, np.random.default_rng(seed)
    truth = other.with_labels(data.labels).truth
    both = Dataset([*data.contents, *other.contents], data.labels, np.vstack([data.truth, truth]))
    shots = (rng.permutation(np.flatnonzero(uses))[:5] + len(data.contents) for uses in truth.T)
    lessons = [replace(x, positives=[*own]) for x, own in zip(draw.lessons, shots, strict=True)]
    return replace(draw, data=both, lessons=lessons)


def _calibrated(model: Model, draw: Draw) -> Method:
    return ModelMethod(draw.calibrated(model), draw.data.contents)


def _pool(draw: Draw) -> list[Content]:
    return [draw.data.contents[row] for row in draw.pool]


def _row(name: str, method: Method, draw: Draw) -> Row:
    return name, figures_of(method, draw.lessons, draw)._asdict()


def _matrix(data: Dataset) -> NDArray[np.float32]:
    rows = np.zeros((len(data.contents), data.width or 0), np.float32)
    for row, content in zip(rows, data.contents, strict=True):
        indices, values = content if isinstance(content, Sparse) else (slice(None), content)
        row[indices] = values
    return rows
