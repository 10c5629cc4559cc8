"""Fitting a running cluster to its recent items, and undoing that."""

import logging
from dataclasses import replace

from pydantic import StrictBool

from sin.calibration import FEWEST_ITEMS, MOST_ITEMS, encode_background
from sin.content import Content
from sin.insight.audit import is_clearly_worse
from sin.labels import example_rank
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.cluster import models, thresholds
from streamer.actions.labels import audits
from streamer.actions.labels.scorer import SAMPLE_MAX_AGE, Sample, current_heads, sample_over_time
from streamer.actions.labels.teaching import pending_on_timeout
from streamer.actions.session import ClusterSession
from streamer.actions.views import CalibrationView
from streamer.agents.adapter.adapting import read_evidence
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.heads.fit import StreamFit
from streamer.kafka.cluster import wait_for
from topics.heads import Calibration, HashedItem, ModelAction, ModelChange
from topics.specs import adapter_name

log = logging.getLogger(__name__)

_ADAPTERS_MOVE_WITHIN = 8.0  # seconds, from one consumer group to the next
_ENOUGH = 200  # different items, for a cluster to calibrate itself
_GROWTH = 3  # by which the sample must be able to grow, for it to do so again
_LASTING = 6 * 3_600_000  # ms that drift must last, and that a rejection holds
_CHECKED_LABELS, _CHECKED_ITEMS = 32, 300
_CHANGES_SHOWN = 5


def state(session: ClusterSession) -> CalibrationView:
    """Say which model tags now, whether it is fitted to the stream, and who changed that."""
    versions, automatic = session.versions(), _is_automatic(session)
    model, latest = versions.deployed, versions.calibration
    is_decided = automatic or (latest and (latest.items or latest.stops_calibrating))
    wanted = model.needs_calibration and not is_decided
    return CalibrationView(
        model=versions.serving.fingerprint,
        deployed=model.fingerprint,
        calibrated=bool(latest and latest.items),
        tuned=bool(versions.tuning),
        items=len(latest.items) if latest else 0,
        ts=latest.ts if latest else None,
        source=latest.source if latest else None,
        relearning=len(versions.behind),
        automatic=automatic,
        suggested=wanted and len(session.recent.sample(SAMPLE_MAX_AGE)) >= FEWEST_ITEMS,
        thresholds=[x.label for x in session.receipts().all() if x.threshold and not x.target],
        changes=list(versions.stored.changes.values())[-_CHANGES_SHOWN:],
    )


def calibrate(
    session: ClusterSession, undo: StrictBool = False, *, track: Track = untracked
) -> CalibrationView:
    """Fit the cluster to its recent items, or undo that. A tuning stays.

    It returns once every item that is sent from now on is tagged with the new model.
    """
    return _undo(session) if undo else _from_stream(session, track)


def awaited_size(session: ClusterSession, drift_began: int | None) -> int | None:
    """Return how many items the cluster needs to calibrate itself now, or None if it should not."""
    versions, now = session.versions(), now_ms()
    is_changing = versions.behind or versions.serving.to_relearn() or versions.is_tuning
    if is_changing or not _is_automatic(session):
        return None
    size, changed = 0, 0
    if latest := versions.calibration:
        size, changed = len(latest.items), latest.ts
    for x in versions.stored.changes.values():
        if x.action == "rejected" and x.base == versions.deployed.fingerprint and x.ts > changed:
            size, changed = (max(size, x.items), x.ts) if now - x.ts < _LASTING else (size, changed)
    if drift_began and now - max(drift_began, changed) > _LASTING:
        return _ENOUGH
    return max(_ENOUGH, min(_GROWTH * size, MOST_ITEMS)) if size < 0.9 * MOST_ITEMS else None


def calibrate_if_sound(session: ClusterSession, size: int, drift_began: int | None) -> None:
    """Calibrate if the stream has `size` different items, unless that makes the tags worse."""
    versions = session.versions()
    deployed, latest = versions.deployed, versions.calibration
    if len(sample := sample_over_time(session, deployed, drift_began)) < size:
        return
    fit = _fit(session, sample, untracked)
    worse = _tags_worse(session, fit.applied_to(deployed), [content for _, content in sample])
    if session.versions().calibration is not latest:  # a person has acted meanwhile
        return
    if worse:
        change = ModelChange(
            ts=now_ms(),
            source=session.source,
            action="rejected",
            base=deployed.fingerprint,
            model=versions.serving.fingerprint,
            items=len(sample),
        )
        models.record_change(session, change)
        log.warning("Not calibrating on %d items: the labels' examples fare worse", len(sample))
    else:
        model = _store(session, fit).model
        log.info("Calibrating on %d items. The workers move to model %s", len(sample), model)


