"""The suite's results as Markdown tables."""

from collections.abc import Mapping
from statistics import mean
from typing import TypeAlias

from benchmarks.suite.measure import SHARES, Measured
from benchmarks.tables import print_table

Results: TypeAlias = Mapping[str, Measured]  # by set


def _map_and_f1(row: str) -> list[str]:
    return [f"{row}: map", f"{row}: f1"]


def _beside_script(job: str, figure: str = "f1") -> list[str]:
    return [f"{job}: {figure}", f"{job}: script {figure}"]


def _calibrating(stream: str) -> list[str]:
    return [f"{stream}: calibrated", f"{stream}: uncalibrated"]


def _tuning(test: str, figure: str) -> list[str]:
    return [f"{test} tuned: {figure}", f"{test} untuned: {figure}"]


# Each table says whether its cells end with a ratio, and has the figures under each heading.
_TABLES: dict[str, tuple[bool, dict[str, list[str]]]] = {
    "Sheets: micro-F1 of `tag` and of the best script, and their ratio": (
        True,
        {
            job: _beside_script(job)
            for protocol in ("five rows", "history")
            for job in (f"{protocol}, all labels", f"{protocol}, a few labels")
        },
    ),
    "The three new labels: micro-F1 of `tag` and of what it is set beside, and their ratio": (
        True,
        {
            "history of all labels, beside none": ["history, all labels: new", "no history: new"],
            "history of a few, beside none": ["history, a few labels: new", "no history: new"],
            "history of all, beside the script": _beside_script("history, all labels", "new"),
            "no history, beside the script": _beside_script("no history", "new"),
        },
    ),
    "Five shots: mAP and micro-F1": (
        False,
        {
            "script": _map_and_f1("script"),
            "name plus centroid": _map_and_f1("name plus centroid"),
            "`builtin`": _map_and_f1("five shots"),
            "its precision and recall": ["five shots: precision", "five shots: recall"],
        },
    ),
    "Answers, on 20 labels: micro-F1, or mAP and micro-F1": (
        False,
        {
            "`builtin`, five shots": ["before answers: f1"],
            "and twenty answers": ["twenty answers: f1"],
            "and the whole pool": _map_and_f1("whole pool"),
            "logistic regression": _map_and_f1("logistic regression"),
        },
    ),
    "A hundred answers, on six labels: micro-F1": (
        True,
        {
            "five shots": ["no answers"],
            "a tenth wrong, none wrong, and their ratio": ["a tenth wrong", "none wrong"],
        },
    ),
    "Tuning: with and without it, and their ratio": (
        True,
        {
            "whole pool: F1": _tuning("whole pool", "f1"),
            "five shots: mAP": _tuning("five shots", "map"),
            "five shots: F1": _tuning("five shots", "f1"),
            "new labels: mAP": _tuning("new labels", "map"),
            "new labels: F1": _tuning("new labels", "f1"),
        },
    ),
    "Tuning: the share that was kept, and its CPU seconds": (
        False,
        {x: [f"{x}: kept", f"{x}: seconds"] for x in ("whole pool", "five shots")},
    ),
    "Full supervision: mAP and micro-F1": (
        False,
        {x: _map_and_f1(x) for x in ("whole pool tuned", "fine-tuned classifier")},
    ),
    "Five shots of 20 labels: tuned, SetFit, and their ratio": (
        True,
        {
            "micro-F1": ["few labels tuned: f1", "SetFit: f1"],
            "CPU seconds": ["few labels: seconds", "SetFit: seconds"],
        },
    ),
    "A label's share of the stream: micro-F1 calibrated and uncalibrated": (
        False,
        {f"{share:.0%}": _calibrating(f"label at {share:.0%}") for share in SHARES},
    ),
    "A group's share of the stream: micro-F1 calibrated and uncalibrated": (
        False,
        {f"{share:.0%}": _calibrating(f"group at {share:.0%}") for share in SHARES},
    ),
    "A templated burst: micro-F1": (False, {"calibrated and uncalibrated": _calibrating("burst")}),
}


def print_tables(results: Results) -> None:
    """Print the tables of the parts that were measured. A mean is over the sets with a figure."""
    lines = {name: [measured] for name, measured in results.items()}
    for title, (ratio, columns) in _TABLES.items():
        rows = [
            [name, *(_cell(sets, figures, ratio) for figures in columns.values())]
            for name, sets in (lines | {"mean": list(results.values())}).items()
        ]
        if any(rows[-1][1:]):
            print(f"{title}\n")
            print_table("set", list(columns), rows)


def _cell(sets: list[Measured], figures: list[str], ratio: bool) -> str:
    if not (sets := [x for x in sets if figures[0] in x]):
        return ""
    means = [mean(x[figure] for x in sets) for figure in figures]
    cell = ", ".join(f"{x:.3f}" for x in means)
    return f"{cell} ({means[0] / means[1]:.2f})" if ratio and any(means[1:]) else cell
