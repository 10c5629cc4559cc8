"""Asking an adapter to tune the cluster's encoder, following it, and taking that back.

`streamer.worker.tuner` takes up the request, and `tuning_run` does the work.
"""

import time
from collections.abc import Iterator

from pydantic import StrictBool

from sin.tuning import can_tune
from streamer.actions.cluster import calibrating, models
from streamer.actions.session import ClusterSession
from streamer.actions.views import TuningJobView, TuningView
from streamer.errors import Pending, UserError
from topics.heads import SILENT_TUNER_AFTER, TuningJob

_WORTH_TUNING = 100  # positives, of all labels together
_GROWTH = 1.5  # of those since the last tuning, for another to be worth it
_LOOK_EVERY = 0.2  # seconds


def state(session: ClusterSession) -> TuningView:
    """Say whether the encoder is tuned, whether tuning is worth it, and how the last one went."""
    versions, examples = session.versions(), count_examples(session)
    tuning, job = versions.tuning, versions.tuning_job
    tried = max(tuning.examples if tuning else 0, job.examples if job else 0)
    tunable, has_grown = can_tune(versions.deployed), examples >= _GROWTH * tried
    is_switching = bool(versions.behind and job and tuning and tuning.request == job.request.id)
    return TuningView(
        model=versions.serving.fingerprint,
        tunable=tunable,
        tuned=bool(tuning),
        examples=examples,
        tuned_on=tuning.examples if tuning else None,
        suggested=tunable and has_grown and examples >= _WORTH_TUNING and not versions.is_tuning,
        relearning=len(versions.behind),
        job=_view(job, is_switching) if job else None,
    )


def tune(session: ClusterSession, undo: StrictBool = False) -> TuningView:
    """Have an adapter tune the encoder on the labels' examples, or undo that.

    A request returns at once. An undo returns when the workers have switched.
    """
    versions = session.versions()
    if undo:
        return _undo(session)
    if not can_tune(versions.deployed):
        raise UserError(
            f"model {versions.deployed.fingerprint} cannot be tuned: only the built-in models can"
        )
    if not count_examples(session):
        raise UserError("no live label has an example to tune on: teach some first")
    calibrating.check_adapter(session)
    if not session.versions().is_tuning:
        models.request_tuning(session, versions.deployed.fingerprint)
    return state(session)


def cancel(session: ClusterSession) -> TuningView:
    """Stop the tuning that is under way, and keep the model as it is."""
    if not models.cancel_tuning(session, session.versions().deployed.fingerprint):
        raise UserError("no tuning is under way, so there is nothing to cancel")
    return state(session)


def follow(session: ClusterSession) -> Iterator[TuningJobView]:
    """Yield the state of the tuning that is under way, whenever it changes."""
    seen, changed = None, 0.0
    while (job := session.versions().tuning_job) and job.is_open:
        if job != seen:
            seen, changed = job, time.monotonic()
            yield _view(job)
        elif time.monotonic() - changed > session.patience + SILENT_TUNER_AFTER:
            raise Pending(
                "the request is sent and will be kept, but no adapter is working on it: start a "
                "worker with the adapter role, or take it back with `tune --cancel`"
            )
        time.sleep(_LOOK_EVERY)


def await_result(session: ClusterSession) -> TuningView:
    """Wait until the workers tag with a tuning that has just ended, if it was accepted."""
    versions = session.versions()
    if (job := versions.tuning_job) and job.progress and job.state == "failed":
        raise UserError(f"the tuning failed, so the model stays as it was: {job.progress.summary}")
    if versions.calibration and versions.tuning:
        calibrating.await_switch(session, versions.calibration)
    return state(session)


def count_examples(session: ClusterSession) -> int:
    """Count the positives of the labels that are learnt."""
    return sum(x.positives for x in session.receipts().all() if x.state in ("live", "muted"))


def _undo(session: ClusterSession) -> TuningView:
    """Return to the encoder as it was deployed, and keep the background."""
    base = session.versions().deployed.fingerprint
    was_under_way = models.cancel_tuning(session, base)
    latest = session.versions().calibration
    if latest and latest.tuning:
        latest = models.store(session, base, models.read_fit(session, latest).untuned(), "untuned")
    if latest and latest.action == "untuned":
        calibrating.await_switch(session, latest)
    elif not was_under_way:
        raise UserError(f"model {base} was not tuned on this cluster, so there is nothing to undo")
    return state(session)


def _view(job: TuningJob, is_switching: bool = False) -> TuningJobView:
    shown = {"step", "done", "total"} if job.is_open else {"summary"}
    progress = job.progress.model_dump(include={"device", *shown}) if job.progress else {}
    state = "switching" if is_switching else job.state
    return TuningJobView(state=state, ts=job.request.ts, source=job.request.source, **progress)
