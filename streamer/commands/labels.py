"""The `labels` and `backup` commands, and `explain`."""

import gzip
import io
import logging
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import ValidationError

from sin.data.files import suffix, write_whole
from sin.data.layout import Layout
from sin.labels import MAX_ANSWERS
from streamer.commands import audit, discover, views
from streamer.commands.opening import open_session
from streamer.commands.options import (
    DryRun,
    Json,
    LabelArgument,
    Limit,
    ModelOption,
    Timeout,
    Yes,
    with_layout,
)
from streamer.commands.output import confirm, out, print_json, print_receipts, track
from streamer.commands.stream import in_local_time
from streamer.errors import UserError
from topics import codec
from topics.messages import Content

log = logging.getLogger(__name__)

app = typer.Typer(help="Look at the cluster's labels, and change them on all workers.")
backup_app = typer.Typer(help="Save all that decides the tags, and load it again.")

_TIME = "An age such as 2h, a local time in ISO 8601, or epoch milliseconds."
AnyLabel = Annotated[str | None, typer.Argument(metavar="[LABEL]", help="Default: all labels.")]
Source = Annotated[
    str | None, typer.Option(metavar="NAME", help="A user, a message's source, or a feed's topic.")
]
Time = Annotated[str | None, typer.Option(metavar="TIME", help=_TIME)]
Folder = Annotated[Path, typer.Argument(metavar="DIR")]

_STATE_COMMANDS = {
    "mute": "Stop a label from tagging, while it goes on learning.",
    "unmute": "Let a muted label tag again.",
    "retire": "Take a label out of use. New annotations do not bring it back.",
    "restore": "Bring a retired label back, with all its examples.",
    "approve": "Let a label go live although approval is required.",
}


@app.command("list")
def list_labels(as_json: Json = False) -> None:
    """Show each label's state and counts. Taught labels come before those from training."""
    with open_session() as session:
        print_receipts(session.receipts().all(), as_json)


@app.command()
def show(label: LabelArgument, limit: Limit = 20, as_json: Json = False) -> None:
    """Show a label's state, settings and newest examples."""
    from streamer.actions.labels import examples

    with open_session() as session:
        views.report(examples.show(session, label, limit), views.label, as_json)


@app.command("set")
@with_layout
def set_label(
    label: Annotated[str | None, typer.Argument(help="A label, new or not.")] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the label means. Empty clears it.")
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="SCORE", help="The score from which it tags, or auto."),
    ] = None,
    shots: Annotated[
        str | None,
        typer.Option(
            metavar="N",
            help="The examples that make it live, from 0 (its name alone) to 128, or auto for "
            "SIN_SHOTS.",
        ),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="FILE", help="Many: a column label, and one for each setting."
        ),
    ] = None,
    timeout: Timeout = 30,
    as_json: Json = False,
    layout: Layout = Layout(),
    group: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An item gets one tag of a group. Empty clears it."),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Keep the threshold where audits support this, or auto."
        ),
    ] = None,
    parent: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="Its items also get this label. Empty clears it."),
    ] = None,
    always: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="A text with this RE2 pattern gets it. Empty clears."),
    ] = None,
    never: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="A text with this one does not. Empty clears it."),
    ] = None,
    fallback: Annotated[
        bool | None,
        typer.Option(help="For items with no other tag of its group, or none.", show_default=False),
    ] = None,
    topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Its items also go to this topic. Empty clears it."),
    ] = None,
    model: ModelOption = None,
) -> None:
    """Change a label's settings: its meaning, its relatives, its patterns, or when it tags."""
    from streamer.actions.files.reading import read_labels
    from streamer.actions.labels import lifecycle

    given: dict[str, Any] = {"description": description, "threshold": threshold, "shots": shots}
    given |= {"group": group, "precision": precision, "parent": parent, "topic": topic}
    given |= {"always": always, "never": never, "fallback": fallback}
    said: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    numbers = "threshold", "shots", "precision"
    said |= {name: None for name in numbers if given[name] in ("auto", "default", "off")}
    if label is not None and file is None and said:
        definitions = [lifecycle.settings_change(label, said)]
    elif file is not None and (label, description) == (None, None):
        described = read_labels(file, None, layout)
        definitions = [
            lifecycle.settings_change(
                each.label,
                said | each.model_dump(exclude={"v", "label", "ts"}, exclude_none=True),
            )
            for each in described
        ]
    else:
        raise UserError("give a LABEL with a setting, such as --group or --shots, or --from FILE")
    with open_session(timeout, model) as session:
        if file is None:
            definitions[0].label = session.receipts().meant(definitions[0].label)
        if not session.register().measurements:
            return print_receipts(lifecycle.define(session, definitions), as_json)
        from streamer.actions.labels import audits  # which imports torch

        print_receipts(audits.define_and_measure(session, definitions), as_json)


