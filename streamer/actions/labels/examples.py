"""A label's examples: looking at them, and giving or undoing a yes or no for an item."""

from collections.abc import Mapping, Sequence
from itertools import chain

from sin.labels import example_rank
from streamer.actions.labels.lifecycle import publish
from streamer.actions.labels.teaching import annotate
from streamer.actions.recent import not_forgotten
from streamer.actions.session import ClusterSession
from streamer.actions.views import (
    Answers,
    ItemIds,
    ItemVerdicts,
    ItemView,
    LabelView,
    Limit,
    Token,
    summary,
)
from streamer.clock import now_ms
from streamer.errors import NotFound, UserError
from streamer.ledger.verdicts import Verdict
from topics.messages import Annotation, Id, Label, Receipt
from topics.records import Answer, Basis

_UNDO_DEPTH = 8
_FIELD_OF_VERDICT = {True: "labels", False: "not_labels", None: "retract"}


def show(session: ClusterSession, label: Label, limit: Limit = 50) -> LabelView:
    """Return a label's receipt and its newest examples."""
    receipt, label_id, ledger = session.receipt(label), session.label(label), session.ledger()
    positives, negatives = (
        [
            ItemView.of(said.item_id, said.snapshot.content, ts=said.ts)
            for said in ledger.newest(label_id, verdict, limit)
            if said.snapshot
        ]
        for verdict in (Verdict.YES, Verdict.NO)
    )
    return LabelView(receipt=receipt, positives=positives, negatives=negatives)


def full_item(session: ClusterSession, id: Id, more: Token | None = None) -> ItemView:
    """Return an item with all of its text.

    `more` is the digest of the version that is wanted. Without it, any version will do.
    """
    examples = (statement.snapshot for statement in session.ledger().statements(id))
    for version in chain(filter(None, examples), session.recent.versions(id)):
        if more in (None, version.content_digest):
            return ItemView(id=id, text=summary(version.content), ts=version.ts)
    raise NotFound(f"item {id!r} is no example, and has left the join window")


def answer(
    session: ClusterSession,
    label: Label,
    answers: Answers,
    request: Token | None = None,
    *,
    audited: Basis | None = None,
) -> Receipt:
    """Teach a yes or no for recent items or examples.

    A new name creates the label. Repeating a call with the same `request` changes nothing more.
    """
    ledger = session.ledger()
    label_id, notes = ledger.names.of(label), []
    _check_known(session, [x for x in answers if not ledger.statements(x)])
    for item_id, yes in answers.items():
        before = ledger.said(item_id, [label_id]).get(label_id)
        note = ledger.register.answer(label_id, item_id)
        if not (note and request and note.request == request):
            earlier = (
                note.verdicts[-_UNDO_DEPTH:] if note and note.verdicts[-1] == before else [before]
            )
            note = Answer(
                answered=label_id,
                item=example_rank(item_id),
                ts=now_ms(),
                verdicts=[*earlier, yes],
                request=request,
                audited=audited or (note.audited if note else None),
            )
            notes.append(note)
    publish(session, notes)
    return _send_verdicts(session, label, answers)


def undo(session: ClusterSession, name: str, item_id: str, request: str | None = None) -> Receipt:
    """Restore the verdict that stood before the last answer.

    A verdict that came as an annotation has no history, so it is retracted.
    """
    label, ledger = session.label(name), session.ledger()
    said, note = ledger.said(item_id, [label]).get(label), ledger.register.answer(label, item_id)
    if not note:
        return _send_verdicts(session, name, {item_id: None})
    if not (request and note.request == request):
        if said not in note.verdicts[-2:]:
            raise UserError("someone has given another verdict since, and it stands")
        verdicts = note.verdicts[:-1] or [None]
        audited = note.audited if verdicts[-1] is not None else None
        note = note.model_copy(
            update={"verdicts": verdicts, "request": request, "audited": audited}
        )
        publish(session, [note])
    return _send_verdicts(session, name, {item_id: note.verdicts[-1]})


def verdicts_on(session: ClusterSession, item_ids: ItemIds) -> dict[str, ItemVerdicts]:
    """Look up what people have said of these items, by id.

    Items of which nothing is stored are left out. Labels have their present names.
    """
    ledger, receipts, found = session.ledger(), session.receipts(), {}
    for item_id in item_ids:
        named = ((receipts.get(label), yes) for label, yes in ledger.said(item_id, ()).items())
        said = {receipt.label: yes for receipt, yes in named if receipt}
        if (forgotten := ledger.register.forgotten_until(item_id)) or said:
            found[item_id] = ItemVerdicts(said=said, forgotten=forgotten)
    return found


def _send_verdicts(
    session: ClusterSession, name: str, verdicts: Mapping[str, bool | None]
) -> Receipt:
    said = (
        {"item_id": item_id, _FIELD_OF_VERDICT[yes]: [name]} for item_id, yes in verdicts.items()
    )
    annotate(session, list(map(Annotation.model_validate, said)))
    return session.receipt(name)


def _check_known(session: ClusterSession, item_ids: Sequence[str]) -> None:
    """Refuse unknown items, whose answers would wait for them and count for nothing."""
    held = {
        item.id
        for item in not_forgotten(session.recent.holding(item_ids).values(), session.register())
    }
    for item_id in item_ids:
        if item_id not in held:
            raise NotFound(
                f"item {item_id!r} is no example and not in the join window, so nothing was saved"
            )
