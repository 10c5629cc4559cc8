"""The `tag` command, which needs no broker."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.layout import Layout
from sin.errors import SinError
from sin.labels import MAX_ANSWERS, content_key
from streamer.commands.opening import open_files
from streamer.commands.options import Calibrate, Device, ModelOption, with_layout
from streamer.commands.output import print_line, track
from streamer.errors import UserError
from streamer.settings import load_settings
from topics.messages import Item
from topics.plain import PlainPrediction, encode, plain

if TYPE_CHECKING:
    from sin.heads import Table
    from sin.labels import Evidence
    from sin.model import Model
    from streamer.actions.files.reading import ExampleRow
    from streamer.actions.files.results import DoubtfulRows

log = logging.getLogger(__name__)

_BATCH_SIZE = 512
_LISTED = 200  # labels
_ROWS_TO_TELL = 10
_OTHER_LANGUAGE = "the items seem not to be in English: try --model builtin-multilingual"


@with_layout
def tag(
    items: Annotated[str, typer.Argument(help="A file of items, or - for standard input.")],
    examples: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Items with their labels, or a corrected --out file. Repeat it: later files win.",
        ),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Labels and their settings. Those without examples are learnt from their names.",
        ),
    ] = None,
    model: ModelOption = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add every label's score.")] = False,
    exclusive: Annotated[
        bool | None,
        typer.Option(help="At most one tag an item. Default: SIN_EXCLUSIVE.", show_default=False),
    ] = None,
    past_labels: Annotated[
        bool, typer.Option("--past-labels", help="Also report the labels from training.")
    ] = False,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="The output is always JSON.")] = True,
    layout: Layout = Layout(),
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Your rows with their tags: .csv, .tsv, .xlsx, .jsonl or .parquet."
        ),
    ] = None,
    max_tags: Annotated[
        int | None, typer.Option(metavar="N", help="The most for an item. Default: SIN_MAX_TAGS.")
    ] = None,
    calibrate: Calibrate = True,
    tune: Annotated[
        bool,
        typer.Option("--tune", help="First tune the encoder on the examples."),
    ] = False,
    ask: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=0,
            max=MAX_ANSWERS,
            help="Let the teacher of SIN_TEACHER_URL answer up to N questions a label.",
        ),
    ] = 0,
    answers: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.jsonl", help="Keeps the teacher's answers: it is read, and added to."
        ),
    ] = None,
) -> None:
    """Tag a file offline. Learns the examples' labels as the worker would."""
    settings = load_settings(model=model, device=device, exclusive=exclusive, max_tags=max_tags)
    if not examples and labels is None and not past_labels:
        raise UserError("there are no labels to tag with: give --examples FILE")
    if answers and (answers.suffix != ".jsonl" or not (ask or answers.exists())):
        raise UserError("--answers names a .jsonl file, which --ask makes and later runs read")
    from streamer.actions.files.asking import ask_about_file, teacher_of
    from streamer.actions.files.offline import evidence_by_label, learn, tuned_on_files
    from streamer.actions.files.results import DoubtfulRows, open_results
    from streamer.actions.files.suspects import warn_of_suspects

    teacher = teacher_of(settings) if ask else None
    if answers and answers.is_file() and answers.stat().st_size:
        examples = [*(examples or ()), str(answers)]
    examples, results, doubtful = examples or [], None, None
    counts: Counter[str] = Counter()
    rows = tagged = 0
    with ExitStack() as stack:
        if out:
            results = stack.enter_context(open_results(out, items, [*examples, labels]))
        reread, written = tune or bool(ask), list["ExampleRow"]()
        files = open_files(
            settings, items, examples, labels, layout, results, calibrate, reread, written.extend
        )
        loaded, ledger, read = stack.enter_context(files)
        if teacher:
            ask_about_file(loaded, ledger, read, teacher, ask, answers, track)
        taught = evidence_by_label(loaded, ledger)
        warn_of_suspects(loaded, taught, written)
        if tune:
            tuning = tuned_on_files(loaded, ledger, read if calibrate else (), calibrate, track)
            log.info("%s", tuning.summary)
            loaded = tuning.model
        table = learn(loaded, ledger, past_labels, track)
        if results:
            answered = {content_key(x) for evidence in taught.values() for x in evidence.examples}
            doubtful = DoubtfulRows(loaded, table, answered)
        may_wait = items == "-" and not isinstance(read, Sized)
        predictions = _predictions(
            loaded, table, read, scores, settings.max_tags, doubtful, read_ahead=not may_wait
        )
        if results or not sys.stdout.isatty():  # on a terminal, the predictions are the progress
            predictions = track(
                predictions, "Tagging", len(read) if isinstance(read, Sized) else None
            )
        for prediction in predictions:
            results.add_prediction(prediction) if results else print_line(encode(prediction))
            counts.update(each.label for each in prediction.tags)
            rows, tagged = rows + 1, tagged + bool(prediction.tags)
        if results and doubtful:
            results.marks = doubtful.marks()
    if results:
        log.info(
            "Wrote %s. The column check marks the rows most worth a look: correct their tags, "
            "put x in check, and run this again with --examples %s added and another --out",
            out,
            out,
        )
    if rows:
        listed = sorted(table.labels, key=lambda label: -counts[label])
        shown = [f"{label} {counts[label]:,}" for label in listed[:_LISTED]]
        shown += [f"and {len(listed) - _LISTED:,} more labels"] * (len(listed) > _LISTED)
        log.info("%d of %d rows have a tag: %s", tagged, rows, ", ".join(shown))
        _advise(loaded, {x: taught[x] for x in table.labels if x in taught}, counts, rows)


