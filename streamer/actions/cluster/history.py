"""Who said or changed what, and taking changes back."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import StrictBool

from sin.labels import label_id
from streamer.actions.cluster.models import calibrations, model_changes
from streamer.actions.files.export import ExportedModel
from streamer.actions.labels import examples
from streamer.actions.labels.lifecycle import publish
from streamer.actions.labels.teaching import await_receipts
from streamer.actions.session import ClusterSession
from streamer.actions.stream.activity import newest_model
from streamer.actions.stream.backfills import parse_time
from streamer.actions.views import (
    ChangeView,
    Differences,
    History,
    ItemView,
    Limit,
    RevertResult,
    Token,
)
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.ledger import history
from streamer.ledger.history import Change, Selection
from streamer.ledger.ledger import Ledger
from topics.messages import Id, Label, Receipt
from topics.records import Definition, Policy, Revert, Statement
from topics.specs import CLIENT_ID, model_of_client

_SHOWN = 20  # of the changes that a revert takes back


def list_changes(
    session: ClusterSession,
    label: Label | None = None,
    source: str | None = None,
    since: str | int | None = None,
    until: str | int | None = None,
    limit: Limit = 50,
) -> History:
    """List who said or changed what, newest first."""
    ledger, chosen = session.ledger(), _selection(session, label, source, since, until)
    found = [
        *islice(_views(ledger, history.changes(ledger, chosen), chosen.names), limit + 1),
        *_model_changes(session, chosen),
        *_chosen_thresholds(ledger, chosen),
    ]
    found.sort(key=lambda change: -change.ts)
    return History(changes=found[:limit], more=len(found) > limit)


def revert(
    session: ClusterSession,
    label: Label | None = None,
    source: str | None = None,
    since: str | int | None = None,
    until: str | int | None = None,
    dry_run: StrictBool = False,
) -> RevertResult:
    """Take changes back, so that what stood before stands again.

    To take back just what a `dry_run` has shown, give the `since` and `until` of its answer.
    """
    if (label, source, since, until) == (None,) * 4:
        raise UserError("say which changes to take back: give a label, a source or a time")
    ledger, chosen = session.ledger(), _selection(session, label, source, since, until)
    oldest = now_ms() - session.cluster.settings.history.total_seconds() * 1000
    unwanted, too_old = history.revertible(ledger, chosen, oldest)
    reverts = history.reverts_of(ledger, unwanted, chosen.names, ts=now_ms(), source=session.source)
    after = _with(ledger.copy(), reverts) if reverts else ledger
    aliases = list(history.aliases_in_use(ledger, after, unwanted, session.source))
    targets = {identity for each in reverts for _, identity in each.reverts}
    taken = (change for change in unwanted if change.identity in targets)
    result = RevertResult(
        reverted=len(targets),
        changes=list(islice(_views(ledger, taken, chosen.names), _SHOWN)),
        labels=history.differences(ledger, _with(after, aliases)),
        too_old=too_old,
        model_changes=len(list(_model_changes(session, chosen))),
        since=chosen.since,
        until=unwanted[0].ts if unwanted else None,
        done=not dry_run,
    )
    check_routes(session, result.labels)
    if reverts and not dry_run:
        publish(session, [*aliases, *reverts])
        await_labels(session)
        _measure_again(session)
    return result


def undo(
    session: ClusterSession,
    label: Label,
    item_id: Id,
    request: Token | None = None,
    answer: Token | None = None,
) -> Receipt:
    """Take back one's own last answer for an item, or the one that the request `answer` gave."""
    was_audited = session.register().answer(session.label(label), item_id)
    receipt = examples.undo(session, label, item_id, request, answer)
    if was_audited:
        _measure_again(session)
    return session.receipts().get(label) or receipt


def exported_model(session: ClusterSession) -> ExportedModel | None:
    """Name the model with which the cluster tags, without loading it."""
    cluster = session.cluster
    taggers = [] if cluster.settings.standin else cluster.members("tagger")
    running = min(map(model_of_client, taggers), default=None) or newest_model(session)
    for latest in reversed(calibrations(session)):
        if running in (None, latest.base, latest.model):
            return ExportedModel(fingerprint=latest.model, calibrated=not latest.undoes)
    return ExportedModel(fingerprint=running, calibrated=False) if running else None


def check_routes(session: ClusterSession, labels: Differences) -> None:
    """Refuse changes that would give a label a route which a person could not set."""
    for label, facts in labels.items():
        if topic := facts.get("topic", (None, None))[1]:
            try:
                session.cluster.check_route(topic)
            except UserError as error:
                raise UserError(
                    f"nothing was changed: {label!r} would be routed, and {error}"
                ) from None


def await_labels(session: ClusterSession) -> None:
    """Wait until the workers have dealt with a change that may concern any label."""
    await_receipts(session, [])
    await_receipts(session, [receipt.label for receipt in session.receipts().all()])