@app.command()
def add(
    label: Annotated[str, typer.Argument(help="A label, new or not.")],
    item_ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    others: Annotated[
        list[str] | None, typer.Option("--not", metavar="ID", help="A negative. Repeatable.")
    ] = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Teach recent items to a label, by their ids."""
    from streamer.actions.files.reading import definition
    from streamer.actions.labels import examples

    said = dict.fromkeys(item_ids or (), True) | dict.fromkeys(others or (), False)
    if not said or set(item_ids or ()) & set(others or ()):
        raise UserError("give the ids of some items, each either as an example or with --not")
    with open_session(timeout) as session:
        print_receipts([examples.answer(session, definition(label).label, said)], as_json)


app.command()(audit.audit)
app.command()(audit.score)
app.command()(discover.advise)
app.command("discover")(discover.discover_labels)


@app.command()
def rename(
    label: LabelArgument,
    name: Annotated[str, typer.Argument(help="Its new name.")],
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Give a label a new name. The old one remains an alias."""
    from streamer.actions.labels import lifecycle

    with open_session(timeout) as session:
        print_receipts([lifecycle.rename(session, label, name)], as_json)


@app.command()
def merge(
    label: Annotated[str, typer.Argument(help="The label that goes.")],
    into: Annotated[str, typer.Argument(help="The label that gets its examples.")],
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Make LABEL an alias of INTO."""
    from streamer.actions.labels import lifecycle

    with open_session(timeout) as session:
        for warning in lifecycle.merge_warnings(session, label, into)["warnings"]:
            log.warning("%s", warning)
        print_receipts([lifecycle.merge(session, label, into)], as_json)


def _state_command(action: str) -> Callable[..., None]:
    """Make the command that calls the function of this name in `lifecycle`."""

    def command(label: LabelArgument, timeout: Timeout = 30, as_json: Json = False) -> None:
        from streamer.actions.labels import lifecycle

        with open_session(timeout) as session:
            print_receipts([getattr(lifecycle, action)(session, label)], as_json)

    return command


for _action, _help in _STATE_COMMANDS.items():
    app.command(_action, help=_help)(_state_command(_action))


@app.command()
def approval(
    state: Annotated[
        Literal["on", "off"] | None, typer.Argument(help="Default: say which it is.")
    ] = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Hold new labels until someone approves them, or stop doing so."""
    from streamer.actions.labels import lifecycle

    with open_session(timeout) as session:
        if state:
            lifecycle.require_approval(session, state == "on")
        required = session.register().approval
    if as_json:
        return print_json({"required": required})
    out.print(f"New labels {'wait for' if required else 'go live without'} approval.")


@app.command()
def preview(
    label: LabelArgument,
    threshold: Annotated[
        float | None, typer.Option(help="A threshold to try. Default: the label's own.")
    ] = None,
    limit: Limit = 20,
    always: Annotated[str | None, typer.Option(metavar="PATTERN", help="One to try.")] = None,
    never: Annotated[str | None, typer.Option(metavar="PATTERN", help="One to try.")] = None,
    model: ModelOption = None,
    as_json: Json = False,
) -> None:
    """Show which recent items a label would tag, live or not. Changes nothing."""
    from streamer.actions.labels import review

    with open_session(model=model, any_model=True) as session:
        found = review.preview(session, label, threshold, limit, always, never)
    views.report(found, views.preview, as_json)


@app.command()
def review(
    label: LabelArgument, limit: Limit = 20, model: ModelOption = None, as_json: Json = False
) -> None:
    """List the recent items that a label is least sure of."""
    from streamer.actions.labels import review

    with open_session(model=model) as session:
        views.report(review.review(session, label, limit), views.review, as_json)


@app.command()
def ask(
    label: AnyLabel = None,
    count: Annotated[
        int, typer.Option(min=1, max=MAX_ANSWERS, help="The most questions for each label.")
    ] = 100,
    model: ModelOption = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Have the teacher of SIN_TEACHER_URL answer review questions on recent items."""
    from streamer.actions.labels import asking

    with open_session(timeout, model) as session:
        result = asking.ask(session, label, count, track=track)
    views.report(result, views.asked, as_json)
    if result.failure:
        raise UserError(result.failure)
    if all(x.stopped == "refused" for x in result.labels):
        raise UserError(result.labels[0].summary)


@app.command()
def suspects(
    label: AnyLabel = None, limit: Limit = 20, model: ModelOption = None, as_json: Json = False
) -> None:
    """List the examples that are most likely wrong."""
    from streamer.actions.labels.suspects import list_suspects

    with open_session(model=model) as session:
        views.report(list_suspects(session, label, limit), views.suspects, as_json)


@app.command()
def history(
    label: AnyLabel = None,
    source: Source = None,
    since: Time = None,
    until: Time = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """Show who said or changed what, newest first."""
    from streamer.actions.cluster.history import list_changes

    start, end = (time and in_local_time(time) for time in (since, until))
    with open_session() as session:
        changes = list_changes(session, label, source, start, end, limit)
    views.report(changes, views.history, as_json)


@app.command()
def revert(
    label: AnyLabel = None,
    source: Source = None,
    since: Time = None,
    until: Time = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Take changes back, so that what stood before stands again."""
    from streamer.actions.cluster.history import revert

    start, end = (time and in_local_time(time) for time in (since, until))
    with open_session(timeout) as session:
        result = revert(session, label, source, start, end, dry_run or not yes)
        if result.reverted and not (dry_run or yes):
            views.report(result, views.reverting, as_json)
            confirm("Take these changes back?")
            result = revert(session, label, source, result.since, result.until)
    views.report(result, views.reverting, as_json)


@backup_app.command("save")
def save_backup(folder: Folder, model: ModelOption = None, as_json: Json = False) -> None:
    """Save the labels, evidence, settings, audits, fitted model and forgotten ids."""
    from streamer.actions.cluster import backup

    with open_session(model=model) as session:
        views.report(backup.save(session, folder), views.backup, as_json)


@backup_app.command("load")
def load_backup(
    folder: Folder,
    dry_run: DryRun = False,
    yes: Yes = False,
    model: ModelOption = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Make the cluster tag as the saved one did. What it has beyond the backup is reverted."""
    from streamer.actions.cluster import backup

    if not (path := folder / backup.FILE_NAME).is_file():
        raise UserError(f"{folder} holds no backup: name a folder that `backup save` wrote")
    with open_session(timeout, model) as session, path.open("rb") as file:
        if not (dry_run or yes) and session.ledger().label_ids():
            views.report(backup.load(session, file, dry_run=True), views.loading, as_json)
            confirm("Load the backup?")
            file.seek(0)
        views.report(backup.load(session, file, dry_run), views.loading, as_json)


@app.command("export")
def export_labels(
    file: Annotated[
        str, typer.Argument(help="Ends in .jsonl or .csv, perhaps with .gz; - is standard output.")
    ] = "-",
    form: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option("--format", help="Default: by the name.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write all examples and settings to a file that `teach` reads back."""
    from streamer.actions.cluster.history import exported_model
    from streamer.actions.files.export import check_not_empty, write

    if not form and suffix(file) in (".xlsx", ".xls", ".tsv", ".arff"):
        raise UserError(f"cannot write {suffix(file)}: name a .jsonl or a .csv file")
    form = form or ("csv" if suffix(file) == ".csv" else "jsonl")
    with open_session() as session:
        check_not_empty(ledger := session.ledger())
        model = exported_model(session)
    if file == "-":
        if form == "csv" and sys.stdout.isatty():
            raise UserError("CSV could hold control characters for the terminal: name a file")
        stream = io.TextIOWrapper(sys.stdout.buffer, "utf-8", newline="")
        try:
            return write(ledger, stream, form, model)
        finally:
            stream.detach()
    try:
        with write_whole(file, private=True) as raw:
            is_packed = file.lower().endswith(".gz")
            with gzip.GzipFile("", "wb", fileobj=raw) if is_packed else nullcontext(raw) as binary:
                stream = io.TextIOWrapper(binary, "utf-8", newline="")
                write(ledger, stream, form, model)
                stream.detach()
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from None
    labels = len(ledger.label_ids())
    if as_json:
        return print_json({"file": file, "labels": labels})
    out.print(f"Wrote {views.count(labels, 'label')} to {file}", markup=False)


def explain(
    label: LabelArgument,
    item_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="An example, or an item in the join window."),
    ] = None,
    text: Annotated[str | None, typer.Option(help="A text, in place of an ID.")] = None,
    features: Annotated[
        str | None, typer.Option(metavar="JSON", help="Features, in place of an ID.")
    ] = None,
    model: ModelOption = None,
    as_json: Json = False,
    details: Annotated[
        bool, typer.Option("--details", help="Also show the parts that make up the score.")
    ] = False,
) -> None:
    """Show why an item gets a label's tag, or does not."""
    from streamer.actions.labels import review

    if (item_id, text, features).count(None) != 2:
        raise UserError("give one of an item's ID, --text and --features")
    try:
        content = None if text is None else Content(text=text)
        if features is not None:
            content = Content.model_validate_json(f'{{"features": {features}}}')
    except ValidationError as error:
        raise UserError(codec.explain(error)) from None
    with open_session(model=model, any_model=True) as session:
        why = review.explain(session, label, item_id, content)
    views.report(why, partial(views.explanation, details=details), as_json)
