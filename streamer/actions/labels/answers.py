"""A person's yes or no for items of the stream, in a way that can be undone."""

from collections.abc import Mapping, Sequence

from sin.labels import example_rank
from streamer.actions.labels.lifecycle import publish
from streamer.actions.labels.teaching import annotate
from streamer.actions.recent import kept
from streamer.actions.session import ClusterSession
from streamer.actions.views import Standing
from streamer.clock import now_ms
from streamer.errors import NotFound, UserError
from topics.messages import Annotation, Receipt
from topics.records import Answer, Basis

_UNDOS = 8
_FIELDS = {True: "labels", False: "not_labels", None: "retract"}


def give(
    session: ClusterSession,
    name: str,
    answers: Mapping[str, bool],
    request: str | None = None,
    audited: Basis | None = None,
) -> Receipt:
    """A name that is new creates the label. Sending a `request` again changes nothing more."""
    ledger = session.ledger()
    label, notes = ledger.names.of(name), []
    _check_known(session, [x for x in answers if not ledger.statements(x)])
    for item_id, yes in answers.items():
        before, note = (
            ledger.said(item_id, [label]).get(label),
            ledger.register.answer(label, item_id),
        )
        if not (note and request and note.request == request):
            earlier = note.verdicts[-_UNDOS:] if note and note.verdicts[-1] == before else [before]
            note = Answer(
                answered=label,
                item=example_rank(item_id),
                ts=now_ms(),
                verdicts=[*earlier, yes],
                request=request,
                audited=audited or (note.audited if note else None),
            )
            notes.append(note)
    publish(session, notes)
    return _say(session, name, answers)


def undo(session: ClusterSession, name: str, item_id: str, request: str | None = None) -> Receipt:
    """The verdict before the last stands again. Of any other annotation, that is none."""
    label, ledger = session.label(name), session.ledger()
    said, note = ledger.said(item_id, [label]).get(label), ledger.register.answer(label, item_id)
    if not note:
        return _say(session, name, {item_id: None})
    if not (request and note.request == request):
        if said not in note.verdicts[-2:]:
            raise UserError("someone has given another verdict since, and it stands")
        verdicts = note.verdicts[:-1] or [None]
        audited = note.audited if verdicts[-1] is not None else None
        note = note.model_copy(
            update={"verdicts": verdicts, "request": request, "audited": audited}
        )
        publish(session, [note])
    return _say(session, name, {item_id: note.verdicts[-1]})


def standing(session: ClusterSession, item_ids: Sequence[str]) -> dict[str, Standing]:
    """Of those items of which anything is stored. Labels have their present names."""
    ledger, receipts, found = session.ledger(), session.receipts(), {}
    for item_id in item_ids:
        named = ((receipts.get(label), yes) for label, yes in ledger.said(item_id, ()).items())
        said = {receipt.label: yes for receipt, yes in named if receipt}
        if (forgotten := ledger.register.forgotten_until(item_id)) or said:
            found[item_id] = Standing(said=said, forgotten=forgotten)
    return found


def _say(session: ClusterSession, name: str, verdicts: Mapping[str, bool | None]) -> Receipt:
    said = ({"item_id": item_id, _FIELDS[yes]: [name]} for item_id, yes in verdicts.items())
    annotate(session, list(map(Annotation.model_validate, said)))
    return session.receipt(name)


def _check_known(session: ClusterSession, item_ids: Sequence[str]) -> None:
    """Or the answer would wait for its item, and count for nothing."""
    held = {item.id for item in kept(session.recent.holding(item_ids).values(), session.register())}
    for item_id in item_ids:
        if item_id not in held:
            raise NotFound(
                f"item {item_id!r} is no example and not in the join window, so nothing was saved"
            )
