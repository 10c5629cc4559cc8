"""Fitting a running cluster to its recent items, and undoing that."""

from pydantic import StrictBool
from safetensors.torch import save

from sin.calibration import FEWEST_ITEMS, MOST_ITEMS, encode_background
from sin.content import Content
from sin.labels import content_key, example_rank
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.cluster import models
from streamer.actions.labels import audits
from streamer.actions.labels.teaching import pending_on_timeout
from streamer.actions.session import ClusterSession
from streamer.actions.views import CalibrationView
from streamer.errors import UserError
from streamer.inputs.decoding import model_input
from streamer.kafka.cluster import wait_for
from topics.heads import Calibration
from topics.records import JoinItem
from topics.specs import adapter_name

_ADAPTERS_MOVE_WITHIN = 8.0  # seconds, from one consumer group to the next


def state(session: ClusterSession) -> CalibrationView:
    """Say which model tags now, and whether it is fitted to the stream."""
    versions = session.versions()
    model, latest = versions.deployed, versions.calibration
    wanted = model.needs_calibration and not latest
    thresholds = [x.label for x in session.receipts().all() if x.threshold and not x.target]
    return CalibrationView(
        model=versions.serving.fingerprint,
        deployed=model.fingerprint,
        calibrated=bool(latest and not latest.undoes),
        items=len(latest.items) if latest else 0,
        ts=latest.ts if latest else None,
        relearning=len(versions.behind),
        suggested=wanted and len(_recent(session, model, FEWEST_ITEMS)) == FEWEST_ITEMS,
        thresholds=thresholds,
    )


def calibrate(
    session: ClusterSession, undo: StrictBool = False, *, track: Track = untracked
) -> CalibrationView:
    """Fit the cluster to its recent items, or undo that.

    It returns once every item that is sent from now on is tagged with the new model.
    """
    return _undo(session) if undo else _from_stream(session, track)


def _from_stream(session: ClusterSession, track: Track) -> CalibrationView:
    model = session.versions().deployed
    _check_adapter(session)
    sample = _recent(session, model, MOST_ITEMS)
    if len(sample) < FEWEST_ITEMS:
        raise UserError(
            f"calibrating needs {FEWEST_ITEMS} different recent items that are not blank, and the "
            f"join window holds {len(sample)}: send more, or raise SIN_JOIN_WINDOW"
        )
    background = save(encode_background(model, [content for _, content in sample], track))
    items = [(example_rank(item.id), item.ts) for item, _ in sample]
    ours = models.store_background(session, model.fingerprint, background, items)
    # An item may have been forgotten while it was encoded.
    reduced = (x for x in models.purge_backgrounds(session) if x.base == ours.base)
    return _await_switch(session, next(reduced, ours))


def _undo(session: ClusterSession) -> CalibrationView:
    """Return to the model as it was deployed."""
    versions = session.versions()
    if not versions.calibration:
        raise UserError(
            f"model {versions.deployed.fingerprint} was not calibrated from this stream, so there "
            "is nothing to undo: check that SIN_MODEL and SIN_EXCLUSIVE are the workers'"
        )
    if versions.calibration.undoes:
        return _await_switch(session, versions.calibration)
    return _await_switch(
        session, models.withdraw_calibration(session, versions.deployed.fingerprint)
    )


def _recent(session: ClusterSession, model: Model, count: int) -> list[tuple[JoinItem, Content]]:
    """Collect the newest distinct items that the model can learn from."""
    found: dict[bytes, tuple[JoinItem, Content]] = {}
    for item in session.recent.newest():
        if model.can_learn_from(content := model_input(item.content, model)):
            found.setdefault(content_key(content), (item, content))
            if len(found) == count:
                break
    return list(found.values())


def _check_adapter(session: ClusterSession) -> None:
    def is_running() -> bool:
        return session.cluster.is_running(adapter_name(session.versions().learning.fingerprint))

    if not (session.cluster.settings.standin or wait_for(is_running, _ADAPTERS_MOVE_WITHIN)):
        raise UserError(
            f"no adapter runs model {session.versions().deployed.fingerprint}: start a worker, or "
            "give this command the workers' SIN_MODEL and SIN_EXCLUSIVE"
        )


def _await_switch(session: ClusterSession, ours: Calibration) -> CalibrationView:
    """Wait until every label is relearnt with the new model, then measure audited ones again."""
    if session.versions().learning.fingerprint != ours.model:
        raise UserError("someone else changed the calibration at the same time: try again")
    with pending_on_timeout("the change is sent"):
        while before := len(session.versions().behind):
            if not wait_for(lambda: len(session.versions().behind) < before, session.patience):
                raise UserError(
                    f"no adapter has relearnt the last {before} labels in {session.patience:g} s, "
                    "so the workers tag as before: see their log"
                )
    audits.measure_again(session, audits.outdated(session))
    return state(session)
