"""A label's examples: looking at them, and forgetting an item."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from sin.labels import example_rank
from streamer.actions.cluster.backgrounds import purge
from streamer.actions.cluster.models import stored_heads
from streamer.actions.labels.lifecycle import publish
from streamer.actions.labels.teaching import await_receipts, settle
from streamer.actions.recent import kept
from streamer.actions.session import ClusterSession
from streamer.actions.stream.dead_letters import mentioned
from streamer.actions.views import Forgotten, ItemView, LabelView, summary
from streamer.clock import now_ms
from streamer.errors import NotFound, UserError
from streamer.ledger.verdicts import Verdict
from topics.codec import place_of
from topics.records import Forgetting

_SETTLES_WITHIN = 2.0  # seconds without progress


def show(session: ClusterSession, name: str, limit: int) -> LabelView:
    receipt, label, ledger = session.receipt(name), session.label(name), session.ledger()
    positives, negatives = (
        [
            ItemView.of(said.item_id, said.snapshot.content, ts=said.ts)
            for said in ledger.newest(label, verdict, limit)
            if said.snapshot
        ]
        for verdict in (Verdict.YES, Verdict.NO)
    )
    return LabelView(receipt=receipt, positives=positives, negatives=negatives)


def whole(session: ClusterSession, item_id: str, content_digest: str | None) -> ItemView:
    """An item with all of its text: the version with this digest, or any."""
    examples = (statement.snapshot for statement in session.ledger().statements(item_id))
    for version in chain(filter(None, examples), session.recent.versions(item_id)):
        if content_digest in (None, version.content_digest):
            return ItemView(id=item_id, text=summary(version.content), ts=version.ts)
    raise NotFound(f"item {item_id!r} is no example, and has left the join window")


def forget(session: ClusterSession, item_ids: Sequence[str]) -> Forgotten:
    """An id that is not an example is forgotten too: its item may be in the join window."""
    ends = _ends(session)
    ledger, now = session.ledger(), now_ms()
    stored = {item_id: ledger.statements(item_id) for item_id in item_ids}
    reviewed = any(statement.complete for each in stored.values() for statement in each)
    judged = sorted({label for item_id in stored for label in ledger.said(item_id, ())})
    found = kept(session.recent.holding(item_ids).values(), ledger.register)
    held = {item.id: item.ts for item in found}
    forgettings = [
        Forgetting(
            forget=example_rank(x),
            ts=max(
                now, held.get(x, 0), ledger.latest(x), (ledger.register.forgotten_until(x) or 0) + 1
            ),
            ends=ends,
        )
        for x in stored
    ]
    unknown = [item_id for item_id, statements in stored.items() if not statements]
    lettered = mentioned(session, unknown) if unknown else set()
    publish(session, forgettings)
    successors = [calibration.model for calibration in purge(session)]
    try:
        changed = ledger.label_ids() if reviewed else judged
        await_receipts(session.cluster, session.receipts(), changed, session.patience)
    finally:
        _delete_stale_heads(session)
    examples = sum(map(bool, stored.values()))
    receipts = session.receipts().of(judged)
    return Forgotten(
        items=len(stored),
        examples=examples,
        receipts=receipts,
        recalibrated=successors or None,
        unknown=[item_id for item_id in unknown if item_id not in lettered | held.keys()],
    )


def _ends(session: ClusterSession) -> list[tuple[int, int]]:
    """Where the topics end that can speak of an item, once the workers have caught up."""
    cluster, inputs = session.cluster, session.cluster.settings.inputs
    read = {*inputs["tagger"], *inputs["intake"]}
    if not cluster.settings.standin:
        read |= cluster.topics_read("tagger") | cluster.topics_read("intake")
        with suppress(UserError):  # a message that is still on its way is forgotten by its offset
            if cluster.is_running("joiner"):
                settle(cluster, min(session.patience, _SETTLES_WITHIN))
    bounds = (
        cluster.scanner.bounds(topic) for topic in sorted({*read, session.topics.predictions})
    )
    return [(place_of(*tp), offsets.stop) for each in bounds for tp, offsets in each.items()]


def _delete_stale_heads(session: ClusterSession) -> None:
    """A model that no longer runs cannot replace its heads, which may be made of the item."""
    stale = [head.key for head in stored_heads(session) if head.serves and head.stale]
    session.cluster.produce(session.topics.heads, ((key, None) for key in stale))
