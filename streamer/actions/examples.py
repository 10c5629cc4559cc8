"""A label's examples: looking at them, and forgetting an item."""

from collections.abc import Sequence
from itertools import chain

from sin.labels import example_rank
from streamer.actions.backgrounds import purge
from streamer.actions.dead_letters import mentioned
from streamer.actions.desk import Desk
from streamer.actions.lifecycle import publish
from streamer.actions.models import stored_heads
from streamer.actions.teaching import await_receipts
from streamer.actions.views import Forgotten, ItemView, LabelView, summary
from streamer.clock import now_ms
from streamer.errors import NotFound
from streamer.ledger.verdicts import Verdict
from topics.records import Forgetting


def show(desk: Desk, name: str, limit: int) -> LabelView:
    receipt, label, ledger = desk.receipt(name), desk.label(name), desk.ledger()
    positives, negatives = (
        [
            ItemView.of(said.item_id, said.snapshot.content, ts=said.ts)
            for said in ledger.newest(label, verdict, limit)
            if said.snapshot
        ]
        for verdict in (Verdict.YES, Verdict.NO)
    )
    return LabelView(receipt=receipt, positives=positives, negatives=negatives)


def whole(desk: Desk, item_id: str, content_digest: str | None) -> ItemView:
    """An item with all of its text: the version with this digest, or any."""
    examples = (statement.snapshot for statement in desk.ledger().statements(item_id))
    for version in chain(filter(None, examples), desk.recent.versions(item_id)):
        if content_digest in (None, version.content_digest):
            return ItemView(id=item_id, text=summary(version.content), ts=version.ts)
    raise NotFound(f"item {item_id!r} is no example, and has left the join window")


def forget(desk: Desk, item_ids: Sequence[str]) -> Forgotten:
    """An id that is not an example is forgotten too: its item may be in the join window."""
    ledger, now = desk.ledger(), now_ms()
    stored = {item_id: ledger.statements(item_id) for item_id in item_ids}
    reviewed = any(statement.complete for each in stored.values() for statement in each)
    judged = sorted({label for item_id in stored for label in ledger.said(item_id, ())})
    forgettings = [
        Forgetting(forget=example_rank(item_id), ts=max([now, *(s.ts for s in statements)]))
        for item_id, statements in stored.items()
    ]
    unknown = [item_id for item_id, statements in stored.items() if not statements]
    lettered = mentioned(desk, unknown) if unknown else set()
    earlier = {item_id: ledger.register.forgotten_until(item_id) or -1 for item_id in unknown}
    publish(desk, forgettings)
    held = {x for x, item in desk.recent.holding(unknown).items() if item.ts > earlier[x]}
    successors = [calibration.model for calibration in purge(desk)]
    try:
        changed = ledger.label_ids() if reviewed else judged
        await_receipts(desk.cluster, desk.receipts(), changed, desk.patience)
    finally:
        _delete_stale_heads(desk)
    examples = sum(map(bool, stored.values()))
    receipts = desk.receipts().of(judged)
    return Forgotten(
        items=len(stored),
        examples=examples,
        receipts=receipts,
        recalibrated=successors or None,
        unknown=[item_id for item_id in unknown if item_id not in lettered | held],
    )


def _delete_stale_heads(desk: Desk) -> None:
    """A model that no longer runs cannot replace its heads, which may be made of the item."""
    stale = [head.key for head in stored_heads(desk) if head.serves and head.stale]
    desk.cluster.produce(desk.topics.heads, ((key, None) for key in stale))
