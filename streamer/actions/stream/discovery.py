"""Proposing labels for the topics that have none, those that drift has found first."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, Field
from torch import Tensor

from sin.insight.discovery import TYPICAL, discover
from sin.progress import Track, untracked
from streamer.actions.labels import examples, lifecycle
from streamer.actions.labels.scorer import embed_and_tag, learnable_items, unmuted_table
from streamer.actions.session import ClusterSession
from streamer.actions.stream import drift
from streamer.actions.stream.dismissals import Examples, dismissed_means, dismissed_names
from streamer.actions.views import Alert, ItemView, ProposalView, Rise, Shown
from streamer.agents.tagger.predictions import DECIMALS
from streamer.errors import NotFound, UserError
from topics import messages
from topics.messages import Id, Label, Receipt
from topics.records import digest

MOST_PROPOSALS = 200
_Count = Annotated[
    int, Field(ge=1, le=MOST_PROPOSALS, validation_alias=AliasChoices("count", "limit"))
]
_Ids = Annotated[Sequence[Id], Field(max_length=500)]


class Survey(NamedTuple):
    """One look at the recent items."""

    proposals: list[ProposalView]
    rate_alerts: list[Alert]
    items: int
    tagged: dict[str, int]  # for each label that has a head
    confirmed: Counter[str]  # of those, by a person


def propose(
    items: Sequence[tuple[str, messages.Content]],
    vectors: Tensor,
    tags: NDArray[np.bool_],
    labels: Sequence[str],
    count: int,
    dismissed: Tensor | None = None,
    risen: Sequence[tuple[Sequence[int], Rise | None]] = (),
) -> list[ProposalView]:
    """Propose labels for the items of a cluster or a file, which come oldest first.

    `risen` has the rows of each topic that drift has found. One without a `Rise` is left out.
    """
    texts, rises = [content.text or "" for _, content in items], [rise for _, rise in risen]
    wanted = count + rises.count(None)
    found = (
        discover(vectors, tags, texts, wanted, dismissed, [x for x, _ in risen]) if items else ()
    )
    return [
        ProposalView(
            name=x.name,
            keywords=x.keywords,
            size=len(x.rows),
            share=round(len(x.rows) / len(items), DECIMALS),
            growth=round(x.growth, 2),
            part_of=None if x.part_of is None else labels[x.part_of],
            examples=[ItemView.of(*items[row]) for row in x.rows[:TYPICAL]],
            rise=None if x.rise is None else rises[x.rise],
        )
        for x in found
        if x.rise is None or rises[x.rise]
    ][:count]


def proposals(
    session: ClusterSession, count: _Count = 20, *, track: Track = untracked
) -> list[ProposalView]:
    """Propose labels for the recent topics that no label covers, new ones first.

    A muted label covers its items too, and so does a person's yes. A fallback covers nothing.
    """
    return survey(session, count, track).proposals


def survey(session: ClusterSession, count: int, track: Track = untracked) -> Survey:
    """Find the proposals, and with them the other facts that the same encodings give."""
    model, ledger, receipts = session.model(), session.ledger(), session.receipts()
    table, changes = unmuted_table(session, model), drift.compare(session, model, track)
    topics = [x for x in changes.found if x.label is None]
    recent = {x.id: x for x in session.recent.sample()}
    recent |= {x.id: x for each in topics for x in each.items}  # a fast stream has moved on since
    items, inputs = learnable_items(model, sorted(recent.values(), key=lambda x: (x.ts, x.offset)))
    vectors, tags = embed_and_tag(model, table, inputs, track)
    confirmed = Counter[str]()
    columns = {ledger.names.of(name): column for column, name in enumerate(table.labels)}
    for row, item in enumerate(items):
        for label, (yes, judged) in ledger.judged(item.id).items():
            if label in columns and judged == item.content_digest:
                tags[row, columns[label]] = yes
                confirmed[table.labels[columns[label]]] += yes
    tagged = dict(zip(table.labels, tags.sum(0).tolist(), strict=True))
    fallbacks = [x.label for x in receipts.all() if x.fallback]
    tags[:, np.isin(table.labels, fallbacks)] = False
    places = {item.id: row for row, item in enumerate(items)}
    risen = [
        ([places[x.id] for x in each.items], None if each.dismissed else each.rise)
        for each in topics
    ]
    contents, dismissed = [(x.id, x.content) for x in items], dismissed_means(session, model)
    found = propose(contents, vectors, tags, table.labels, count, dismissed, risen)
    for example in (example for proposal in found for example in proposal.examples):
        example.ts = recent[example.id or ""].ts
    names = dismissed_names(session, model)
    found = [x for x in found if not (x.keywords and names & {x.name, digest(x.name.encode())})]
    return Survey(found, [x for x in changes.alerts() if x.label], len(items), tagged, confirmed)


def named(found: Sequence[ProposalView], name: str) -> ProposalView:
    for proposal in found:
        if proposal.name == name:
            return proposal
    raise NotFound(f"there is no proposal {name!r} now: list them again")


def accept(
    session: ClusterSession,
    label: Label,
    item_ids: Examples,
    not_item_ids: _Ids = (),
    shown: Shown | None = None,
    overrule: _Ids = (),
) -> Receipt:
    """Teach a proposal's items as a label, and approve it.

    `not_item_ids` were unticked, and become negatives. What a person has said of an item stands,
    unless its id is in `overrule`.
    """
    if not item_ids:
        raise UserError("no item is ticked, and a label needs examples")
    if both := set(item_ids) & set(not_item_ids):
        raise UserError(f"item {min(both)!r} is both ticked and unticked")
    label, shown = session.receipts().meant(label), shown or {}
    if (held := session.receipts().get(label)) and held.state == "retired":
        raise UserError(f"{held.label!r} is retired: restore it, or choose another name")
    answers = dict.fromkeys(item_ids, True) | dict.fromkeys(not_item_ids, False)
    ledger = session.ledger()
    for item_id in set(answers).difference(overrule):
        verdict = ledger.judged(item_id).get(ledger.names.of(label))
        if verdict and shown.get(item_id) in (None, verdict[1]):
            del answers[item_id]
    receipt = examples.answer(session, label, answers, shown=shown)
    if not held and receipt.positives < receipt.needed:
        (receipt,) = lifecycle.define(
            session, [lifecycle.settings_change(label, {"shots": receipt.positives})]
        )
    return lifecycle.approve(session, label) if receipt.awaiting_approval else receipt
