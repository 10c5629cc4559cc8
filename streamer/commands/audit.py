"""The commands that measure labels: `labels audit` and `labels score`."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import StrictBool, TypeAdapter, ValidationError

from sin.data.files import opened
from sin.data.layout import Layout
from streamer.commands.opening import check_report, open_session
from streamer.commands.options import Json, LabelArgument, ModelOption, Report, Timeout, with_layout
from streamer.commands.output import print_json, print_receipts, print_rows, say, track
from streamer.commands.views import excerpt
from streamer.errors import UserError
from topics.codec import explain
from topics.messages import Id

if TYPE_CHECKING:
    from sin.evaluation.gold import GoldScores, TagAccuracy
    from streamer.actions.views import ItemView

log = logging.getLogger(__name__)

_KEYS = {"y": True, "yes": True, "n": False, "no": False, "s": None, "skip": None}


def audit(
    label: LabelArgument,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="Items to ask about.")] = 30,
    answers: Annotated[
        str | None,
        typer.Option(metavar="FILE", help='Send these, as {"id": true}; - is standard input.'),
    ] = None,
    model: ModelOption = None,
    timeout: Timeout = 30,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the sample, or the receipt for --answers.")
    ] = False,
) -> None:
    """Answer yes or no for a random sample, to measure a label's precision and recall."""
    from streamer.actions.labels import audits
    from streamer.actions.views import shown_in

    said, shown = None if answers is None else _read_answers(answers), {}
    with open_session(timeout, model) as session:
        if said is None:
            sample = audits.questions(session, label, limit)
            if as_json:
                return print_json(sample)
            if not (said := _ask(session.receipt(label).label, sample.items)):
                return say("No answers." if sample.items else "No recent item is left to judge.")
            shown = shown_in(sample.items)
        receipt = audits.answer(session, label, said, shown=shown)
    if as_json:
        return print_json(receipt)
    print_receipts([receipt], False)
    if not receipt.accuracy:
        say("There is no figure yet: it takes five answers, and recent items that the label tags.")


def _ask(label: str, items: "list[ItemView]") -> dict[str, bool]:
    """Ask about each item on the terminal. Answers given before Ctrl-C or the end are kept."""
    said: list[bool | None] = []
    while len(said) < len(items):
        item = items[len(said)]
        say(f"\n{len(said) + 1} of {len(items)}, {item.id}: {' '.join((item.text or '').split())}")
        say(f"Does {label} apply? y, n, s to skip, u to undo, q to stop")
        try:
            key = sys.stdin.readline().lower() or "q"
        except KeyboardInterrupt:
            break
        if (key := key.strip()) == "q":
            break
        said = said[:-1] if key == "u" else [*said, _KEYS[key]] if key in _KEYS else said
    return {x.id: yes for x, yes in zip(items, said, strict=False) if x.id and yes is not None}


def _read_answers(source: str) -> dict[str, bool]:
    with opened(source) as file:
        try:
            said = TypeAdapter(dict[Id, StrictBool]).validate_json(file.read())
        except ValidationError as error:
            example = json.dumps({"t1": True, "t2": False})
            raise UserError(f"{source}: {explain(error)}; write it as {example}") from None
    if not said:
        raise UserError(f"{source} holds no answers")
    return said


@with_layout
def score(
    gold: Annotated[str, typer.Argument(help="A file in which each item has all its labels.")],
    report: Report = None,
    model: ModelOption = None,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Score every label, as it was taught, against a labelled file."""
    from streamer.actions.labels.gold import of_cluster

    if report:
        check_report(report, gold)
    with open_session(model=model) as session:
        print_scores(of_cluster(session, gold, layout, track), gold, report, as_json)


def print_scores(scores: "GoldScores", name: str, report: Path | None, as_json: bool) -> None:
    """Print each label's figures, and write the page of mistakes if `report` names one."""
    if as_json:
        print_json(scores)
    else:
        rows = [
            (excerpt(x.label), *_cells(x), "" if x.served else "not live") for x in scores.labels
        ]
        rows.append(("all live labels", *_cells(scores.overall), ""))
        say(f"{scores.items:,} items. Brackets hold 90% intervals.")
        headings = "label", "precision", "recall", "F1", "tagged", "true", "note"
        print_rows(headings, rows, right=(3, 4, 5), gap=True)
    if report:
        from sin.evaluation.report.page import render_gold

        report.write_text(render_gold(name, scores), encoding="utf-8", errors="replace")
        log.info("Wrote %s", report)


def _cells(x: "TagAccuracy") -> tuple[str, ...]:
    return *x.shown(), f"{x.f1:.2f}", f"{x.tagged:,}", f"{x.positives:,}"
