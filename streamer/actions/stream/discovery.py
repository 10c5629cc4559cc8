"""Finding the next label: proposals, and search among the recent items."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import AliasChoices, Field
from torch import Tensor

from sin.content import Content
from sin.heads import Table
from sin.insight import search as searching
from sin.insight.discovery import TYPICAL, discover
from sin.labels import example_rank
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.labels import examples, lifecycle
from streamer.actions.labels.review import checked_input
from streamer.actions.labels.scorer import SAMPLE_MAX_AGE, item_view, learnable_items, unmuted_table
from streamer.actions.session import ClusterSession
from streamer.actions.views import ItemView, Limit, ProposalView, SearchResult, Shown, Token
from streamer.agents.tagger.predictions import DECIMALS
from streamer.errors import NotFound, UserError
from topics import messages
from topics.messages import Id, Label, Receipt
from topics.records import digest
from topics.tasks import Dismissal

_MOST_DISMISSED = 1000
_BATCH_SIZE = 512
_Count = Annotated[int, Field(ge=1, le=200, validation_alias=AliasChoices("count", "limit"))]
_Query = Annotated[
    str | None, Field(max_length=2000, validation_alias=AliasChoices("text", "q", "query"))
]
_Examples = Annotated[list[Id], Field(min_length=1, max_length=500)]
_Ids = Annotated[Sequence[Id], Field(max_length=500)]


def embed_and_tag(
    model: Model, table: Table, inputs: Sequence[Content], track: Track = untracked
) -> tuple[Tensor, NDArray[np.bool_]]:
    """Compute the items' vectors (items, width) and their tags (items, labels).

    `model` should cache its encodings, or each item is encoded twice.
    """
    vectors, tags = [], []
    for start in track(range(0, len(inputs) or 1, _BATCH_SIZE), "Encoding items"):
        vectors.append(model.embed(chunk := inputs[start : start + _BATCH_SIZE]).cpu())
        tags.append(model.decisions(chunk, table).emitted)
    return torch.cat(vectors), np.vstack(tags)


def propose(
    items: Sequence[tuple[str, messages.Content]],
    vectors: Tensor,
    tags: NDArray[np.bool_],
    labels: Sequence[str],
    count: int,
    dismissed: Tensor | None = None,
) -> list[ProposalView]:
    """Group the untagged items of a cluster or a file into proposals. They come oldest first."""
    texts = [content.text or "" for _, content in items]
    return [
        ProposalView(
            name=found.name,
            keywords=found.keywords,
            size=len(found.rows),
            share=round(len(found.rows) / len(items), DECIMALS),
            growth=round(found.growth, 2),
            part_of=None if found.part_of is None else labels[found.part_of],
            examples=[ItemView.of(*items[row]) for row in found.rows[:TYPICAL]],
        )
        for found in (discover(vectors, tags, texts, count, dismissed) if items else ())
    ]


def proposals(
    session: ClusterSession, count: _Count = 20, *, track: Track = untracked
) -> list[ProposalView]:
    """Propose labels for the recent items that no label covers.

    A muted label covers its items too, and so does a person's yes.
    """
    model, ledger = session.model(), session.ledger()
    table = unmuted_table(session, model)
    items, inputs = learnable_items(model, session.recent.sample(SAMPLE_MAX_AGE)[::-1])
    vectors, tags = embed_and_tag(model, table, inputs, track)
    columns = {ledger.names.of(name): column for column, name in enumerate(table.labels)}
    for row, item in enumerate(items):
        for label, (yes, judged) in ledger.judged(item.id).items():
            if label in columns and judged == item.content_digest:
                tags[row, columns[label]] = yes
    dismissals, space = _dismissed(session), _vector_space(model)
    means = [np.frombuffer(x.mean, "<f4") for x in dismissals if x.space == space]
    dismissed = torch.from_numpy(np.array(means)) if means else None
    found = propose(
        [(x.id, x.content) for x in items], vectors, tags, table.labels, count, dismissed
    )
    times = {item.id: item.ts for item in items}
    for example in (example for proposal in found for example in proposal.examples):
        example.ts = times[example.id or ""]
    # Under another encoder, only a dismissed proposal's name is still of use.
    names = {x.dismissed for x in dismissals if x.space != space}
    return [x for x in found if not (x.keywords and names & {x.name, digest(x.name.encode())})]


def named(found: Sequence[ProposalView], name: str) -> ProposalView:
    for proposal in found:
        if proposal.name == name:
            return proposal
    raise NotFound(f"there is no proposal {name!r} now: list them again")


def accept(
    session: ClusterSession,
    label: Label,
    item_ids: _Examples,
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


def dismiss(session: ClusterSession, name: Label, item_ids: _Examples) -> dict[str, str]:
    """Keep a proposal away from now on, given its typical items."""
    model, register = session.model(), session.register()
    # An id that was ever forgotten would have the workers erase this record.
    typical = [x for x in item_ids if register.forgotten_until(x) is None]
    items, inputs = learnable_items(model, list(session.recent.holding(typical).values()))
    if not inputs:
        raise NotFound("none of this proposal's items is in the join window: look again")
    if len(_dismissed(session)) >= _MOST_DISMISSED:
        raise UserError(f"{_MOST_DISMISSED} proposals are dismissed, the most: restore them first")
    mean = model.embed(inputs).mean(0).cpu().numpy().astype("<f4")
    record = Dismissal(
        dismissed=digest(name.encode()),
        space=_vector_space(model),
        mean=mean.tobytes(),
        items=[example_rank(item.id) for item in items],
    )
    session.cluster.produce(session.topics.tasks, [(record.key, record.encode())])
    return {"dismissed": name}


def restore(session: ClusterSession) -> dict[str, int]:
    """Let all dismissed proposals come back, and count them."""
    records = _dismissed(session)
    session.cluster.produce(session.topics.tasks, ((record.key, None) for record in records))
    return {"restored": len(records)}


def search(
    session: ClusterSession,
    text: _Query = None,
    like: Id | None = None,
    limit: Limit = 20,
    shown: Token | None = None,
) -> SearchResult:
    """Find recent items by meaning: near a text, or like an item.

    Of items with the same content, it gives the newest.
    """
    if bool(text and text.strip()) == bool(like):
        raise UserError("give either a text to search for, or the id of an item to find more like")
    model = session.model()
    if text and model.config.features:
        raise UserError("this model reads features, not text: search by the id of an item")
    asked = (
        examples.version_of(session, like, shown).content if like else messages.Content(text=text)
    )
    sample = session.recent.sample(SAMPLE_MAX_AGE)
    distinct = {x.content_digest: x for x in reversed(sample)}
    items, inputs = learnable_items(model, list(distinct.values()))
    rows, cosines, close = searching.search(model, checked_input(model, asked), inputs)
    found = (item_view(items[x], similarity=round(float(cosines[x]), 3)) for x in rows[:limit])
    return SearchResult(items=list(found), searched=len(sample), close=close)


def _dismissed(session: ClusterSession) -> list[Dismissal]:
    return session.tasks().of(Dismissal)


def _vector_space(model: Model) -> str:
    """Return a name that is equal for models that give an item the same vector."""
    return str(model.config.features or model.text_encoder.digest)
