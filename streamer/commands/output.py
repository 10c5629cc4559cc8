"""Results on standard output, progress on standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic_core import to_json
from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamer.errors import UserError, visible
from topics.messages import Receipt

if TYPE_CHECKING:
    from sin.evaluation.results import Results
    from streamer.actions.stream.replay import ReplayReport

T = TypeVar("T")
_WIDEST = 200
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\xc2[\x80-\x9f]")

out = Console(highlight=False, soft_wrap=True)
_err = Console(stderr=True, highlight=False)


def track(steps: Iterable[T], description: str, total: int | None = None, /) -> Iterator[T]:
    """Show progress: a bar on a terminal, and elsewhere one line when the work is done."""
    columns = (
        progress.TextColumn("{task.description:<26}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    total = len(steps) if isinstance(steps, Sized) else total
    with progress.Progress(*columns, console=_err, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        for step in steps:
            yield step
            bar.advance(task)
        bar.update(task, total=bar.tasks[0].completed)


def say(line: str) -> None:
    """Print a line that may hold a user's text, with no markup or control characters obeyed."""
    out.print(Text(visible(line)))


def confirm(question: str) -> None:
    """Ask on standard error, and raise `UserError` unless the answer is yes."""
    sys.stdout.flush()
    print(f"{question} [y/N]", file=sys.stderr)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("nothing was changed: answer y, or give --yes")


def print_line(payload: bytes) -> None:
    """Print a line of JSON in UTF-8, whatever the locale, with control characters escaped."""
    escaped = _CONTROL.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), payload)
    sys.stdout.buffer.write(escaped + b"\n")


def print_json(result: Any) -> None:
    print_line(to_json(result, exclude_none=True))


def print_rows(
    headings: Sequence[str],
    rows: Sequence[Sequence[str | None]],
    otherwise: str = "",
    *,
    right: Sequence[int] = (),
    gap: bool = False,
) -> None:
    """Print a table of plain text, or `otherwise` if there are no rows.

    `right` lists the columns to align right, and `gap` puts a blank line first.
    """
    table = _table(*headings, left=tuple(i for i in range(len(headings)) if i not in right))
    for row in rows:
        table.add_row(*(Text(visible(cell or "")) for cell in row))
    if rows and gap:
        out.print()
    if rows or otherwise:
        out.print(table if rows else otherwise)


def print_receipts(receipts: Sequence[Receipt], as_json: bool) -> None:
    if as_json:
        return print_json(receipts)
    rows = [
        ("  " * depth + r.label, r.state, str(r.positives), str(r.negatives), _note(r))
        for depth, r in _as_tree(receipts)
    ]
    headings = "label", "state", "positives", "negatives", "note"
    print_rows(headings, rows, "No labels yet.", right=(2, 3))


def _as_tree(receipts: Sequence[Receipt]) -> Iterator[tuple[int, Receipt]]:
    """Yield each receipt with its depth, children after their parent."""
    from sin.taxonomy import lineage, without_circles  # which imports NumPy

    places = {r.label: place for place, r in enumerate(receipts)}
    links = ((r.label, r.parent) for r in receipts if r.parent and r.parent in places)
    parents = without_circles(links)
    paths = {x: [places[y] for y in reversed([x, *lineage(x, parents)])] for x in places}
    return ((len(paths[r.label]) - 1, r) for r in sorted(receipts, key=lambda r: paths[r.label]))


def _note(r: Receipt) -> str:
    short = r.needed - r.positives + (r.unusable or 0)
    by_rule = r.needed or r.fallback or ((r.always or r.never) and not r.description)
    notes = {
        "from training": r.past,
        "from its name": r.state == "live" and not (r.positives or r.past or by_rule or r.answers),
        f"{r.answers} answers of a teacher": r.answers,
        "waiting for an adapter": r.adapting,
        "waiting for approval": r.awaiting_approval,
        "no room: retire a label, or raise SIN_MAX_LABELS": r.over_limit,
        f"needs {short} more": r.state == "collecting" and short > 0,
        f"{r.unusable} blank or unreadable": r.unusable,
        f"threshold {r.threshold}": r.threshold,
        f"group {r.group}": r.group,
        f"under {r.parent}": r.parent,
        "has a pattern": r.always or r.never,
        "fallback": r.fallback,
        f"to topic {r.topic}": r.topic,
    }
    return ", ".join([*(text for text, applies in notes.items() if applies), *_audited(r)])


def _audited(receipt: Receipt) -> Iterator[str]:
    if x := receipt.accuracy:
        recall = ""
        if x.recall is not None:
            recall = f" and recall {x.recall:.2f} ({x.recall_low:.2f} to {x.recall_high:.2f})"
        precision = f"precision {x.precision:.2f} ({x.low:.2f} to {x.high:.2f})"
        yield f"{precision}{recall} from {x.answers} answers"
    if target := receipt.target:
        needed = f": about {target.answers_needed} more answers" if target.answers_needed else ""
        state = "measuring" if target.measuring else target.state
        yield f"target {target.precision:g} {state}{needed}"


def print_results(results: "Results") -> None:
    """Print an evaluation's tables unfolded, so that a narrow terminal gets whole figures."""
    from sin.evaluation.report.tables import caption, grids

    wide = Console(highlight=False, markup=False, emoji=False, width=_WIDEST)
    wide.print(caption(results), *map(visible, results.notes), sep="\n", soft_wrap=True)
    for title, headings, rows in grids(results):
        table = _table(*headings, left=(0,))
        for row in rows:
            table.add_row(*row)
        wide.print(f"\n{title}")
        wide.print(table)


def print_report(report: "ReplayReport", as_json: bool) -> None:
    """Print a replay's quality and speed."""
    if as_json:
        return print_json(report)
    out.print(
        f"{report.data}, {report.protocol}: {report.labels} labels, {report.shots} shots each, "
        f"model {report.model}\n{report.answered:,} of {report.items:,} test items answered\n"
    )
    table = _table("", "micro-F1", "macro-F1", "precision", "recall", "tags an item", left=(0,))
    rows = [("SIN, through Kafka", report.sin), ("centroid baseline", report.centroid)]
    rows += [("rate-only baseline", report.rate_only)] if report.rate_only else []
    for name, q in rows:
        figures = (f"{value:.3f}" for value in (q.micro_f1, q.macro_f1, q.precision, q.recall))
        table.add_row(name, *figures, f"{q.tags_per_item:.2f}")
    table.add_row("true tags", "", "", "", "", f"{report.true_tags_per_item:.2f}")
    out.print(table)
    out.print()
    for name, share in (
        ("items with the right tag", report.tagged_right),
        ("out of scope and untagged", report.out_of_scope_untagged),
    ):
        if share is not None:
            out.print(f"{name:<31}{share:.1%}")
    out.print(f"{'throughput':<31}{report.items_per_second:,.0f} items a second")
    for name, delay in (
        ("item to prediction", report.item_delay),
        ("last annotation to label live", report.label_delay),
    ):
        if delay:
            out.print(f"{name:<31}median {delay.median_ms:,.0f} ms, p99 {delay.p99_ms:,.0f} ms")


def _table(*headings: str, left: tuple[int, ...]) -> Table:
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index in left else "right", overflow="fold")
    return table