def _is_automatic(session: ClusterSession) -> bool:
    """Tell whether the cluster calibrates itself. A person's folder or undo keeps it from that."""
    versions = session.versions()
    undone = versions.calibration and versions.calibration.stops_calibrating
    is_on = session.cluster.settings.calibrate == "auto"
    return is_on and versions.deployed.needs_calibration and not undone


def _tags_worse(session: ClusterSession, new: Model, stream: list[Content]) -> bool:
    """Compare a new model with the one that tags, on the labels that have the most examples."""
    old, ledger = session.model(), session.ledger()
    new = new.with_cache_of(old)
    stored = map(ledger.evidence, sorted(current_heads(session, old).heads()))
    richest = sorted(stored, key=lambda x: -x.positive_count)[:_CHECKED_LABELS]
    evidence = [read_evidence(ledger, old, x)[0] for x in richest]
    return is_clearly_worse(new, old, evidence, stream[:_CHECKED_ITEMS])


def _from_stream(session: ClusterSession, track: Track) -> CalibrationView:
    model = session.versions().deployed
    check_adapter(session)
    sample = sample_over_time(session, model)
    if len(sample) < FEWEST_ITEMS:
        raise UserError(
            f"calibrating needs {FEWEST_ITEMS} different recent items that are not blank, and the "
            f"join window holds {len(sample)}: send more, or raise SIN_JOIN_WINDOW"
        )
    return await_switch(session, _store(session, _fit(session, sample, track)))


def hashed_items(sample: Sample) -> list[HashedItem]:
    """Name a sample's items as a calibration stores them."""
    return [(example_rank(item.id), item.ts) for item, _ in sample]


def _fit(session: ClusterSession, sample: Sample, track: Track) -> StreamFit:
    """Encode a sample as a new background, beside the tuning that the cluster may have."""
    contents = [content for _, content in sample]
    background = encode_background(session.versions().deployed, contents, track)
    return _only_tuning(session).calibrated(background, hashed_items(sample))


def _only_tuning(session: ClusterSession) -> StreamFit:
    versions = session.versions()
    fit = models.read_fit(session, versions.calibration if versions.tuning else None)
    return replace(fit.calibrated({}, []), undone=False)


def _store(
    session: ClusterSession, fit: StreamFit, action: ModelAction = "calibrated"
) -> Calibration:
    """Store a fit, without the items that were forgotten while it was encoded."""
    fit = fit.without(session.register().has_forgotten_rank)

    def check() -> None:
        if fit.tuning != session.versions().tuning:
            raise models.Changing

    return models.store(session, session.versions().deployed.fingerprint, fit, action, check)


def _undo(session: ClusterSession) -> CalibrationView:
    """Return to the background that the model was deployed with."""
    versions = session.versions()
    if not (latest := versions.calibration):
        raise UserError(
            f"model {versions.deployed.fingerprint} was not calibrated from this stream, so there "
            "is nothing to undo: check that SIN_MODEL and SIN_EXCLUSIVE are the workers'"
        )
    if latest.items:
        latest = _store(session, replace(_only_tuning(session), undone=True), "undone")
    return await_switch(session, latest)


def check_adapter(session: ClusterSession) -> None:
    """Refuse a change of model that no adapter would carry out."""

    def is_running() -> bool:
        versions = session.versions()  # an adapter stays with the old model while it carries
        own = {versions.learning.fingerprint, versions.serving.fingerprint}
        return any(session.cluster.is_running(adapter_name(model)) for model in own)

    if not (session.cluster.settings.standin or wait_for(is_running, _ADAPTERS_MOVE_WITHIN)):
        raise UserError(
            f"no adapter runs model {session.versions().deployed.fingerprint}: start a worker, or "
            "give this command the workers' SIN_MODEL and SIN_EXCLUSIVE"
        )


def await_switch(session: ClusterSession, ours: Calibration) -> CalibrationView:
    """Wait until every label is relearnt with the new model, and renew thresholds and audits."""
    await_relearning(session, ours)
    audits.measure_again(session, audits.outdated(session))
    return state(session)


def await_relearning(session: ClusterSession, ours: Calibration) -> None:
    """Wait until every label is relearnt with the new model, and has its threshold for that."""
    if (session.versions().calibration or ours).model != ours.model:
        raise UserError("someone else changed the calibration at the same time: try again")
    with pending_on_timeout("the change is sent"):
        while before := len(session.versions().behind):
            if not wait_for(lambda: len(session.versions().behind) < before, session.patience):
                raise UserError(
                    f"no adapter has relearnt the last {before} labels in {session.patience:g} s, "
                    "so the workers tag as before: see their log"
                )
    thresholds.settle(session)
