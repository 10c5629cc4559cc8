"""The model, the cluster and the files that a command works on."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sin.data.layout import Layout
from sin.errors import SinError
from streamer.commands.output import track
from streamer.errors import UserError
from streamer.settings import Settings, load_settings
from topics.messages import Item
from topics.specs import model_of_client

if TYPE_CHECKING:
    from sin.model import Model
    from streamer.actions.files.reading import ExampleRow
    from streamer.actions.files.results import TaggedFile
    from streamer.actions.session import ClusterSession
    from streamer.ledger.ledger import Ledger

log = logging.getLogger(__name__)


def open_model(settings: Settings) -> "Model":
    """Load the model that the settings name, and log which it is."""
    from sin.models.loading import load_model

    source = settings.model_source
    model = load_model(
        source, settings.device, exclusive=settings.exclusive, arithmetic=settings.arithmetic
    )
    mode = ", exclusive" if model.exclusive else ""
    log.info("Model %s (%s%s) on %s", source, model.fingerprint, mode, model.device)
    return model


@contextmanager
def open_session(
    patience: float = 30,
    model: str | None = None,
    device: str | None = None,
    *,
    any_model: bool = False,
) -> Iterator["ClusterSession"]:
    """Connect to the cluster. The model is loaded only if the command scores something.

    It must be the workers' model, unless `any_model` lets a person name another to try.
    """
    from streamer.actions.cluster.models import calibrations
    from streamer.actions.session import ClusterSession
    from streamer.actions.stream.activity import newest_model
    from streamer.kafka.cluster import connect

    def load() -> "Model":
        loaded = open_model(settings)
        members = [] if settings.standin else cluster.members("tagger")
        theirs = set(map(model_of_client, members)) or {newest_model(session) or loaded.fingerprint}
        # A prediction names the calibrated model, and this is the one that it was made from.
        bases = set() if members else {x.base for x in calibrations(session)}
        if loaded.fingerprint not in theirs | bases:
            difference = (
                f"the workers tag with model {', '.join(sorted(theirs))}, and this is "
                f"{loaded.fingerprint}: give this command their SIN_MODEL and SIN_EXCLUSIVE"
            )
            if not (model and any_model):
                raise UserError(difference)
            log.warning("%s", difference)
        return loaded

    settings = load_settings(model=model, device=device)
    with connect(settings) as cluster:
        session = ClusterSession(cluster, load, patience)
        yield session


@contextmanager
def open_files(
    settings: Settings,
    items: str | None,
    examples: Sequence[str],
    labels: str | None,
    layout: Layout,
    results: "TaggedFile | None" = None,
    calibrate: bool = True,
    reread: bool = False,
    on_examples: Callable[[list["ExampleRow"]], None] = lambda rows: None,
) -> Iterator[tuple["Model", "Ledger", Iterable[Item]]]:
    """Open the model, the examples and the items of a command that needs no broker.

    With `calibrate`, a model that needs it is fitted to the files, and vectors get a model if none
    is named. Otherwise the items are read as they come, unless they are to be `reread`. `results`
    is given each of their rows, and `on_examples` the examples' rows.
    """
    if [items, *examples, labels].count("-") > 1:
        raise UserError("only one of ITEMS, --examples and --labels can be standard input")
    from streamer.actions.files.fitting import (
        OwnVectors,
        SpooledItems,
        calibrated_on_texts,
        peek_for_vectors,
    )
    from streamer.actions.files.offline import fold_examples
    from streamer.actions.files.reading import (
        checked_items,
        read_examples,
        read_item_rows,
        read_labels,
    )
    from streamer.inputs.decoding import check_readable

    shown = replace(layout, format=None)  # --format is for the items: other files show their form
    rows, own = iter(()) if items is None else read_item_rows(items, layout, results), None
    if calibrate and settings.model is None and settings.model_source == "builtin":
        has_vectors, rows = peek_for_vectors(rows)
        if items is None and examples[0] != "-":
            with suppress(SinError):  # an export's first row is no item
                has_vectors, _ = peek_for_vectors(read_item_rows(examples[0], shown))
        own = OwnVectors("builtin", settings) if has_vectors else None
    if own:
        taught, read = read_examples(examples, own.check, shown), own.read(items or "", rows)
    else:
        model = open_model(settings)
        taught = read_examples(examples, partial(check_readable, model=model), shown)
        read = checked_items(items or "", rows, lambda row: check_readable(row.item, model))
    on_examples(taught.rows)
    defined = [] if labels is None else read_labels(labels, 0, shown)
    ledger = fold_examples("", taught.rows, [*taught.settings, *defined], settings.max_labels)
    calibrate = bool(own) or (calibrate and model.needs_calibration)
    if not (calibrate or reread):
        yield model, ledger, read
        return
    with tempfile.TemporaryFile() as file:
        spooled = SpooledItems(track(read, "Reading items"), file)
        if own:
            yield own.for_tagging(spooled, taught.rows, track), ledger, spooled
        elif calibrate:
            yield calibrated_on_texts(model, spooled, taught, track), ledger, spooled
        else:
            yield model, ledger, spooled


def check_report(report: Path, data: str) -> None:
    """Check that the report can be written, before a long training rather than after it."""
    if report.is_dir() or report.resolve() == Path(data).resolve():
        raise UserError(f"--report would overwrite {report}: name a file such as report.html")
    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=report.parent).close()
    except OSError as error:
        raise UserError(f"cannot write the report to {report}: {error.strerror}") from None
