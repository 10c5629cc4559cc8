"""Scoring one set, in a process of its own."""

import logging
from collections import defaultdict
from enum import StrEnum, auto
from functools import cache
from statistics import mean
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from threadpoolctl import threadpool_limits

from benchmarks.suite.measure import Measured, of_calibration, of_shots, of_wrong_answers
from benchmarks.suite.rivals import of_baselines, of_best_script
from benchmarks.suite.sets import ITEMS, Draw
from benchmarks.suite.sheets import jobs_of, tagged_by_command
from benchmarks.suite.tuning import beside_setfit, of_classifier, of_tuning
from sin.datasets.catalogue import sample_of
from sin.encoders import SentenceEncoder, load_encoder
from sin.encoders.base import TokenEncoder
from sin.encoders.cache import EncodingCache
from sin.models.loading import load_model
from streamer.settings import load_settings

_SHEET_LABELS = 60  # the most, but for CLINC150


class Part(StrEnum):
    SHEETS = auto()
    SHOTS = auto()
    ANSWERS = auto()
    CALIBRATION = auto()
    TUNING = auto()
    CLASSIFIER = auto()
    SETFIT = auto()


QUICK_PARTS = Part.SHEETS, Part.SHOTS, Part.ANSWERS, Part.CALIBRATION


def score(parts: list[Part], seeds: int, name: str, source: str) -> Measured:
    """Measure the model and its rivals on one set, as means over the seeds."""
    data, found = sample_of(name, load_settings().data_store, ITEMS), defaultdict(list)
    most_labels = len(data.labels) if name == "clinc150" else _SHEET_LABELS
    uncached = load_model(source, load_settings().device)  # so that a tuning's time is true
    # Every model that is loaded meanwhile, also by the command, gets the same cached encoder.
    with patch("sin.models.loading.load_encoder", cache(_load_cached_encoder)):
        for seed in range(seeds):
            draw = Draw.of(data, seed)
            measured = _measure(parts, source, draw, seed, most_labels)
            measured |= of_tuning(uncached, draw) if Part.TUNING in parts else {}
            measured |= of_classifier(draw) if Part.CLASSIFIER in parts else {}
            measured |= beside_setfit(uncached, draw) if Part.SETFIT in parts else {}
            for figure, value in measured.items():
                found[figure].append(value)
    return {figure: mean(map(float, values)) for figure, values in found.items()}


def _measure(parts: list[Part], source: str, draw: Draw, seed: int, most_labels: int) -> Measured:
    device, measured = load_settings().device, Measured()
    model, encoder = load_model(source, device), load_model("builtin", device).text_encoder
    if Part.SHEETS in parts:
        for name, job in jobs_of(draw, most_labels).items():
            ours, script = job.f1(tagged_by_command(job, source)), of_best_script(encoder, job)
            measured |= {f"{name}: {figure}": x for figure, x in ours.items()}
            measured |= {f"{name}: script {figure}": x for figure, x in script.items()}
    if Part.SHOTS in parts:
        measured |= of_shots(model, draw) | of_baselines(encoder, draw)
    if Part.ANSWERS in parts:
        measured |= of_wrong_answers(model, draw, seed)
    if Part.CALIBRATION in parts:
        measured |= of_calibration(model, draw)
    return measured


def _load_cached_encoder(*arguments: Any, **options: Any) -> SentenceEncoder:
    """Load an encoder that runs its network only once on each text."""
    encoder = load_encoder(*arguments, **options)
    if isinstance(encoder, TokenEncoder):
        uncached: Any = SimpleNamespace(width=encoder.width, encode_parts=encoder.encode_parts)
        cached = EncodingCache(uncached, 5 * ITEMS).encode_parts
        vars(encoder).update(
            encode_parts=cached, encode=lambda texts: ((x := cached(texts)).vectors, x.cut)
        )
    return encoder


def start_process() -> None:
    """Give this process one thread, and keep it quiet."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    logging.disable(logging.WARNING)  # the command's advice to its user
