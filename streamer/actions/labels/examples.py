"""A label's examples: looking at them, and giving or undoing a yes or no for an item."""

import secrets
import sys
from collections.abc import Sequence
from itertools import chain, islice

from sin.labels import example_rank
from streamer.actions.labels.lifecycle import publish, revision_of
from streamer.actions.labels.teaching import annotate, await_receipts
from streamer.actions.recent import not_forgotten
from streamer.actions.session import ClusterSession
from streamer.actions.views import (
    Answers,
    ItemIds,
    ItemVerdicts,
    ItemView,
    LabelView,
    Limit,
    Shown,
    Token,
    summary,
)
from streamer.clock import now_ms
from streamer.errors import NotFound, UserError
from streamer.ledger.history import is_reverted, reverts_of
from streamer.ledger.ledger import names_in
from streamer.ledger.verdicts import Verdict, precedence
from topics.messages import Annotation, Id, Label, Receipt
from topics.records import Answer, Basis, Snapshot, Statement

_UNTAUGHT = {"state": "collecting", "positives": 0, "negatives": 0}


def show(session: ClusterSession, label: Label, limit: Limit = 50) -> LabelView:
    """Return a label's receipt and its newest examples."""
    receipt, label_id, ledger = session.receipt(label), session.label(label), session.ledger()
    positives, negatives = (
        [
            ItemView.of(said.item_id, said.snapshot.content, ts=said.ts, source=said.source)
            for said in ledger.newest(label_id, verdict, limit)
            if said.snapshot
        ]
        for verdict in (Verdict.YES, Verdict.NO)
    )
    revision = revision_of(receipt)
    return LabelView(receipt=receipt, revision=revision, positives=positives, negatives=negatives)


def full_item(session: ClusterSession, id: Id, more: Token | None = None) -> ItemView:
    """Return an item with all of its text.

    `more` is the digest of the version that is wanted. Without it, that is the newest.
    """
    version = version_of(session, id, more)
    return ItemView(id=id, text=summary(version.content), ts=version.ts)


def version_of(session: ClusterSession, item_id: str, shown: str | None) -> Snapshot:
    """Find the item's content that has the digest `shown`, or else its newest."""
    ledger, recent = session.ledger(), session.recent.versions(item_id)
    if shown:
        examples = (said.snapshot for said in ledger.statements(item_id) if said.snapshot)
        found = next((x for x in chain(examples, recent) if x.content_digest == shown), None)
    else:
        versions = [*ledger.snapshots(item_id, sys.maxsize), *islice(recent, 1)]
        found = max(versions, key=lambda version: version.order, default=None)
    if not found:
        what = f"item {item_id!r} as it was shown" if shown else f"item {item_id!r}"
        raise NotFound(f"there is no {what} among the examples or in the join window")
    return found


def answer(
    session: ClusterSession,
    label: Label,
    answers: Answers,
    request: Token | None = None,
    shown: Shown | None = None,
    *,
    audited: Basis | None = None,
) -> Receipt:
    """Teach a yes or no for recent items or examples.

    A new name creates the label. Repeating a call with the same `request` changes nothing more.
    An item that is in `shown` is stored with that content, whatever has come under its id since.
    """
    label, shown = session.receipts().meant(label), shown or {}
    ledger, notes, unsent = session.ledger(), list[Answer](), list[Annotation]()
    _check_known(session, list(answers), shown)
    mark = {"source": session.source, "sin_request": request or secrets.token_hex(8)}
    for item_id, yes in answers.items():
        said = {"item_id": item_id, "labels" if yes else "not_labels": [label], **mark}
        identity = Statement.model_validate(said | {"ts": 0, "offset": 0}).identity
        if any(statement.identity == identity for statement in ledger.statements(item_id)):
            continue
        unsent.append(Annotation.model_validate(said | {"sin_shown": shown.get(item_id)}))
        if audited:
            ts = max(now_ms(), ledger.latest(item_id) + 1)
            label_id, item = ledger.names.of(label), example_rank(item_id)
            notes.append(
                Answer(answered=label_id, item=item, ts=ts, audited=audited, statement=identity)
            )
    publish(session, notes)
    if unsent:
        annotate(session, unsent)
    else:
        await_receipts(session, [label])
    return session.receipt(label)


def undo(
    session: ClusterSession,
    name: str,
    item_id: str,
    request: str | None = None,
    answer: str | None = None,
) -> Receipt:
    """Revert what the session's own source last said of an item and a label.

    `answer` is the `request` that gave it, which tells apart people who share a token.
    """
    before, label, ledger = session.receipt(name), session.label(name), session.ledger()
    if not (request and ledger.register.has_reverted(request)):
        names = ledger.names.members(label)
        own = [
            said
            for said in ledger.statements(item_id)
            if said.source == session.source
            and answer in (None, said.sin_request)
            and not set(names).isdisjoint(names_in(said))
            and not is_reverted(ledger, said, names)
        ]
        if not own:
            raise UserError(f"you have no answer for item {item_id!r} to take back")
        facts = {"ts": now_ms(), "source": session.source, "request": request}
        publish(session, reverts_of(ledger, [max(own, key=precedence)], names, **facts))
    await_receipts(session, [name])
    # A label goes with the only answer that named it.
    return session.receipts().get(name) or before.model_copy(update=_UNTAUGHT)


def verdicts_on(session: ClusterSession, item_ids: ItemIds) -> dict[str, ItemVerdicts]:
    """Look up what people have said of these items, by id.

    Items of which nothing is stored are left out. Labels have their present names.
    """
    ledger, receipts, found = session.ledger(), session.receipts(), {}
    for item_id in item_ids:
        forgotten = ledger.register.forgotten_until(item_id)
        own = ItemVerdicts(said={}, digests={}, sources={}, forgotten=forgotten)
        for label, verdict in ledger.judged(item_id).items():
            if receipt := receipts.get(label):
                own.said[receipt.label], own.digests[receipt.label] = verdict
                if source := ledger.resolution(item_id).verdicts[label][1].source:
                    own.sources[receipt.label] = source
        if forgotten or own.said:
            found[item_id] = own
    return found


def _check_known(session: ClusterSession, item_ids: Sequence[str], shown: Shown) -> None:
    """Refuse unknown items and contents, whose answers would wait and count for nothing."""
    ledger = session.ledger()
    newest = session.recent.holding([x for x in item_ids if not ledger.snapshots(x, 0)]).values()
    held = {x.id: x.content_digest for x in not_forgotten(newest, session.register())}
    for item_id in item_ids:
        if item_id not in held and not ledger.snapshots(item_id, 0):
            raise NotFound(
                f"item {item_id!r} is no example and not in the join window, so nothing was saved"
            )
        if shown.get(item_id) not in (None, held.get(item_id)):
            version_of(session, item_id, shown[item_id])
