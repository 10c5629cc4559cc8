"""Figures as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple


class Ratio(NamedTuple):
    """One value for each round, from turns that followed each other."""

    what: str
    values: list[float]
    must: float
    aim: float

    @property
    def verdict(self) -> str:
        sign = 1 if self.aim > self.must else -1
        reached = [sign * median(self.values) >= sign * bar for bar in (self.must, self.aim)]
        return ("missed", "met", "aim met")[sum(reached)]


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
    rows = [[x.what, spread(x.values), number(x.must), number(x.aim), x.verdict] for x in ratios]
    show("Ratio", ["measured", "must", "aim", ""], rows)
