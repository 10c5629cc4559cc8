"""Erasing items from examples, stores, backgrounds and heads."""

from contextlib import suppress

from sin.labels import example_rank
from streamer.actions.cluster.models import purge_backgrounds, stored_heads
from streamer.actions.labels.lifecycle import publish
from streamer.actions.labels.teaching import await_receipts, wait_for_annotations
from streamer.actions.recent import not_forgotten
from streamer.actions.session import ClusterSession
from streamer.actions.stream.dead_letters import mentioned_ids
from streamer.actions.views import ForgetResult, ItemIds
from streamer.clock import now_ms
from streamer.errors import UserError
from topics.codec import partition_hash
from topics.records import Forgetting

_SETTLES_WITHIN = 2.0  # seconds without progress


def forget(session: ClusterSession, item_ids: ItemIds) -> ForgetResult:
    """Erase items from everything that the cluster stores.

    An id that is not an example is forgotten too: its item may be in the join window.
    """
    ends = _end_offsets(session)
    ledger, now = session.ledger(), now_ms()
    stored = {item_id: ledger.statements(item_id) for item_id in item_ids}
    reviewed = any(statement.complete for each in stored.values() for statement in each)
    judged = sorted({label for item_id in stored for label in ledger.said(item_id, ())})
    found = not_forgotten(session.recent.holding(item_ids).values(), ledger.register)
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
    in_dead_letters = mentioned_ids(session, unknown) if unknown else set()
    publish(session, forgettings)
    successors = [calibration.model for calibration in purge_backgrounds(session)]
    try:
        changed = ledger.label_ids() if reviewed else judged
        await_receipts(session, changed)
    finally:
        _delete_stale_heads(session)
    examples = sum(map(bool, stored.values()))
    receipts = session.receipts().of(judged)
    return ForgetResult(
        items=len(stored),
        examples=examples,
        receipts=receipts,
        recalibrated=successors or None,
        unknown=[item_id for item_id in unknown if item_id not in in_dead_letters | held.keys()],
    )


def _end_offsets(session: ClusterSession) -> list[tuple[int, int]]:
    """Find the end of each partition that can mention an item, once workers have caught up."""
    cluster, inputs = session.cluster, session.cluster.settings.inputs
    read = {*inputs["tagger"], *inputs["intake"]}
    if not cluster.settings.standin:
        read |= cluster.topics_read("tagger") | cluster.topics_read("intake")
        with suppress(UserError):  # a message that is still on its way is forgotten by its offset
            if cluster.is_running("joiner"):
                wait_for_annotations(cluster, min(session.patience, _SETTLES_WITHIN))
    bounds = (
        cluster.scanner.bounds(topic) for topic in sorted({*read, session.topics.predictions})
    )
    return [(partition_hash(*tp), offsets.stop) for each in bounds for tp, offsets in each.items()]


def _delete_stale_heads(session: ClusterSession) -> None:
    """Delete outdated heads, which may be made from the item.

    A model that no longer runs cannot replace its own.
    """
    stale = [head.key for head in stored_heads(session) if head.serves and head.stale]
    session.cluster.produce(session.topics.heads, ((key, None) for key in stale))
