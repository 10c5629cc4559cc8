"""The suite's results as Markdown tables."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from benchmarks.suite.measure import Figures
from benchmarks.tables import print_table

Results: TypeAlias = Mapping[str, Mapping[str, Figures]]  # by set, then by row of `measure`

_BOTH, _F1 = ("map", "f1"), ("f1",)
# Each column has its heading, its row of `measure`, and its figures.
_TABLES: dict[str, list[tuple[str, str, tuple[str, ...]]]] = {
    "Five shots: mAP and micro-F1": [
        ("script", "script", _BOTH),
        ("name plus centroid", "name plus centroid", _BOTH),
        ("`builtin`", "five shots", _BOTH),
        ("its precision and recall", "five shots", ("precision", "recall")),
    ],
    "Answers, on 20 labels: micro-F1, or mAP and micro-F1": [
        ("`builtin`, five shots", "before answers", _F1),
        ("and twenty answers", "twenty answers", _F1),
        ("and the whole pool", "whole pool", _BOTH),
        ("full supervision", "full supervision", _BOTH),
    ],
    "Calibration and names: micro-F1 of `builtin` at five shots": [
        ("as above", "five shots", _F1),
        *((x, x, _F1) for x in ("uncalibrated", "renamed with a suffix", "renamed to a code")),
        *((x, x, _F1) for x in ("born with a suffix", "born with a code")),
    ],
}


def print_tables(results: Results) -> None:
    for title, columns in _TABLES.items():
        rows = [
            [name, *(_cell(results, sets, row, shown) for _, row, shown in columns)]
            for name, sets in [*((x, [x]) for x in results), ("mean", list(results))]
        ]
        print(f"{title}\n")
        print_table("set", [heading for heading, *_ in columns], rows)


def _cell(results: Results, sets: list[str], row: str, figures: tuple[str, ...]) -> str:
    means = (np.mean([getattr(results[name][row], x) for name in sets]) for x in figures)
    return ", ".join(f"{mean:.3f}" for mean in means)
