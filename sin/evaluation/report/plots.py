"""The report's plots, each an SVG document."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from sin.evaluation.report.tables import HEADINGS
from sin.evaluation.request import GIVE_PROBABILITIES
from sin.evaluation.results import Results, ResultTable, SeedScores
from sin.metrics import Counts

_RECALLS = np.linspace(0.01, 1, 100)
_BIN_EDGES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_FEWEST_IN_BIN = 10


class Plot(NamedTuple):
    title: str
    explanation: str
    svg: bytes


class _Pooled(NamedTuple):
    scores: NDArray[np.floating]
    emitted: NDArray[np.bool_]
    truth: NDArray[np.bool_]


def plots(results: Results, runs: Sequence[SeedScores]) -> Iterator[Plot]:
    """Draw quality against shots, precision against recall, and a reliability diagram."""
    names = list(runs[0].scores)
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = {name: palette(index % palette.N) for index, name in enumerate(names)}
    tables = results.curve or results.tables
    tables = [table for table in tables if table.ways == tables[0].ways]
    ranking = "auc" if tables[0].ways else "map"
    for figure in ["accuracy"] if tables[0].single else [ranking, "micro_f1"]:
        yield _against_shots(tables, figure, colours)
    pooled = {name: _pool(runs, name) for name in names}
    yield _precision_recall(pooled, colours)
    yield _calibration({x: pooled[x] for x in names if x in GIVE_PROBABILITIES}, colours)


def reliability(
    scores: NDArray[np.floating], truth: NDArray[np.bool_]
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Bin the scores, and give each full enough bin's mean score and share that is true."""
    bins = np.digitize(scores, _BIN_EDGES)
    counts = np.bincount(bins)
    full = counts >= _FEWEST_IN_BIN
    sums, hits = np.bincount(bins, scores), np.bincount(bins, truth)
    return sums[full] / counts[full], hits[full] / counts[full]


def _against_shots(tables: Sequence[ResultTable], figure: str, colours: dict[str, tuple]) -> Plot:
    axes, shots = _axes("shots", HEADINGS[figure]), [table.shots for table in tables]
    for name, colour in colours.items():
        means = [table.methods[name][figure].mean for table in tables]
        axes.plot(shots, means, marker="o", color=colour, label=name)
    axes.set_xscale("log")
    axes.set_xticks(shots, list(map(str, shots)))
    axes.minorticks_off()
    explanation = "The same labels at every number of shots."
    return Plot(f"{HEADINGS[figure]} against shots", explanation, _svg(axes))


def _precision_recall(pooled: dict[str, _Pooled], colours: dict[str, tuple]) -> Plot:
    axes = _axes("recall", "precision")
    for name, (scores, emitted, truth) in pooled.items():
        precision, recall, _ = precision_recall_curve(truth, scores)
        # A step, since no threshold lies between equal scores. Recall falls along the arrays.
        reached = precision[::-1][np.searchsorted(recall[::-1], _RECALLS)]
        axes.plot(_RECALLS, reached, color=colours[name], label=name)
        point = Counts.of(emitted, truth)
        axes.plot(point.recall, point.precision, marker="o", color=colours[name])
    axes.set_ylim(bottom=0)
    explanation = "One threshold swept over all labels. The dot is where the method decides."
    return Plot("Precision against recall", explanation, _svg(axes))


def _calibration(pooled: dict[str, _Pooled], colours: dict[str, tuple]) -> Plot:
    axes = _axes("mean score", "share that is true")
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for name, (scores, _, truth) in pooled.items():
        axes.plot(*reliability(scores, truth), marker="o", color=colours[name], label=name)
    return Plot("Calibration", "Scores that are probabilities follow the diagonal.", _svg(axes))


def _pool(runs: Sequence[SeedScores], name: str) -> _Pooled:
    def flat(arrays: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([array.ravel() for array in arrays])

    results = [result for each in runs for result in each.scores[name]]
    return _Pooled(
        flat(result.values for result in results),
        flat(result.decisions for result in results),
        flat(truth for each in runs for truth in each.task_set.truths),
    )


def _axes(x: str, y: str) -> Axes:
    axes = Figure(figsize=(6.4, 3.6), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _svg(axes: Axes) -> bytes:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    figure, buffer = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
