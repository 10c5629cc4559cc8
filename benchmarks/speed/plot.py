"""The plot of accuracy against speed."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

Points = Mapping[str, tuple[float, float]]  # by name: texts a second, and micro-F1


def save_plot(path: Path, ours: Points, peers: Points) -> None:
    """Draw each contender as a point with its name."""
    figure = Figure((7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for points, colour, marker in (ours, "#0b5cad", "o"), (peers, "#767676", "s"):
        rates, f1s = zip(*points.values(), strict=True)
        axes.scatter(rates, f1s, c=colour, marker=marker)
        for place, (text, point) in enumerate(sorted(points.items(), key=lambda each: each[1])):
            offset = 0, 8 if points is ours or place % 2 else -15  # neighbours take turns
            axes.annotate(text, point, offset, textcoords="offset points", ha="center", size=9)
    axes.set(xscale="log", xlabel="short texts a second, on one core", ylabel="micro-F1")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.margins(0.15)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
