"""Printing the actions' answers for a terminal: one function for each kind of answer."""

import shlex
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypeVar

from streamer.actions.views import (
    AskResult,
    BackfillView,
    BackupView,
    CalibrationView,
    ChangeView,
    DeadLetterView,
    Differences,
    Explanation,
    ForgetResult,
    History,
    Items,
    LabelView,
    LoadResult,
    ModelView,
    Preview,
    ResendResult,
    RevertResult,
    ReviewQueue,
    Suspects,
    TuningView,
)
from streamer.commands.output import print_json, print_receipts, print_rows, say

T = TypeVar("T")

_EXCERPT_CHARS = 120
_CURVE_ROWS = 8
_PARTS = {
    "feature": "feature level",
    "label": "the other labels",
    "attention": "attention level",
    "input": "the item's own vector",
    "neighbours": "similar items of the background",
    "passage": "the best passage",
    "mention": "words in the text",
    "activity": "overall activity",
    "prior": "prior",
    "relatives": "its parents and children",
    "choice": "share among the labels",
    "scope": "near enough to any",
}


def report(answer: T, view: Callable[[T], None], as_json: bool) -> None:
    """Print an answer as JSON, or else with `view`."""
    (print_json if as_json else view)(answer)


def count(number: int, noun: str) -> str:
    """Write a number with its noun, as in "1 label" or "2 labels"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def label(view: LabelView) -> None:
    receipt = view.receipt
    print_receipts([receipt], False)
    for name, value in (
        ("Description", receipt.description),
        ("Always", receipt.always),
        ("Never", receipt.never),
        ("Also called", ", ".join(receipt.aliases or ())),
    ):
        if value:
            say(f"{name}: {value}")
    examples = [("yes", x) for x in view.positives] + [("no", x) for x in view.negatives]
    rows = [(said, x.id, x.source, _time(x.ts), excerpt(x.text)) for said, x in examples]
    print_rows(("said", "id", "by", "when", "item"), rows, gap=True)


def history(view: History) -> None:
    _changes(view.changes, "There are no such changes.")
    if view.more:
        say("There are older ones: raise --limit, or give --until.")


def reverting(view: RevertResult) -> None:
    if not view.done:
        _changes(view.changes)
    shown = len(view.changes) if not view.done else view.reverted
    cut = f", of which these are the newest {shown}" * (shown < view.reverted)
    say(f"{'Took' if view.done else 'This would take'} back {count(view.reverted, 'change')}{cut}.")
    _differences(view.labels)
    if view.too_old:
        say(f"Left as they are, being older than SIN_HISTORY: {count(view.too_old, 'change')}.")
    if view.model_changes:
        say("The model was changed too, and stays: see `calibrate --undo` and `tune --undo`.")


def backup(view: BackupView) -> None:
    say(f"Saved {count(view.labels, 'label')}, with model {view.model}.")


def loading(view: LoadResult) -> None:
    saved, changes = view.backup, count(view.reverted, "change")
    verb = "Loaded" if view.done else "This would load"
    say(f"{verb} what {saved.source} saved at {_time(saved.ts)}.")
    say(f"Reverted: {changes}. Forgotten: {count(view.forgets, 'id')}.")
    _differences(view.labels)
    if view.model == "changes":
        say("The workers move to the model of the backup.")
    elif view.model == "does not fit":
        say(f"It was saved with model {saved.deployed}, which is not this cluster's. So its fitted "
            "model is left out, and scores will differ.")  # fmt: skip
    if view.retuning:
        say("Its tuning has read an item that is forgotten, so an adapter tunes anew.")
    if view.compared:
        items = count(view.compared, "recent item")
        say(f"{view.share_changed:.1%} of {items} would get other tags.")


def _changes(changes: Sequence[ChangeView], otherwise: str = "") -> None:
    rows = [
        (
            *(_time(x.ts), x.source, excerpt(x.what) + (f" ({x.state})" if x.state else "")),
            *((x.item.id, excerpt(x.item.text)) if x.item else ()),
        )
        for x in changes
    ]
    print_rows(("when", "by", "what", "id", "item"), rows, otherwise)


def _differences(labels: Differences) -> None:
    rows = [
        (label, fact, *("" if value is None else str(value) for value in values))
        for label, facts in labels.items()
        for fact, values in facts.items()
    ]
    print_rows(("label", "changes in", "before", "after"), rows, gap=True)


def preview(view: Preview) -> None:
    if not view.sampled:
        return say("There are no recent items to preview on: send some first.")
    at = "" if view.threshold is None else f" at a threshold of {view.threshold:.3g}"
    say(f"{view.label} would tag {view.tagged:,} of the last {count(view.sampled, 'item')} "
        f"({view.share:.1%}){at}.")  # fmt: skip
    if changes := view.changes:
        say(f"The pattern would add {count(changes.gained, 'tag')} and remove {changes.lost:,}.")
        moved = [("gains" if x.tagged else "loses", x.id, excerpt(x.text)) for x in changes.items]
        return print_rows(("the tag", "id", "item"), moved, gap=True)
    points = [
        (f"{x.threshold:.3f}", f"{x.share:.1%}", f"{x.precision:.2f} ({x.low:.2f} to {x.high:.2f})")
        for x in (view.curve or [])[:: len(view.curve or ()) // _CURVE_ROWS + 1]
    ]
    answers = view.curve[0].answers if view.curve else 0
    print_rows(("threshold", "share", f"precision, from {answers} answers"), points, gap=True)
    rows = [(f"{x.score:.3f}", x.id, excerpt(x.text)) for x in view.items]
    print_rows(("score", "id", "item"), rows, gap=True)


def review(view: ReviewQueue) -> None:
    rows = [(f"{x.score:.3f}", _yes(x.tagged), x.id, excerpt(x.text)) for x in view.items]
    print_rows(("score", "tagged", "id", "item"), rows, "No recent item is left to judge.")


def asked(view: AskResult) -> None:
    for x in view.labels:
        passed = f" In the exam {x.exam}." if x.exam and x.stopped != "refused" else ""
        say(f"{x.summary[0].upper()}{x.summary[1:]}.{passed}")
    say(f"That took {count(view.requests, 'request')} and {count(view.tokens, 'token')}.")
    if any(x.yes or x.no for x in view.labels):
        say(f"To take its answers back: labels revert --source {shlex.quote(view.source)}")


def suspects(view: Suspects) -> None:
    rows = [
        (f"{x.doubt:.2f}", x.reason, x.source, x.item.id, excerpt(x.item.text))
        for x in view.suspects
    ]
    print_rows(("doubt", "why", "by", "id", "item"), rows, "No example is in doubt.")
    if len(rows) < view.total:
        say(f"These are the worst of {view.total:,}: raise --limit for more.")


def explanation(view: Explanation, details: bool = False) -> None:
    say(excerpt(view.item.text))
    verdict = "tags it" if view.tagged else "does not tag it"
    if view.state != "live":
        state = "awaits approval" if view.awaiting_approval else f"is {view.state}"
        verdict = f"{state}; live, it would{'' if view.tagged else ' not'} tag it"
    against = "" if view.threshold is None else f", threshold {view.threshold:.3f}"
    reason = f" {view.reason}" if view.reason else ""
    say(f"{view.label} {verdict}: score {view.score:.3f}{against}.{reason}")
    if view.words:
        say("Words that raise the score: " + ", ".join(f'"{excerpt(x.text)}"' for x in view.words))
    if details:
        _parts(view)
    rows = [(f"{x.similarity:.2f}", x.said, x.id, excerpt(x.text)) for x in view.nearest]
    print_rows(("cosine", "said", "id", "nearest examples"), rows, gap=True)


def _parts(view: Explanation) -> None:
    levels = [
        (_PARTS[name], f"{value:+.2f}") for name, value in (view.levels or {}).items() if value
    ]
    factors = [(_PARTS[name], f"{value:.3f}") for name, value in (view.factors or {}).items()]
    print_rows(("part", "logit" if levels else "factor"), levels or factors, right=(1,), gap=True)


def forgotten(view: ForgetResult) -> None:
    known = view.items - len(view.unknown)
    say(f"Forgot {count(known, 'item')}, {view.examples:,} of them annotated.")
    if view.unknown:
        say(f"Nothing was found of: {', '.join(map(repr, view.unknown))}. Check the spelling.")
    for model in view.recalibrated or ():
        say(f"A stored background held some. It is deleted, and the workers move to model {model}.")
    if view.retuning:
        say("The encoder was tuned on some. That is dropped too, and an adapter tunes it anew.")
    if view.erased_by:
        when = datetime.fromtimestamp(view.erased_by / 1000).astimezone()
        say(f"The workers have Kafka delete the bytes by {when:%Y-%m-%d %H:%M %Z}.")
    if view.slow_topics:
        say(f"The bytes may stay too long in {', '.join(view.slow_topics)}: see `doctor`.")
    if view.receipts:
        print_receipts(view.receipts, False)


def calibration(view: CalibrationView) -> None:
    if view.relearning:
        say(f"The workers switch after relearning {count(view.relearning, 'more label')}.")
    elif view.calibrated:
        say(f"The workers now tag with model {view.model}, fitted to {view.items:,} recent items. "
            "`calibrate --undo` goes back.")  # fmt: skip
    else:
        state = "tuned but not fitted to the stream" if view.tuned else "as it was deployed"
        say(f"The workers tag with model {view.model}, {state}.")
    say(f"The cluster {'calibrates' if view.automatic else 'does not calibrate'} itself.")
    if rows := [(_time(x.ts), x.source, x.action, f"{x.items:,}", x.model) for x in view.changes]:
        print_rows(("time", "by", "change", "items", "model"), rows, right=(3,), gap=True)


def tuning(view: TuningView) -> None:
    if job := view.job:
        progress = f"{job.step}, {job.done:,} of {job.total:,}" if job.total else job.step
        state = f"{job.state} on {job.device}" if job.step else job.state
        detail = f" {job.summary or progress}" if job.summary or job.step else ""
        say(f"Asked for by {job.source} at {_time(job.ts)}: {state}.{detail}")
    if view.relearning:
        say(f"The workers switch after relearning {count(view.relearning, 'more label')}.")
    elif view.tuned_on is not None:
        say(f"The workers tag with model {view.model}, tuned on {count(view.tuned_on, 'example')}. "
            "`tune --undo` goes back.")  # fmt: skip
    else:
        say(f"The workers tag with model {view.model}, which is not tuned on this cluster.")
    if view.suggested:
        say(f"The labels have {view.examples:,} examples by now: try `tune --from-stream`.")


def backfills(views: Sequence[BackfillView]) -> None:
    rows = [
        (
            *(x.id, _time(x.since), _time(x.started), x.state),
            f"{x.done / x.total if x.total else 1:.0%}",
            *(f"{number:,}" for number in (x.items, x.tagged, x.skipped)),
            ", ".join(x.labels) or "(all)",
        )
        for x in views
    ]
    headings = "id", "from", "started", "state", "done", "items", "tagged", "skipped", "labels"
    print_rows(headings, rows, "No backfills yet.", right=(4, 5, 6, 7))
    for x in views:
        if x.interrupted:
            say(f"During {x.id}, these labels were not always live: {', '.join(x.interrupted)}.")


def tagged_items(view: Items) -> None:
    rows = [(x.id, ", ".join(t.label for t in x.tags or ()), excerpt(x.text)) for x in view.items]
    print_rows(("id", "tags", "item"), rows, "It has tagged no item.")
    if len(rows) < (view.total or 0):
        say(f"These are {len(rows):,} of the {view.total:,} that it tagged.")


def models(views: Sequence[ModelView]) -> None:
    rows = [
        (x.model, _yes(x.running), *(f"{n:,}" for n in (x.labels, x.behind, x.unusable)))
        for x in views
    ]
    headings = "model", "adapter running", "labels", "behind", "unreadable examples"
    print_rows(headings, rows, "No model has learnt a label yet.", right=(2, 3, 4))
    for x in views:
        if x.calibration_of:
            say(f"Model {x.model} is {x.calibration_of}, calibrated from the stream.")


def letters(views: Sequence[DeadLetterView]) -> None:
    if not views:
        say("No dead letters.")
    for x in views:
        element = "" if x.index is None else f", element {x.index}"
        marks = {"dismissed": x.dismissed, "refused again": x.failed, "sent again": x.resent}
        mark = next((f"  ({text})" for text, holds in marks.items() if holds), "")
        say(f"{x.id}  {x.topic}, partition {x.partition}, offset {x.offset}{element}  "
            f"{_time(x.ts or x.written)}{mark}")  # fmt: skip
        say(f"    {x.reason}")
        say(f"    {excerpt(x.payload)}")


def resending(view: ResendResult) -> None:
    say(f"Sent {count(view.sent, 'dead letter')} again.")
    for letter_id, why in view.skipped.items():
        say(f"Passed over {letter_id}: {why}")
    if view.refused:
        say("Refused again:")
        letters(view.refused)


def _yes(truth: bool | None) -> str:
    return "yes" if truth else "no"


def _time(ts: int | None) -> str:
    try:
        return "" if ts is None else f"{datetime.fromtimestamp(ts / 1000):%Y-%m-%d %H:%M}"
    except (ValueError, OverflowError):  # past the year 9999, in this time zone
        return str(ts)


def excerpt(text: str | None) -> str:
    """Shorten a text to one line."""
    text = " ".join((text or "").split())
    return text if len(text) <= _EXCERPT_CHARS else f"{text[: _EXCERPT_CHARS - 3]}..."
