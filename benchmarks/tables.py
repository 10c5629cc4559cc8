"""Print figures as Markdown tables."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple, TypeAlias

import numpy as np

Row: TypeAlias = tuple[str, Mapping[str, float]]  # a name comes once for each draw


class Ratio(NamedTuple):
    """A comparison of two contenders, with one value for each round and bounds on the median."""

    what: str
    values: list[float]
    least: float = 0
    most: float = math.inf

    @property
    def has_regressed(self) -> bool:
        return not self.least <= median(self.values) <= self.most


def ratios_of(above: Iterable[float], below: Iterable[float]) -> list[float]:
    """Divide round by round."""
    return [a / b for a, b in zip(above, below, strict=True)]


def number(value: float) -> str:
    """Format a number to three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def median_and_range(values: Sequence[float]) -> str:
    """Format the median, with the least and the greatest value."""
    if not values:
        return ""
    ends = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return number(median(values)) + ends


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table, with `title` as the heading of its first column."""
    lines = [f"| {' | '.join(row)} |" for row in [[title, *header], *rows]]
    print(lines[0], "|---" * (len(header) + 1) + "|", *lines[1:], "", sep="\n", flush=True)


def print_ratios(ratios: Sequence[Ratio]) -> None:
    """Print the ratios, and name those that are beyond their bounds."""
    print_table("Ratio", ["measured"], [[x.what, median_and_range(x.values)] for x in ratios])
    for ratio in (x for x in ratios if x.has_regressed):
        print(f"Beyond its bound: {ratio.what}")


def print_means(rows: Iterable[Row]) -> None:
    """Print a table with one line for each name: the means over its draws."""
    draws, headings = defaultdict(list), []
    for name, figures in rows:
        draws[name].append(list(figures.values()))
        headings = list(figures)
    print_table("", headings, [[name, *map(_mean, np.array(x).T)] for name, x in draws.items()])


def _mean(values: Sequence[float]) -> str:
    mean = float(np.mean(values))
    return f"{mean:,.0f}" if mean == round(mean) > 1 else f"{mean:.3f}"
