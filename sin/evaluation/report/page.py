"""The HTML report: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from sin.evaluation.gold import GoldScores
from sin.evaluation.report.labels import extremes
from sin.evaluation.report.plots import plots
from sin.evaluation.report.tables import caption, grids
from sin.evaluation.results import AnswerCurve, Results


def render(results: Results, answers: Sequence[AnswerCurve]) -> str:
    """Labels and mistakes are those of the first method, in the headline table."""
    method = next(iter(answers[0].scores))
    best, worst = extremes(dict(zip(results.seeds, answers, strict=True)), method)
    return _template("page.html").render(
        results=results,
        caption=caption(results),
        grids=list(grids(results)),
        plots=list(plots(results, answers)),
        method=method,
        setting=str(answers[0].exam.setting),
        extremes={"Best": best, "Worst": worst},
    )


def render_gold(name: str, scores: GoldScores) -> str:
    return _template("gold.html").render(name=name, scores=scores)


def _template(name: str) -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(name)
