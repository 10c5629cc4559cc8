"""The models that the heads topic stores: their heads, their calibrations and their tunings."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple

from streamer.actions.session import ClusterSession
from streamer.actions.views import ModelView
from streamer.clock import now_ms
from streamer.errors import NotFound, UserError
from topics.codec import decode_records, key_text
from topics.heads import (
    BackgroundPiece,
    Calibration,
    HeadRecord,
    ModelAction,
    ModelChange,
    TuningRequest,
    calibration_records,
    is_migrated_from,
    undo_record,
)
from topics.records import Job
from topics.specs import adapter_name

if TYPE_CHECKING:
    from streamer.heads.fit import StreamFit

_CHANGES_KEPT = 200


class Changing(UserError):
    """A calibration was replaced while it was being read, or some of its pieces are gone."""

    def __init__(self) -> None:
        super().__init__("the workers are changing their model just now: try again")


class StoredHead(NamedTuple):
    """A head record without its weights. It is `stale` if later evidence calls for another."""

    key: str
    model: str
    label: str
    offset: int
    serves: bool
    stale: bool
    unusable: int
    threshold: float | None = None


def stored_heads(session: ClusterSession) -> list[StoredHead]:
    """Read the heads of all models, those from the oldest evidence first."""
    scanner, topics = session.cluster.scanner, session.topics
    jobs = decode_records(scanner.read(scanner.bounds(topics.jobs)), Job.decode)
    latest = {job.label_id: job for _, job in jobs if job}
    found: dict[str, StoredHead] = {}
    for record, x in decode_records(scanner.read(scanner.bounds(topics.heads)), HeadRecord.decode):
        found.pop(key_text(record.key), None)
        if x:
            job = latest.get(x.label_id)
            stale = bool(job and x.offset < job.offset and x.digest != job.digest)
            facts = x.model, x.label_id, x.offset, bool(x.head), stale, x.unusable
            threshold = x.head.threshold if x.head else None
            found[x.key] = StoredHead(x.key, *facts, threshold)
    return sorted(found.values(), key=lambda head: head.offset)


def list_models(session: ClusterSession) -> list[ModelView]:
    """List every model that has heads or a background on the cluster."""
    models = _by_model(stored_heads(session))
    bases = {
        model: x.base
        for x in calibrations(session)
        if not x.undoes
        for model in [y for y in models if is_migrated_from(y, x.model)] or [x.model]
    }
    models |= {model: {} for model in bases if model not in models}
    labels = {x for heads in models.values() for x, head in heads.items() if head.serves}
    running = {model for model in models if session.cluster.is_running(adapter_name(model))}
    return [
        ModelView(
            model=model,
            running=model in running,
            labels=sum(head.serves for head in heads.values()),
            behind=len(labels - heads.keys()) + sum(head.stale for head in heads.values()),
            unusable=sum(head.unusable for head in heads.values()),
            calibration_of=bases.get(model),
        )
        for model, heads in sorted(models.items())
    ]


def model_changes(session: ClusterSession) -> list[ModelChange]:
    """List who has changed the cluster's model, how and when, oldest first."""
    return list(session.stored_models().changes.values())


def prune(session: ClusterSession, model: str) -> int:
    """Delete the heads of a model that no longer runs, and return their number.

    Its consumer group is deleted first, so that it relearns every label if it is started again.
    """
    heads = stored_heads(session)
    own = [head for head in heads if head.model == model]
    backgrounds = [x for x in calibrations(session) if x.model == model and not x.undoes]
    if not (own or backgrounds):
        raise NotFound(f"model {model!r} has no heads here: list the models")
    if session.cluster.is_running(adapter_name(model)):
        raise UserError(f"an adapter is running model {model}: stop its workers first")
    others = {head.label for head in heads if head.model != model}
    if only := {head.label for head in own if head.serves} - others:
        raise UserError(
            f"{len(only)} labels have no other head: let the next model learn them first"
        )
    session.cluster.delete_group(adapter_name(model))
    if not any(is_migrated_from(head.model, model) for head in heads):  # which needs the background
        for calibration in backgrounds:
            if session.stored_models().is_latest(calibration):
                withdraw_calibration(session, calibration.base, "pruned")
            delete_records(session, [*calibration.piece_keys, calibration.key])
    carried = [x.key for x in session.stored_models().carried.values() if x.model == model]
    delete_records(session, [*carried, *(head.key for head in own)])
    return len(own)


def _by_model(heads: list[StoredHead]) -> dict[str, dict[str, StoredHead]]:
    latest: dict[str, dict[str, StoredHead]] = defaultdict(dict)
    for head in heads:
        latest[head.model][head.label] = head
    return latest


def calibrations(session: ClusterSession) -> list[Calibration]:
    """Read the calibrations of all models, oldest first. Each base model's last one counts."""
    return list(session.stored_models().calibrations.values())


def read_pieces(session: ClusterSession, calibration: Calibration) -> list[BackgroundPiece]:
    """Read the pieces of a calibration's tensors, in order, or refuse if they are not whole."""
    scanner, keys = session.cluster.scanner, set(calibration.piece_keys)
    stored = scanner.read(scanner.bounds(session.topics.heads)) if keys else ()
    wanted = (record for record in stored if key_text(record.key) in keys)
    found = {x.index: x for _, x in decode_records(wanted, BackgroundPiece.decode) if x}
    pieces = [piece for _, piece in sorted(found.items())]
    if keys and not calibration.describes(b"".join(piece.data for piece in pieces)):
        raise Changing
    return pieces


