"""The models that the heads topic stores: their heads, and their calibrated backgrounds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamer.actions.session import ClusterSession
from streamer.actions.views import ModelView
from streamer.clock import now_ms
from streamer.errors import NotFound, UserError
from topics.codec import decode_records, key_text
from topics.heads import (
    MANIFESTS,
    BackgroundPiece,
    Calibration,
    HeadRecord,
    calibration_records,
    undo_record,
)
from topics.records import Job
from topics.specs import adapter_name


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
    bases = {x.model: x.base for x in calibrations(session) if not x.undoes}
    models = _by_model(stored_heads(session))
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
            inherited_thresholds=_inherited_thresholds(session, models, model)
            if model in running
            else None,
            calibration_of=bases.get(model),
        )
        for model, heads in sorted(models.items())
    ]


def _inherited_thresholds(
    session: ClusterSession, models: dict[str, dict[str, StoredHead]], model: str
) -> list[str] | None:
    """Find the labels whose threshold a person set while another model served them."""
    register = session.register()
    found = {
        label
        for other in models.keys() - {model}
        for label, head in models[other].items()
        if head.serves and head.threshold and head.threshold == register.settings(label).threshold
    }
    return sorted(register.names.shown(label) or label for label in found) or None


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
    for calibration in backgrounds:
        _discard_calibration(session, calibration)
    session.cluster.produce(session.topics.heads, ((head.key, None) for head in own))
    return len(own)


def _by_model(heads: list[StoredHead]) -> dict[str, dict[str, StoredHead]]:
    latest: dict[str, dict[str, StoredHead]] = defaultdict(dict)
    for head in heads:
        latest[head.model][head.label] = head
    return latest


def calibrations(session: ClusterSession) -> list[Calibration]:
    """Read the calibrations of all models, oldest first. Each base model's last one counts."""
    found: dict[str, Calibration] = {}
    manifests = (x for x in _heads_records(session) if key_text(x.key).startswith(MANIFESTS))
    for record, calibration in decode_records(manifests, Calibration.decode):
        found.pop(key_text(record.key), None)
        if calibration:
            found[calibration.key] = calibration
    return list(found.values())


def store_background(
    session: ClusterSession, base: str, background: bytes, items: Sequence[tuple[str, int]]
) -> Calibration:
    """Write a background in pieces, and then the record that makes workers switch to it."""
    pieces, calibration = calibration_records(base, now_ms(), background, items)
    session.cluster.produce(session.topics.heads, ((x.key, x.encode()) for x in pieces))
    return _announce(session, calibration)


def withdraw_calibration(session: ClusterSession, base: str) -> Calibration:
    """Send the workers back to the model `base` as it was deployed."""
    return _announce(session, undo_record(base, now_ms()))


def _discard_calibration(session: ClusterSession, calibration: Calibration) -> None:
    """Delete a calibration that no adapter runs, and that none would therefore delete."""
    if calibration in _latest(calibrations(session)):
        withdraw_calibration(session, calibration.base)
    keys = [*calibration.piece_keys, calibration.key]
    session.cluster.produce(session.topics.heads, ((key, None) for key in keys))


def purge_backgrounds(session: ClusterSession) -> list[Calibration]:
    """Delete each background that holds a forgotten item, and return the replacements."""
    stored, register, successors = calibrations(session), session.register(), []
    for each in stored:
        rows = {row for row, item in enumerate(each.items) if register.has_forgotten_rank(*item)}
        if rows:
            if each in _latest(stored):
                successors.append(_replace_without(session, each, rows))
            session.cluster.produce(session.topics.heads, ((key, None) for key in each.piece_keys))
    return successors


def _replace_without(
    session: ClusterSession, calibration: Calibration, rows: set[int]
) -> Calibration:
    """Store the background again without these rows, or withdraw it if too few are left."""
    from safetensors.torch import load, save  # few commands get here, and torch takes seconds

    from sin.calibration import FEWEST_ITEMS, without_rows

    keys = set(calibration.piece_keys)
    records = (record for record in _heads_records(session) if key_text(record.key) in keys)
    pieces = {
        piece.index: piece.data
        for _, piece in decode_records(records, BackgroundPiece.decode)
        if piece
    }
    background = b"".join(data for _, data in sorted(pieces.items()))
    items = [item for row, item in enumerate(calibration.items) if row not in rows]
    if len(items) < FEWEST_ITEMS or not calibration.describes(background):
        return withdraw_calibration(session, calibration.base)
    return store_background(
        session, calibration.base, save(without_rows(load(background), rows)), items
    )


def _latest(stored: Sequence[Calibration]) -> list[Calibration]:
    return list({each.base: each for each in stored}.values())


def _announce(session: ClusterSession, calibration: Calibration) -> Calibration:
    session.cluster.produce(session.topics.heads, [(calibration.key, calibration.encode())])
    return calibration


def _heads_records(session: ClusterSession) -> Iterator[Any]:
    return session.cluster.scanner.read(session.cluster.scanner.bounds(session.topics.heads))