def _advise(
    model: "Model", taught: Mapping[str, "Evidence"], counts: Counter[str], rows: int
) -> None:
    """Name the labels that tag none of many rows, and those that are taught too narrowly."""
    from streamer.actions.files.offline import are_too_alike

    if rows >= _ROWS_TO_TELL and (dead := [repr(x) for x in taught if not counts[x]]):
        log.warning(
            "no row got %s: if some should, add a few of them to the examples", ", ".join(dead)
        )
    if narrow := [repr(x) for x, own in taught.items() if are_too_alike(model, own.positives)]:
        log.warning(
            "the examples of %s are too alike, so items in other words may be missed: vary them",
            ", ".join(narrow),
        )


def _predictions(
    model: "Model",
    table: "Table",
    items: Iterable[Item],
    scores: bool,
    max_tags: int,
    doubtful: "DoubtfulRows | None",
    read_ahead: bool,
) -> Iterator[PlainPrediction]:
    from sin.device import overlapping
    from streamer.agents.tagger.predictions import UNREADABLE, predict
    from streamer.inputs.decoding import model_input

    def tagged(chunk: list[Item]) -> tuple[list[Item], list[PlainPrediction]]:
        given, every = list(map(plain, chunk)), scores or bool(doubtful)
        return chunk, list(predict(model, table, given, scores=every, max_tags=max_tags))

    unreadable, each_of = 0, overlapping if read_ahead else map
    for number, (chunk, found) in enumerate(each_of(tagged, _batches(items))):
        if not (number or model.text_encoder.knows_language([x.text for x in chunk if x.text])):
            log.warning(_OTHER_LANGUAGE)
        if doubtful:
            doubtful.add([model_input(item, model) for item in chunk], found)
        for each in found:
            unreadable += each.unreadable
            each.scores = each.scores if scores else None
            yield each
        sys.stdout.flush()
    if unreadable:
        log.warning("%d of the items got no tag: %s", unreadable, UNREADABLE)


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Group items into batches. Those before a bad row still come out."""
    chunk: list[Item] = []
    try:
        for item in items:
            chunk.append(item)
            if len(chunk) == _BATCH_SIZE:
                yield chunk
                chunk = []
    except SinError:
        yield chunk
        raise
    yield chunk
