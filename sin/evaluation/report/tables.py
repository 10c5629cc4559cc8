"""Results as titled grids of text, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from sin.evaluation.request import METHODS
from sin.evaluation.results import MeanAndSpread, Results, ResultTable
from sin.evaluation.studies import CORRECTIONS

HEADINGS = {
    "accuracy": "accuracy",
    "map": "mAP",
    "micro_f1": "micro-F1",
    "auc": "AUC",
    "macro_f1": "macro-F1",
    "precision": "precision",
    "recall": "recall",
    "tags_per_item": "tags an item",
    "mean_score": "mean score",
}
_CHOICE_HEADINGS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "by class",
    "tagged_right": "tagged right",
    "out_of_scope_untagged": "out of scope untagged",
    "ms_per_item": "ms an item",
}
_WITH_INTERVAL = ("map", "micro_f1", "auc")


class Grid(NamedTuple):
    """A table of text. Its first column holds the methods."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def caption(results: Results) -> str:
    """Say in one line what was scored, and over which seeds."""
    seeds = ", ".join(map(str, results.seeds))
    items = "test items" if results.scored == "new" else "held-out training items"
    over = f"mean of seeds {seeds}, ± 95% interval" if len(results.seeds) > 1 else f"seed {seeds}"
    labels = "all" if results.protocol == "gfsl" and results.scored == "new" else results.scored
    return f"{results.data}, {results.protocol}: {labels} labels on {items}; {over}"


def grids(results: Results) -> Iterator[Grid]:
    """Lay out every table of the results."""
    for table in results.tables:
        yield (_choices if table.single else _episodes if table.ways else _stream)(table)
    if results.curve:
        yield from (_curve(results.curve, figure) for figure in ("map", "micro_f1"))
    before = results.tables[results.headline]
    if results.corrected:
        title = f"Before and after rejecting each label's first {CORRECTIONS} false tags"
        yield _change(title, before, results.corrected, ("precision", "recall", "micro_f1"))
    if results.mistaught:
        title = f"Before and after one of the {before.shots} shots is made a wrong example"
        yield _change(title, before, results.mistaught, ("map", "micro_f1"))


def _stream(table: ResultTable) -> Grid:
    figures = [figure for figure in HEADINGS if figure not in ("accuracy", "auc")]
    title = (
        f"{_shots(table.shots)}, {_labels(table)}; "
        f"an item has {table.true_tags_per_item:.2f} true tags on average"
    )
    rows = [
        [name, *(_cell(found.get(x), x in _WITH_INTERVAL) for x in figures)]
        for name, found in table.methods.items()
    ]
    return Grid(title, ["", *(HEADINGS[figure] for figure in figures)], rows)


def _episodes(table: ResultTable) -> Grid:
    """Lay out episodes in per cent, as the paper does. Methods that were not run are quoted."""
    figures, published = ("micro_f1", "auc"), table.published or {}
    headings = ["", *(HEADINGS[figure] for figure in figures)]
    headings += [f"published {HEADINGS[figure]}" for figure in figures if published]
    quoted = [name for name in published if not name.startswith("sin-paper-")]
    rows = []
    for name in dict.fromkeys([*table.methods, *quoted]):
        found, paper = table.methods.get(name, {}), published.get(name, {})
        row = [name, *(_cell(found.get(x), True, scale=100) for x in figures)]
        row += [f"{100 * paper[x]:.2f}" if x in paper else "" for x in figures if published]
        rows.append(row)
    return Grid(f"{table.ways}-way {table.shots}-shot, {_labels(table)}", headings, rows)


def _choices(table: ResultTable) -> Grid:
    """Lay out accuracies in per cent. Published methods that cannot be run here are quoted."""
    figures = [x for x in _CHOICE_HEADINGS if any(x in found for found in table.methods.values())]
    published, rows = table.published or {}, []
    for name in [*table.methods, *(name for name in published if name not in METHODS)]:
        found = table.methods.get(name, {})
        row = [_cell(found.get(x), x == "accuracy", 1 if "ms" in x else 100) for x in figures]
        paper = f"{100 * published[name]['accuracy']:.2f}" if name in published else ""
        rows.append([name, *row, *([paper] if published else [])])
    headings = ["", *(_CHOICE_HEADINGS[x] for x in figures), *(["published"] if published else [])]
    size = f"{table.ways}-way {table.shots}-shot" if table.ways else _shots(table.shots)
    return Grid(f"{size}, {_labels(table)}; one label an item, in per cent", headings, rows)


def _curve(tables: list[ResultTable], figure: str) -> Grid:
    rows = [[x, *(_cell(t.methods[x][figure]) for t in tables)] for x in tables[0].methods]
    title = f"{HEADINGS[figure]} against shots, on the {_labels(tables[0])} with enough for all"
    return Grid(title, ["", *(_shots(table.shots) for table in tables)], rows)


def _change(title: str, before: ResultTable, after: ResultTable, figures: tuple[str, ...]) -> Grid:
    """Lay out metrics before and after a change, without the baselines that ignore it."""

    def cell(old: MeanAndSpread, new: MeanAndSpread) -> str:
        return f"{old.mean:.3f} to {new.mean:.3f} ({new.mean - old.mean:+.3f})"

    rows = [
        [name, *(cell(found[figure], after.methods[name][figure]) for figure in figures)]
        for name, found in before.methods.items()
        if name == next(iter(before.methods)) or found != after.methods[name]
    ]
    return Grid(title, ["", *(HEADINGS[figure] for figure in figures)], rows)


def _cell(estimate: MeanAndSpread | None, interval: bool = False, scale: int = 1) -> str:
    if not estimate:
        return ""
    digits = 3 if scale == 1 else 2
    text = f"{estimate.mean * scale:.{digits}f}"
    if interval and estimate.interval is not None:
        text += f" ±{estimate.interval * scale:.{digits}f}"
    return text


def _shots(count: int) -> str:
    return f"{count} shot{'' if count == 1 else 's'}"


def _labels(table: ResultTable) -> str:
    fewest, most = min(table.labels), max(table.labels)
    return f"{fewest} to {most} labels" if fewest < most else f"{most} label{'s' * (most != 1)}"
