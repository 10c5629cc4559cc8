"""Fitting a running cluster to its recent items, and undoing that."""

from safetensors.torch import save

from sin.calibration import FEWEST_ITEMS, MOST_ITEMS, encode_background
from sin.content import Content
from sin.labels import content_key, example_rank
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.cluster import backgrounds
from streamer.actions.labels import audits
from streamer.actions.labels.teaching import stored_but
from streamer.actions.session import Desk
from streamer.actions.views import CalibrationView
from streamer.errors import UserError
from streamer.inputs.decoding import model_input
from streamer.kafka.cluster import wait_for
from topics.backgrounds import Calibration
from topics.records import JoinItem
from topics.specs import adapter_of

_ADAPTERS_MOVE_WITHIN = 8.0  # seconds, from one consumer group to the next


def state(desk: Desk) -> CalibrationView:
    lineup = desk.lineup()
    model, latest = lineup.deployed, lineup.calibration
    wanted = model.awaits_background and not latest
    thresholds = [x.label for x in desk.receipts().all() if x.threshold and not x.target]
    return CalibrationView(
        model=lineup.serving.fingerprint,
        deployed=model.fingerprint,
        calibrated=bool(latest and not latest.undoes),
        items=len(latest.items) if latest else 0,
        ts=latest.ts if latest else None,
        relearning=len(lineup.behind),
        suggested=wanted and len(_recent(desk, model, FEWEST_ITEMS)) == FEWEST_ITEMS,
        thresholds=thresholds,
    )


def from_stream(desk: Desk, track: Track = untracked) -> CalibrationView:
    """Returns once every item that is sent from now on is tagged with the new model."""
    model = desk.lineup().deployed
    _check_adapter(desk)
    sample = _recent(desk, model, MOST_ITEMS)
    if len(sample) < FEWEST_ITEMS:
        raise UserError(
            f"calibrating needs {FEWEST_ITEMS} different recent items that are not blank, and the "
            f"join window holds {len(sample)}: send more, or raise SIN_JOIN_WINDOW"
        )
    background = save(encode_background(model, [content for _, content in sample], track))
    items = [(example_rank(item.id), item.ts) for item, _ in sample]
    ours = backgrounds.store(desk, model.fingerprint, background, items)
    # An item may have been forgotten while it was encoded.
    reduced = (x for x in backgrounds.purge(desk) if x.base == ours.base)
    return _await_switch(desk, next(reduced, ours))


def undo(desk: Desk) -> CalibrationView:
    """Back to the model as it was deployed."""
    lineup = desk.lineup()
    if not lineup.calibration:
        raise UserError(
            f"model {lineup.deployed.fingerprint} was not calibrated from this stream, so there "
            "is nothing to undo: check that SIN_MODEL and SIN_EXCLUSIVE are the workers'"
        )
    if lineup.calibration.undoes:
        return _await_switch(desk, lineup.calibration)
    return _await_switch(desk, backgrounds.withdraw(desk, lineup.deployed.fingerprint))


def _recent(desk: Desk, model: Model, count: int) -> list[tuple[JoinItem, Content]]:
    """The newest that differ, and that the model can learn from."""
    found: dict[bytes, tuple[JoinItem, Content]] = {}
    for item in desk.recent.newest():
        if model.can_learn_from(content := model_input(item.content, model)):
            found.setdefault(content_key(content), (item, content))
            if len(found) == count:
                break
    return list(found.values())


def _check_adapter(desk: Desk) -> None:
    def is_running() -> bool:
        return desk.cluster.is_running(adapter_of(desk.lineup().learning.fingerprint))

    if not (desk.cluster.settings.standin or wait_for(is_running, _ADAPTERS_MOVE_WITHIN)):
        raise UserError(
            f"no adapter runs model {desk.lineup().deployed.fingerprint}: start a worker, or "
            "give this command the workers' SIN_MODEL and SIN_EXCLUSIVE"
        )


def _await_switch(desk: Desk, ours: Calibration) -> CalibrationView:
    if desk.lineup().learning.fingerprint != ours.model:
        raise UserError("someone else changed the calibration at the same time: try again")
    with stored_but("the change is sent"):
        while before := len(desk.lineup().behind):
            if not wait_for(lambda: len(desk.lineup().behind) < before, desk.patience):
                raise UserError(
                    f"no adapter has relearnt the last {before} labels in {desk.patience:g} s, "
                    "so the workers tag as before: see their log"
                )
    audits.renew(desk, audits.outdated(desk))
    return state(desk)