def _measure_again(session: ClusterSession) -> None:
    if session.register().measurements:
        from streamer.actions.labels import audits  # which imports torch

        with suppress(UserError):  # as with another model than the workers', who then do it
            audits.measure_again(session, audits.outdated(session))


def _with(ledger: Ledger, records: Iterable[Change]) -> Ledger:
    with ledger.batch():
        for record in records:
            ledger.add(record)
    return ledger


def _selection(
    session: ClusterSession,
    label: str | None,
    source: str | None,
    since: str | int | None,
    until: str | int | None,
) -> Selection:
    """Parse a request's filters. A label that a revert has removed still has its history."""
    ledger = session.ledger()
    names = ledger.names.members(ledger.names.of(label)) if label else []
    if label and not ledger.knows(label_id(label)):
        is_mentioned = any(history.changes(ledger, Selection(names)))
        names = names if is_mentioned else [session.label(label)]
    start = 0 if since is None else parse_time(since)
    return Selection(names, source, start, math.inf if until is None else parse_time(until))


def _views(ledger: Ledger, changes: Iterable[Change], only: Sequence[str]) -> Iterator[ChangeView]:
    """Describe changes. An annotation that was joined or sent twice is one."""
    seen = set[str]()
    for change in changes:
        if change.identity not in seen:
            seen.add(change.identity)
            view = ChangeView(ts=change.ts, source=change.source, **_described(change))
            if history.is_reverted(ledger, change, only):
                view.state = "reverted"
            elif isinstance(change, Statement) and _is_overruled(ledger, change):
                view.state = "overruled"
            yield view


def _is_overruled(ledger: Ledger, said: Statement) -> bool:
    found = ledger.resolution(said.item_id)
    standing = [found.review, *(statement for _, statement in found.verdicts.values())]
    standing += [x for label, (_, x) in found.answers.items() if not found.overrules_answer(label)]
    is_last_list = said.replace and said.key in found.needed
    return not (is_last_list or any(x and x.identity == said.identity for x in standing))


def _described(change: Change) -> dict[str, Any]:
    """Give the `kind` of a change, its `labels`, `what` it did in words, and any `item`."""
    if isinstance(change, Revert):
        what = f"took back {len(change.reverts):,} change{'s' * (len(change.reverts) > 1)}"
        return {"kind": "revert", "labels": change.labels, "what": what}
    if isinstance(change, Policy):
        what = f"approval {'on' if change.approval else 'off'}"
        return {"kind": "approval", "labels": [], "what": what}
    if isinstance(change, Definition):
        return _described_definition(change)
    said = {"yes": change.labels, "no": change.not_labels, "retracted": change.retract}
    if change.sin_weight == 0:
        said = {"cannot tell": change.labels + change.not_labels}
    parts = [f"{verdict}: {', '.join(names)}" for verdict, names in said.items() if names]
    parts += ["no other label"] * change.complete + ["replaces earlier labels"] * change.replace
    parts += [f"as a teacher, with weight {change.sin_weight:.2g}"] if change.sin_weight else []
    return {
        "kind": "annotation",
        "labels": [name for names in said.values() for name in names],
        "what": "; ".join(parts),
        "item": ItemView.of(change.item_id, change.snapshot.content if change.snapshot else None),
    }


def _described_definition(change: Definition) -> dict[str, Any]:
    if change.into:
        what = f"{change.label} merged into {change.into}"
        return {"kind": "merge", "labels": [change.label, change.into], "what": what}
    said = change.model_dump(exclude_defaults=True, exclude={"label", "ts", "source", "unset"})
    if said.pop("carries", None):
        said = {"threshold carried over as": change.threshold}
    if said.get("precision") == 0 and change.threshold:  # a threshold always ends a target
        del said["precision"]
    parts = [f"{field} {value!r}" for field, value in said.items()]
    parts += [f"{field} reset" for field in change.unset or ()]
    what = f"{change.label}: {', '.join(parts) or 'created'}"
    return {"kind": "rename" if change.name else "settings", "labels": [change.label], "what": what}


def _model_changes(session: ClusterSession, chosen: Selection) -> Iterator[ChangeView]:
    for x in model_changes(session):
        if chosen.admits(x.source, x.ts, ()):
            what = f"{x.action}: model {x.model}" + (f". {x.summary}" if x.summary else "")
            yield ChangeView(ts=x.ts, source=x.source, kind="model", labels=[], what=what)


def _chosen_thresholds(ledger: Ledger, chosen: Selection) -> Iterator[ChangeView]:
    """Describe the thresholds that the product holds for precision targets."""
    for label, x in ledger.register.measurements.items():
        is_held = x.threshold and x.threshold == ledger.register.settings(label).threshold
        if x.target and is_held and chosen.admits(CLIENT_ID, x.ts, [label]):
            what = f"{label}: threshold {x.threshold:g}, for a precision of {x.target.precision:g}"
            yield ChangeView(ts=x.ts, source=CLIENT_ID, kind="settings", labels=[label], what=what)
