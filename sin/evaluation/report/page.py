"""The HTML report: one file, with no script and nothing to fetch."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from sin.evaluation.gold import GoldScores, LabelAccuracy, score_label
from sin.evaluation.report.plots import plots
from sin.evaluation.report.tables import caption, grids
from sin.evaluation.results import Results, SeedScores
from sin.metrics import average_precisions

_LABELS = 8  # of the best, and of the worst
_MISTAKES = 3  # of each kind, for each label


class _LabelResult(NamedTuple):
    seed: int
    average_precision: float
    figures: LabelAccuracy


def render(results: Results, runs: Sequence[SeedScores]) -> str:
    """Write the page of an evaluation.

    Its best and worst labels are those of the first method, in the headline table.
    """
    method = next(iter(runs[0].scores))
    best, worst = _best_and_worst(dict(zip(results.seeds, runs, strict=True)), method)
    return _template("page.html").render(
        results=results,
        caption=caption(results),
        grids=list(grids(results)),
        plots=list(plots(results, runs)),
        method=method,
        setting=str(runs[0].task_set.setting),
        extremes={"Best": best, "Worst": worst},
    )


def render_gold(name: str, scores: GoldScores) -> str:
    """Write the page of labels that were scored on a labelled file."""
    return _template("gold.html").render(name=name, scores=scores)


def _template(name: str) -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(name)


def _best_and_worst(
    runs: dict[int, SeedScores], method: str
) -> tuple[list[_LabelResult], list[_LabelResult]]:
    """Rank all seeds' labels by average precision, and take both ends. No label is in both."""
    found = []
    for seed, (task_set, scores) in runs.items():
        columns = defaultdict(list)
        for task, result, truth in zip(
            task_set.tasks, scores[method], task_set.truths, strict=True
        ):
            for index, label in enumerate(task.labels):
                parts = result.values, result.decisions, truth
                columns[label].append((task.queries, *(part[:, index] for part in parts)))
        for label, pieces in columns.items():
            rows, values, tags, truth = map(np.concatenate, zip(*pieces, strict=True))
            figures = score_label(task_set.pool.data, label, rows, values, tags, mistakes=_MISTAKES)
            (average,) = average_precisions(values[:, None], truth[:, None])
            found.append(_LabelResult(seed, average, figures))
    found.sort(key=lambda result: -result.average_precision)
    count = min(_LABELS, (len(found) + 1) // 2)
    return found[:count], found[count:][::-1][:_LABELS]
