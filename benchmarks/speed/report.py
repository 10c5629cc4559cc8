"""Figures as Markdown."""

import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple


class Ratio(NamedTuple):
    """One value for each round, from turns that followed each other."""

    what: str
    values: list[float]
    least: float = 0
    most: float = math.inf

    @property
    def has_regressed(self) -> bool:
        return not self.least <= median(self.values) <= self.most


def over(above: Iterable[float], below: Iterable[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]


def number(value: float) -> str:
    """To three digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def spread(values: Sequence[float]) -> str:
    """The median, with the least and the greatest."""
    if not values:
        return ""
    ends = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return number(median(values)) + ends


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in [[title, *header], *rows]]
    print(lines[0], "|---" * (len(header) + 1) + "|", *lines[1:], "", sep="\n", flush=True)


def show_ratios(ratios: Sequence[Ratio]) -> None:
    show("Ratio", ["measured"], [[x.what, spread(x.values)] for x in ratios])
    for ratio in (x for x in ratios if x.has_regressed):
        print(f"Beyond its bound: {ratio.what}")
