"""The suite's results as Markdown tables."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from benchmarks.suite.measure import Figures

Results: TypeAlias = Mapping[str, Mapping[str, Figures]]  # by set, then by row of `measure`

_BOTH, _F1 = ("map", "f1"), ("f1",)
# Each column has its heading, its row of `measure`, and its figures.
_TABLES: dict[str, list[tuple[str, str, tuple[str, ...]]]] = {
    "Five shots: mAP and micro-F1": [
        ("script", "script", _BOTH),
        ("name plus centroid", "name plus centroid", _BOTH),
        ("`builtin-1`", "released five shots", _BOTH),
        ("`builtin`", "five shots", _BOTH),
        ("its precision and recall", "five shots", ("precision", "recall")),
    ],
    "Answers, on 20 labels: micro-F1, or mAP and micro-F1": [
        ("`builtin-1`, five shots", "released before answers", _F1),
        ("and twenty answers", "released twenty answers", _F1),
        ("`builtin`, five shots", "before answers", _F1),
        ("and twenty answers", "twenty answers", _F1),
        ("and the whole pool", "whole pool", _BOTH),
        ("full supervision", "full supervision", _BOTH),
    ],
    "Calibration and names: micro-F1 of `builtin` at five shots": [
        ("as above", "five shots", _F1),
        *((x, x, _F1) for x in ("uncalibrated", "renamed with a suffix", "renamed to a code")),
        *((x, x, _F1) for x in ("born with a suffix", "born with a code")),
        ("`builtin-1` uncalibrated", "released uncalibrated", _F1),
    ],
}


def print_tables(results: Results) -> None:
    for title, columns in _TABLES.items():
        print(f"\n{title}\n")
        print("| set |", " | ".join(heading for heading, *_ in columns), "|")
        print("|---" * (len(columns) + 1) + "|")
        for name, sets in [*((x, [x]) for x in results), ("mean", list(results))]:
            cells = (
                ", ".join(
                    f"{np.mean([getattr(results[s][row], x) for s in sets]):.3f}" for x in shown
                )
                for _, row, shown in columns
            )
            print(f"| {name} |", " | ".join(cells), "|")
