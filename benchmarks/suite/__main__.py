"""`python -m benchmarks.suite`. benchmarks/README.md has the method."""

import logging
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from enum import StrEnum, auto
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from types import SimpleNamespace
from typing import Annotated, Any
from unittest.mock import patch

import torch
import typer
from threadpoolctl import threadpool_limits

from benchmarks.suite.measure import Measured, of_calibration, of_shots, of_wrong_answers
from benchmarks.suite.rivals import of_baselines, of_best_script
from benchmarks.suite.sets import ITEMS, SETS, Draw, fold_model, fold_of
from benchmarks.suite.sheets import jobs_of, tagged_by_command
from benchmarks.suite.tables import Results, print_tables
from sin.datasets.catalogue import sample_of
from sin.encoders import SentenceEncoder, load_encoder
from sin.encoders.base import TokenEncoder
from sin.encoders.cache import EncodingCache
from sin.folder import read_folder
from sin.models.loading import load_model
from streamer.commands.output import print_json, track
from streamer.settings import load_settings

_SHEET_LABELS = 60  # the most, but for CLINC150


class Part(StrEnum):
    SHEETS = auto()
    SHOTS = auto()
    ANSWERS = auto()
    CALIBRATION = auto()


def main(
    sets: Annotated[list[str] | None, typer.Argument(help=f"Default: {' '.join(SETS)}.")] = None,
    models: Annotated[
        Path, typer.Option(help="For the folds' models. Those that it lacks are trained.")
    ] = Path("models/suite"),
    model: Annotated[
        str | None, typer.Option(help="Score this one model, also on sets that it was trained on.")
    ] = None,
    parts: Annotated[
        list[Part] | None, typer.Option("--part", help="May be repeated. Default: all.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Draws of each set.")] = 2,
    jobs: Annotated[int, typer.Option(min=1, help="Processes.")] = os.cpu_count() or 1,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Score builtin's recipe on sets that it was not trained on, beside the alternatives."""
    sets = sets or list(SETS)
    if unknown := set(sets) - set(SETS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(SETS)}")
    with ProcessPoolExecutor(jobs, get_context("spawn"), _start_process) as pool:
        folds = [] if model else list(dict.fromkeys(map(fold_of, sets)))
        trained = pool.map(fold_model, folds, [models] * len(folds))
        folders = dict(zip(folds, track(trained, "Training folds"), strict=True))
        sources = {name: model or folders[fold_of(name)] for name in sets}
        seen = [name for name, x in sources.items() if name in read_folder(x)[0].trained_on]
        if seen and not model:
            raise ValueError(f"the model in {sources[seen[0]]} was trained on {seen[0]}: delete it")
        scored = pool.map(partial(score, parts or list(Part), seeds), sets, sources.values())
        results: Results = dict(zip(sets, track(scored, "Scoring sets"), strict=True))
    if as_json:
        return print_json({"models": sources, "trained_on": seen, "sets": results})
    if model:
        print(f"One model, {model}, scores every set. Of these it was trained on", end=" ")
        print(f"{', '.join(seen) or 'none'}.\n")
    print_tables(results)


def score(parts: list[Part], seeds: int, name: str, source: str) -> Measured:
    """Measure the model and its rivals on one set, as means over the seeds."""
    data, found = sample_of(name, load_settings().data_store, ITEMS), defaultdict(list)
    most_labels = len(data.labels) if name == "clinc150" else _SHEET_LABELS
    # Every model that is loaded meanwhile, also by the command, gets the same cached encoder.
    with patch("sin.models.loading.load_encoder", cache(_load_cached_encoder)):
        for seed in range(seeds):
            measured = _measure(parts, source, Draw.of(data, seed), seed, most_labels)
            for figure, value in measured.items():
                found[figure].append(value)
    return {figure: mean(map(float, values)) for figure, values in found.items()}


def _measure(parts: list[Part], source: str, draw: Draw, seed: int, most_labels: int) -> Measured:
    device, measured = load_settings().device, {}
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


def _start_process() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    logging.disable(logging.WARNING)  # the command's advice to its user


if __name__ == "__main__":
    typer.run(main)
