"""The `tune` command."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.layout import Layout
from streamer.commands import views
from streamer.commands.opening import open_files, open_session
from streamer.commands.options import Device, Json, ModelOption, Timeout, with_layout
from streamer.commands.output import print_json, say, track
from streamer.errors import UserError
from streamer.settings import Settings, load_settings

if TYPE_CHECKING:
    from streamer.actions.session import ClusterSession
    from streamer.actions.views import TuningJobView, TuningView

log = logging.getLogger(__name__)


@with_layout
def tune(
    examples: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Items with their labels. Repeat it: later files win."),
    ] = None,
    items: Annotated[
        str | None, typer.Option(metavar="FILE", help="Unlabelled items, to calibrate on too.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="Labels and their settings, as for tag.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Where to write the model.")
    ] = None,
    from_stream: Annotated[
        bool, typer.Option("--from-stream", help="Have an adapter tune the running cluster.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take the cluster's tuning back.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop an adapter's tuning.")] = False,
    status: Annotated[bool, typer.Option("--status", help="Show the cluster's tuning.")] = False,
    timeout: Timeout = 60,
    model: ModelOption = None,
    device: Device = None,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Tune the encoder on your examples. It is kept only if it tags held-out ones better."""
    settings = load_settings(model=model, device=device)
    if not (from_stream or undo or cancel or status):
        if not examples or folder is None:
            missing = "--out DIR" if examples else "--examples FILE, or --from-stream for a cluster"
            raise typer.BadParameter(f"give {missing}")
        return _tune_on_files(settings, examples, items, labels, layout, folder, as_json)
    if from_stream + undo + cancel + status > 1:
        raise UserError("give only one of --from-stream, --undo, --cancel and --status")
    if examples or items or labels:
        raise UserError("a running cluster is tuned without --examples, --items or --labels")
    from sin.folder import check_writable
    from streamer.actions.cluster import tuning

    if folder:
        check_writable(folder)
    with open_session(timeout, model, device) as session:
        if from_stream:
            state = _tune_cluster(session)
        elif undo:
            state = tuning.tune(session, undo=True)
        else:
            state = (tuning.cancel if cancel else tuning.state)(session)
        if folder:
            session.model().save(folder)
    views.report(state, views.tuning, as_json)


def _tune_cluster(session: "ClusterSession") -> "TuningView":
    """Ask for a tuning, and show its steps until the workers have its result."""
    from streamer.actions.cluster import tuning

    def advances(reports: Iterable["TuningJobView"]) -> Iterator[int]:
        done = 0
        for report in reports:
            yield from range(done, done := max(done, report.done or 0))

    tuning.tune(session)
    log.info("The tuning goes on if this command ends. `tune --cancel` stops it.")
    for (step, total), reports in groupby(tuning.follow(session), lambda x: (x.step, x.total)):
        deque(track(advances(reports), step or "Waiting for an adapter", total), maxlen=0)
    return tuning.await_result(session)


def _tune_on_files(
    settings: Settings,
    examples: Sequence[str],
    items: str | None,
    labels: str | None,
    layout: Layout,
    folder: Path,
    as_json: bool,
) -> None:
    from sin.folder import check_writable
    from streamer.actions.files.offline import tuned_on_files

    check_writable(folder)
    with open_files(settings, items, examples, labels, layout) as (loaded, ledger, read):
        tuning = tuned_on_files(loaded, ledger, read, True, track)
    tuning.model.save(folder)
    name = tuning.model.fingerprint
    if as_json:
        gain = tuning.gain and tuning.gain._asdict()
        return print_json(tuning._asdict() | {"folder": str(folder), "model": name, "gain": gain})
    say(tuning.summary)
    say(f"Wrote model {name} to {folder}. Use it with --model {folder} or SIN_MODEL={folder}")