def read_fit(session: ClusterSession, calibration: Calibration | None) -> "StreamFit":
    """Read a calibration with its tensors. None gives the empty fit."""
    from streamer.heads.fit import StreamFit  # few commands get here, and torch takes seconds

    if not calibration:
        return StreamFit()
    data = b"".join(piece.data for piece in read_pieces(session, calibration))
    return StreamFit.decode(calibration, data)


def store(
    session: ClusterSession,
    base: str,
    fit: "StreamFit",
    action: ModelAction,
    check: Callable[[], None] = lambda: None,
) -> Calibration:
    """Write a fit in pieces, and then the record that makes workers switch to it.

    `check` is called between the two, and can raise to leave the model as it is.
    """
    if not fit.tensors:
        return withdraw_calibration(session, base, action, fit.undone)
    pieces, calibration = calibration_records(base, now_ms(), fit.encode(), fit.items)
    calibration.tuning, calibration.undone = fit.tuning, fit.undone or None
    session.cluster.produce(session.topics.heads, ((x.key, x.encode()) for x in pieces))
    try:
        check()
    except Exception:
        delete_records(session, calibration.piece_keys)
        raise
    return _announce(session, calibration, action)


def withdraw_calibration(
    session: ClusterSession, base: str, action: ModelAction = "undone", undone: bool = False
) -> Calibration:
    """Send the workers back to the model `base` as it was deployed."""
    calibration = undo_record(base, now_ms())
    calibration.undone = undone or None
    return _announce(session, calibration, action)


def record_change(session: ClusterSession, change: ModelChange, *before: Calibration) -> None:
    """Add to the history of models, and drop its oldest entries."""
    records = [*((x.key, x.encode()) for x in before), (change.key, change.encode())]
    session.cluster.produce(session.topics.heads, records)
    delete_records(session, list(session.stored_models().changes)[:-_CHANGES_KEPT])


def request_tuning(session: ClusterSession, base: str) -> None:
    """Ask the adapters of the model `base` to tune it. This replaces any earlier request."""
    request = TuningRequest(base=base, id=uuid.uuid4().hex[:8], ts=now_ms(), source=session.source)
    session.cluster.produce(session.topics.heads, [(request.key, request.encode())])


def cancel_tuning(session: ClusterSession, base: str) -> bool:
    """Take back the request to tune the model `base`, and return whether one was open."""
    if not ((job := session.stored_models().tuning_job(base)) and job.is_open):
        return False
    request = job.request.model_copy(update={"cancelled": True})
    session.cluster.produce(session.topics.heads, [(request.key, request.encode())])
    return True


def holds_forgotten(session: ClusterSession) -> bool:
    """Tell whether a stored calibration holds a forgotten item, or has pieces that might."""
    stored = session.stored_models()
    return bool(stored.stray_pieces()) or any(
        _has_forgotten(session, x) for x in stored.calibrations.values()
    )


def purge_backgrounds(session: ClusterSession) -> None:
    """Replace and delete each calibration that holds a forgotten item.

    Its manifest goes last, so the next call finishes what this one leaves.
    """
    for each in calibrations(session):
        is_tainted, stored = _has_forgotten(session, each), session.stored_models()
        if stored.is_latest(each) and (is_tainted or not stored.is_whole(each)):
            _replace(session, each)
        if is_tainted:
            heads = stored_heads(session)
            made = (
                x for x in heads if x.model == each.model or is_migrated_from(x.model, each.model)
            )
            delete_records(session, [*each.piece_keys, *(x.key for x in made), each.key])


def _has_forgotten(session: ClusterSession, calibration: Calibration) -> bool:
    register = session.register()
    return any(register.has_forgotten_rank(*item) for item in calibration.all_items)


def _replace(session: ClusterSession, calibration: Calibration) -> None:
    """Store a calibration again without what is forgotten. A tuning that goes is asked for anew."""
    try:
        fit = read_fit(session, calibration).without(session.register().has_forgotten_rank)
    except Changing:
        fit = read_fit(session, None)
    if session.stored_models().is_latest(calibration):  # or someone has changed it meanwhile
        if calibration.tuning and not fit.tuning:
            request_tuning(session, calibration.base)
        store(session, calibration.base, fit, "erased")


def _announce(
    session: ClusterSession, calibration: Calibration, action: ModelAction
) -> Calibration:
    calibration.source, calibration.action = session.source, action
    facts = calibration.model_dump(include={"base", "model", "ts", "source", "action"})
    change = ModelChange(**facts, items=len(calibration.items))
    if action == "tuned" and (tuning := calibration.tuning):
        change.items, change.summary = len(tuning.items), tuning.summary
    record_change(session, change, calibration)
    return calibration


def delete_records(session: ClusterSession, keys: Collection[str]) -> None:
    """Write a tombstone to the heads topic for each key, in order."""
    session.cluster.produce(session.topics.heads, ((key, None) for key in keys))
