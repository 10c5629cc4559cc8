"""Finding the next label: proposals, and search among the recent items."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sin.content import Content
from sin.heads import Table
from sin.insight import search as searching
from sin.insight.discovery import TYPICAL, discover
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.labels import answers, lifecycle
from streamer.actions.labels.review import checked_input, content_of
from streamer.actions.labels.scorer import KEEPS_ITS_SAMPLE, item_view, unmuted_table, usable
from streamer.actions.session import ClusterSession
from streamer.actions.views import Items, ItemView, ProposalView
from streamer.agents.tagger.predictions import DECIMALS
from streamer.errors import NotFound, UserError
from topics import messages
from topics.messages import Receipt
from topics.tasks import Dismissal

_MOST_DISMISSED = 1000
_ITEMS_A_PASS = 512


def read(
    model: Model, table: Table, inputs: Sequence[Content], track: Track = untracked
) -> tuple[Tensor, NDArray[np.bool_]]:
    """The items' vectors and their tags. `model` should remember its encodings."""
    vectors, tags = [], []
    for start in track(range(0, len(inputs) or 1, _ITEMS_A_PASS), "Encoding items"):
        vectors.append(model.embed(chunk := inputs[start : start + _ITEMS_A_PASS]).cpu())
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
    """For the cluster and for a file alike. The items are oldest first."""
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


def proposals(session: ClusterSession, count: int, track: Track = untracked) -> list[ProposalView]:
    """A muted label covers its items too, and so does a person's yes."""
    model, ledger = session.model(), session.ledger()
    table = unmuted_table(session, model)
    items, inputs = usable(model, session.recent.sample(KEEPS_ITS_SAMPLE)[::-1])
    vectors, tags = read(model, table, inputs, track)
    columns = {ledger.names.of(name): column for column, name in enumerate(table.labels)}
    for row, item in enumerate(items):
        for label, yes in ledger.said(item.id, ()).items():
            if label in columns:
                tags[row, columns[label]] = yes
    dismissals, space = _dismissed(session), _space(model)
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
    return [proposal for proposal in found if not (proposal.keywords and proposal.name in names)]


def named(found: Sequence[ProposalView], name: str) -> ProposalView:
    for proposal in found:
        if proposal.name == name:
            return proposal
    raise NotFound(f"there is no proposal {name!r} now: list them again")


def accept(
    session: ClusterSession, name: str, item_ids: Sequence[str], others: Sequence[str]
) -> Receipt:
    """The `others` were unticked, and become negatives. Accepting is an approval."""
    if not item_ids:
        raise UserError("no item is ticked, and a label needs examples")
    if both := set(item_ids) & set(others):
        raise UserError(f"item {min(both)!r} is both ticked and unticked")
    if (held := session.receipts().get(name)) and held.state == "retired":
        raise UserError(f"{held.label!r} is retired: restore it, or choose another name")
    receipt = answers.give(
        session, name, dict.fromkeys(item_ids, True) | dict.fromkeys(others, False)
    )
    if not held and receipt.positives < receipt.needed:
        receipt = lifecycle.adjust(session, name, {"shots": receipt.positives})
    return lifecycle.switch(session, name, "approve") if receipt.awaiting_approval else receipt


def dismiss(session: ClusterSession, name: str, item_ids: Sequence[str]) -> str:
    """The items are the proposal's typical ones."""
    model = session.model()
    _, inputs = usable(model, list(session.recent.holding(item_ids).values()))
    if not inputs:
        raise NotFound("none of this proposal's items is in the join window: look again")
    if len(_dismissed(session)) >= _MOST_DISMISSED:
        raise UserError(f"{_MOST_DISMISSED} proposals are dismissed, the most: restore them first")
    mean = model.embed(inputs).mean(0).cpu().numpy().astype("<f4")
    record = Dismissal(dismissed=name, space=_space(model), mean=mean.tobytes())
    session.cluster.produce(session.topics.tasks, [(record.key, record.encode())])
    return name


def restore(session: ClusterSession) -> int:
    """Lets all dismissed proposals come back. Returns their number."""
    records = _dismissed(session)
    session.cluster.produce(session.topics.tasks, ((record.key, None) for record in records))
    return len(records)


def search(session: ClusterSession, text: str | None, like: str | None, limit: int) -> Items:
    """By a text, or by the id of an item. Of items with the same content, it gives the newest."""
    if bool(text and text.strip()) == bool(like):
        raise UserError("give either a text to search for, or the id of an item to find more like")
    model = session.model()
    if text and model.config.features:
        raise UserError("this model reads features, not text: search by the id of an item")
    asked = content_of(session, session.ledger(), like) if like else messages.Content(text=text)
    distinct = {x.content_digest: x for x in session.recent.sample(KEEPS_ITS_SAMPLE)[::-1]}
    items, inputs = usable(model, list(distinct.values()))
    rows, cosines = searching.search(model, checked_input(model, asked), inputs)
    found = (item_view(items[x], similarity=round(float(cosines[x]), 3)) for x in rows[:limit])
    return Items(items=list(found))


def _dismissed(session: ClusterSession) -> list[Dismissal]:
    return session.tasks().of(Dismissal)


def _space(model: Model) -> str:
    """Equal for models that give an item the same vector."""
    return str(model.config.features or model.text_encoder.digest)
