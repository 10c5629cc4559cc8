"""`python -m benchmarks.teacher`. benchmarks/README.md has the method."""

from collections import defaultdict
from enum import StrEnum, auto
from statistics import mean
from typing import Annotated

import typer

from benchmarks.suite.sets import ITEMS, SETS, Draw
from benchmarks.teacher import suspects, teachers
from sin.datasets.catalogue import sample_of
from sin.models.loading import load_model
from sin.teachers.questions import Teacher
from streamer.actions.files.asking import teacher_of
from streamer.commands.output import print_json, print_rows, track
from streamer.settings import load_settings


class Part(StrEnum):
    SIMULATED = auto()
    SUSPECTS = auto()  # needs `pip install cleanlab`
    FLAN = auto()
    SERVER = auto()  # the one that SIN_TEACHER_URL names


def main(
    sets: Annotated[list[str] | None, typer.Argument(help=f"Default: {' '.join(SETS)}.")] = None,
    parts: Annotated[
        list[Part] | None, typer.Option("--part", help="Repeatable. Default: simulated.")
    ] = None,
    labels: Annotated[int, typer.Option(min=1, help="Of each set.")] = 6,
    seed: int = 0,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Measure teachers against five shots alone, and suspects against cleanlab."""
    settings, parts = load_settings(), parts or [Part.SIMULATED]
    real: dict[str, Teacher] = {"flan-t5-base": teachers.Flan()} if Part.FLAN in parts else {}
    real |= {"server": teacher_of(settings)} if Part.SERVER in parts else {}
    results: dict[str, dict[str, float]] = defaultdict(dict)
    for name in track(sets or SETS, "Scoring sets"):
        draw = Draw.of(sample_of(name, settings.data_store, ITEMS), seed)
        model = load_model("builtin", settings.device).with_text_cache(5 * ITEMS)
        model, measured = draw.calibrated(model), dict[str, float]()
        if real or Part.SIMULATED in parts:
            job = teachers.Job(model, draw, draw.lessons[:labels])
            measured |= job.measure(real | (job.simulated(seed) if Part.SIMULATED in parts else {}))
        if Part.SUSPECTS in parts:
            measured |= suspects.measure(model, draw, labels, seed)
        for figure, value in measured.items():
            results[figure][name] = value
    if as_json:
        return print_json(results)
    rows = [
        (figure, *(f"{x:.3f}" for x in (mean(own.values()), min(own.values()), max(own.values()))))
        for figure, own in results.items()
    ]
    print_rows(("figure", "mean", "least", "most"), rows, right=(1, 2, 3))


if __name__ == "__main__":
    typer.run(main)
