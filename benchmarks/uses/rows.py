"""Figures of several draws as a Markdown table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

Row: TypeAlias = tuple[str, Mapping[str, float]]  # a name comes once for each draw
SEEDS = (0, 1, 2)


def print_means(rows: Iterable[Row]) -> None:
    draws, headings = defaultdict(list), []
    for name, figures in rows:
        draws[name].append(list(figures.values()))
        headings = list(figures)
    print("\n| |", " | ".join(headings), "|")
    print("|---" * (len(headings) + 1) + "|")
    for name, each in draws.items():
        print(
            f"| {name} |",
            " | ".join(
                f"{x:,.0f}" if x == round(x) > 1 else f"{x:.3f}" for x in np.mean(each, axis=0)
            ),
            "|",
        )
