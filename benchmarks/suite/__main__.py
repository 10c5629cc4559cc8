"""`python -m benchmarks.suite`. benchmarks/README.md has the method."""

import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from benchmarks.suite.measure import Figures, of_baselines, of_model
from benchmarks.suite.sets import ITEMS, SETS, Draw, fold_model, fold_of
from benchmarks.suite.tables import Results, print_tables
from sin.datasets.catalogue import sample_of
from sin.models.loading import load_model
from streamer.commands.output import print_json, track
from streamer.settings import load_settings

_SEEDS = (0, 1)


def main(
    sets: Annotated[list[str] | None, typer.Argument(help=f"Default: {' '.join(SETS)}.")] = None,
    models: Annotated[
        Path, typer.Option(help="For the folds' models. Those that it lacks are trained.")
    ] = Path("models/suite"),
    jobs: Annotated[int, typer.Option(min=1, help="Processes.")] = os.cpu_count() or 1,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Score builtin's recipe on sets that it was not trained on, beside the alternatives."""
    sets = sets or list(SETS)
    if unknown := set(sets) - set(SETS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(SETS)}")
    folds = list(dict.fromkeys(map(fold_of, sets)))
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        trained = pool.map(fold_model, folds, [models] * len(folds))
        folders = dict(zip(folds, track(trained, "Training folds"), strict=True))
        scored = pool.map(score, sets, [folders[fold_of(name)] for name in sets])
        results: Results = dict(zip(sets, track(scored, "Scoring sets"), strict=True))
    if as_json:
        return print_json({s: {k: x._asdict() for k, x in r.items()} for s, r in results.items()})
    print_tables(results)


def score(name: str, source: str) -> dict[str, Figures]:
    """Measure the model and the baselines on one set, as means over the seeds."""
    settings = load_settings()
    data = sample_of(name, settings.data_store, ITEMS)
    model = load_model(source, settings.device).with_encoding_cache(5 * ITEMS)
    if name in model.config.trained_on:
        raise ValueError(f"the model in {source} was trained on {name}: delete it")
    found = defaultdict(list)
    for draw in (Draw.of(data, seed) for seed in _SEEDS):
        for row, figures in (of_model(model, draw) | of_baselines(model, draw)).items():
            found[row].append(figures)
    return {row: Figures(*np.mean(each, axis=0).tolist()) for row, each in found.items()}


if __name__ == "__main__":
    typer.run(main)
