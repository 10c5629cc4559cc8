"""`python -m benchmarks.suite`. benchmarks/README.md has the method."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.suite.scoring import QUICK_PARTS, Part, score, start_process
from benchmarks.suite.sets import SETS, fold_model, fold_of
from benchmarks.suite.tables import Results, print_tables
from sin.folder import read_folder
from streamer.commands.output import print_json, track


def main(
    sets: Annotated[list[str] | None, typer.Argument(help=f"Default: {' '.join(SETS)}.")] = None,
    models: Annotated[
        Path, typer.Option(help="For the folds' models. Those that it lacks are trained.")
    ] = Path("models/suite"),
    model: Annotated[
        str | None, typer.Option(help="Score this one model, also on sets that it was trained on.")
    ] = None,
    parts: Annotated[
        list[Part] | None,
        typer.Option("--part", help="Repeatable. Default: all but tunings."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Draws of each set.")] = 2,
    jobs: Annotated[int, typer.Option(min=1, help="Processes.")] = os.cpu_count() or 1,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Score builtin's recipe on sets that it was not trained on, beside the alternatives."""
    sets = sets or list(SETS)
    if unknown := set(sets) - set(SETS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(SETS)}")
    with ProcessPoolExecutor(jobs, get_context("spawn"), start_process) as pool:
        folds = [] if model else list(dict.fromkeys(map(fold_of, sets)))
        trained = pool.map(fold_model, folds, [models] * len(folds))
        folders = dict(zip(folds, track(trained, "Training folds"), strict=True))
        sources = {name: model or folders[fold_of(name)] for name in sets}
        seen = [name for name, x in sources.items() if name in read_folder(x)[0].trained_on]
        if seen and not model:
            raise ValueError(f"the model in {sources[seen[0]]} was trained on {seen[0]}: delete it")
        scored = pool.map(partial(score, parts or [*QUICK_PARTS], seeds), sets, sources.values())
        results: Results = dict(zip(sets, track(scored, "Scoring sets"), strict=True))
    if as_json:
        return print_json({"models": sources, "trained_on": seen, "sets": results})
    if model:
        print(f"One model, {model}, scores every set. Of these it was trained on", end=" ")
        print(f"{', '.join(seen) or 'none'}.\n")
    print_tables(results)


if __name__ == "__main__":
    typer.run(main)
