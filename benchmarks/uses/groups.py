"""Intents of CLINC150 that compete: a tenth of them within the whole stream, and all."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from benchmarks.suite.measure import Figures
from benchmarks.suite.sets import SEEDS, Draw
from benchmarks.suite.tuning import tuned_on
from benchmarks.tables import Row
from sin.datasets.catalogue import load_benchmark
from sin.evaluation.methods.baselines import Script
from sin.evaluation.methods.models import ModelMethod
from sin.evaluation.protocols import Pool, Scores, Task
from sin.models.loading import load_model
from streamer.settings import load_settings

_GROUP = 15
_GROUPS_A_SEED = 4


def measure(source: str) -> tuple[list[Row], list[Row]]:
    """Score groups of 15 intents, and then all intents, with and without competition."""
    settings = load_settings()
    split = Pool.of("clinc150", load_benchmark("clinc150", settings.data_store))
    model = load_model(source, settings.device).with_encoding_cache(len(split.data.contents))
    some: list[Row] = []
    every: list[Row] = []
    for seed in SEEDS:
        labels = np.random.default_rng(seed).permutation(np.array(split.data.labels)).tolist()
        draw = Draw.of_split(split, labels, seed)
        contents, truth = draw.data.contents, draw.data.truth[draw.scored]
        known = truth.any(1)
        fitted = draw.calibrated(model)
        used = [*draw.pool, *draw.scored, *(row for x in draw.lessons for row in x.positives)]
        vectors = np.zeros((len(contents), model.encoder.width), np.float32)
        vectors[used] = (
            model.encoder.encode_parts([contents[row] for row in used]).vectors.cpu().numpy()
        )
        script = Script(vectors, draw.pool)
        calibrated, plain = ModelMethod(fitted, contents), ModelMethod(model, contents)
        grouped = [replace(lesson, group="intent") for lesson in draw.lessons]
        for name, method, lessons in (
            ("script", script, draw.lessons),
            ("ungrouped", calibrated, draw.lessons),
            ("a group", calibrated, grouped),
            ("a group, uncalibrated", plain, grouped),
        ):
            parts = [slice(x * _GROUP, (x + 1) * _GROUP) for x in range(_GROUPS_A_SEED)]
            tasks = [Task(lessons[part], draw.scored[known]) for part in parts]
            *found, whole = method([*tasks, Task(lessons, draw.scored)])
            some += [
                (name, _of_some(truth[known, x], y)) for x, y in zip(parts, found, strict=True)
            ]
            every.append((name, _of_all(truth, whole)))
    return some, every


def with_tuning(source: str, seeds: int) -> list[Row]:
    """Score all intents as a group, before and after tuning on their five shots."""
    settings, rows = load_settings(), list[Row]()
    split = Pool.of("clinc150", load_benchmark("clinc150", settings.data_store))
    model = load_model(source, settings.device)
    for seed in SEEDS[:seeds]:
        draw = Draw.of_split(split, split.data.labels, seed)
        lessons = [replace(lesson, group="intent") for lesson in draw.lessons]
        tuned, _ = tuned_on(model, draw, lessons)
        for name, each in ("untuned", draw.calibrated(model)), ("tuned", tuned):
            (scores,) = ModelMethod(each, draw.data.contents)([Task(lessons, draw.scored)])
            rows.append((name, _of_all(draw.data.truth[draw.scored], scores)))
    return rows


def _of_some(truth: NDArray[np.bool_], scores: Scores) -> dict[str, float]:
    assert scores.emitted is not None
    others = scores.emitted[~truth.any(1)].any(1).mean()
    return Figures.of(truth, scores)._asdict() | {"others tagged": others}


def _of_all(truth: NDArray[np.bool_], scores: Scores) -> dict[str, float]:
    values, tags = scores
    assert tags is not None
    known = truth.any(1)
    return {
        "highest score right": (values.argmax(1) == truth.argmax(1))[known].mean(),
        "exactly the right tag": (tags == truth).all(1)[known].mean(),
        "out of scope and untagged": 1 - tags[~known].any(1).mean(),
    }
