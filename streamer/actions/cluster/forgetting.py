"""Forgetting items: `forget` writes that to the log, and a worker's `erase` acts on it.

The collector deletes an item's evidence, the adapters replace its heads, the joiners clear the
join window, and `models.purge_backgrounds` replaces backgrounds and tunings. `erase` sees to the
rest.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from sin.labels import example_rank
from streamer.actions.cluster.models import StoredHead, calibrations, holds_forgotten, stored_heads
from streamer.actions.labels.lifecycle import publish
from streamer.actions.labels.teaching import (
    await_receipts,
    pending_on_timeout,
    wait_for_agent,
    wait_for_annotations,
)
from streamer.actions.recent import not_forgotten
from streamer.actions.session import ClusterSession
from streamer.actions.stream.dead_letters import mentioned_ids
from streamer.actions.views import ForgetResult, ItemIds
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.kafka.cluster import wait_for
from topics.admin import inspect_topics
from topics.codec import decode_records, key_text, partition_hash
from topics.records import Forgetting, decode_command
from topics.specs import TopicSpec
from topics.tasks import Dismissal, Lease, decode_task

_SETTLES_WITHIN = 2.0  # seconds without progress
_ROLL = "roll"  # the key of a tombstone that deletes nothing


def forget(session: ClusterSession, item_ids: ItemIds) -> ForgetResult:
    """Have the workers erase items from everything that the cluster stores.

    An id that is not an example is forgotten too: its item may be in the join window.
    """
    ends = _end_offsets(session)
    ledger, now = session.ledger(), now_ms()
    stored = {item_id: ledger.statements(item_id) for item_id in item_ids}
    reviewed = any(statement.complete for each in stored.values() for statement in each)
    judged = sorted(
        {x for item in stored for x in (*ledger.said(item, ()), *ledger.resolution(item).answers)}
    )
    found = not_forgotten(session.recent.holding(item_ids).values(), ledger.register)
    held = {item.id: item.ts for item in found}
    # A background outlasts the join window, and a producer's clock may have run ahead.
    sampled = dict(sorted(row for each in calibrations(session) for row in each.all_items))
    forgettings = []
    for item_id in stored:
        rank, earlier = example_rank(item_id), ledger.register.forgotten_until(item_id) or 0
        times = held.get(item_id, 0), sampled.get(rank, 0), ledger.latest(item_id), earlier + 1
        forgettings.append(Forgetting(forget=rank, ts=max(now, *times), ends=ends))
    unknown = [item_id for item_id, statements in stored.items() if not statements]
    in_dead_letters = mentioned_ids(session, unknown) if unknown else set()
    before = {each.model for each in calibrations(session)}
    tuned = _tuned_models(session)
    publish(session, forgettings)
    _await_erasure(session, ledger.label_ids() if reviewed else judged)
    lacking = _topics_that_keep_bytes(session)
    within = int(session.cluster.settings.erasure_deadline.total_seconds() * 1000)
    return ForgetResult(
        items=len(stored),
        examples=sum(map(bool, stored.values())),
        receipts=session.receipts().of(judged),
        recalibrated=[x.model for x in calibrations(session) if x.model not in before] or None,
        retuning=bool(tuned - _tuned_models(session)) or None,
        unknown=[item_id for item_id in unknown if item_id not in in_dead_letters | held.keys()],
        erased_by=None if lacking else now + within,
        slow_topics=lacking or None,
    )


def erase(session: ClusterSession) -> None:
    """Delete what was made from forgotten items, and make the broker compact it away.

    The worker that runs the cluster's jobs calls this every second or so. It returns at once,
    unless more is forgotten or half a segment's time has passed. Repeating it does no harm.
    """
    cluster, topics = session.cluster, session.topics
    forgettings = session.register().forgettings
    state = forgettings, now_ms() // (cluster.settings.segment_ms // 2)
    if not forgettings or state == session.erased:
        return
    # Kafka compacts only closed segments, and only a write closes one.
    for topic in (topics.evidence, topics.heads, topics.tasks):
        _delete(session, topic, [_ROLL])
    _delete(session, topics.tasks, _tasks_of_forgotten(session))
    wait_for_agent(cluster, "collector", topics.evidence, session.patience)  # for its jobs
    _delete(session, topics.heads, (head.key for head in _heads_of_forgotten(session)))
    session.erased = state


def _tuned_models(session: ClusterSession) -> set[tuple[str, str]]:
    """List the stored tunings that are in force, each as its deployed model and its request."""
    latest = {each.base: each for each in calibrations(session)}
    return {(base, each.tuning.request) for base, each in latest.items() if each.tuning}


def _delete(session: ClusterSession, topic: str, keys: Iterable[str]) -> None:
    session.cluster.produce(topic, ((key, None) for key in keys))


def _tasks_of_forgotten(session: ClusterSession) -> list[str]:
    """List the keys of the leases and dismissed proposals that hold a forgotten item."""
    register, scanner = session.register(), session.cluster.scanner
    records = decode_records(scanner.read(scanner.bounds(session.topics.tasks)), decode_task)
    latest = {key_text(record.key): (record.timestamp, task) for record, task in records}
    keys = []
    for key, (written, task) in latest.items():
        if not isinstance(task, Lease | Dismissal):
            continue
        if task.items is None:  # an earlier release's, which may hold any item of its time
            holds = any(each.ts >= written for _, each in _forgettings(session))
        else:
            holds = any(register.has_forgotten_rank(item, 0) for item in task.items)
        if holds:
            keys.append(key)
    return keys


def _heads_of_forgotten(session: ClusterSession) -> list[StoredHead]:
    """List the outdated heads that were learnt before a forgetting.

    They are those of every model, since one that no longer runs cannot replace its own.
    """
    stale = [head for head in stored_heads(session) if head.serves and head.stale]
    for offset, _ in _forgettings(session, stale[0].offset) if stale else ():
        return [head for head in stale if head.offset <= offset]
    return []


def _forgettings(session: ClusterSession, start: int = 0) -> Iterator[tuple[int, Forgetting]]:
    """Yield the log's forgettings from an offset on, newest first, each with its offset."""
    scanner = session.cluster.scanner
    partition, offsets = next(iter(scanner.bounds(session.topics.evidence).items()))
    records = scanner.backwards(partition, range(start, offsets.stop))
    for record, command in decode_records(records, decode_command):
        if isinstance(command, Forgetting):
            yield record.offset, command


def _await_erasure(session: ClusterSession, labels: Sequence[str]) -> None:
    """Wait until no topic has a current record that was made from a forgotten item."""
    await_receipts(session, labels)
    changed = set(labels)

    def is_erased() -> bool:
        heads = (x for x in _heads_of_forgotten(session) if x.label in changed)
        return not (holds_forgotten(session) or _tasks_of_forgotten(session) or any(heads))

    with pending_on_timeout("the change is sent"):
        if not wait_for(is_erased, session.patience):
            raise UserError(
                f"the workers have not erased everything in {session.patience:g} s. They go on "
                "by themselves: `doctor` says whether a collector and an adapter run"
            )


def _topics_that_keep_bytes(session: ClusterSession) -> list[str]:
    """List the topics whose configs are hidden, or do not let the broker meet the deadline."""
    settings = session.cluster.settings
    specs = [spec for spec in settings.topic_specs() if spec.advised]
    found = [] if settings.standin else inspect_topics(session.cluster.admin, specs)
    return [each.spec.name for each in found if each.lacking or not each.shows_configs]


def _end_offsets(session: ClusterSession) -> list[tuple[int, int]]:
    """Find the end of each partition that can mention an item, once workers have caught up."""
    cluster, inputs = session.cluster, session.cluster.settings.inputs
    read = {*inputs["tagger"], *inputs["intake"]}
    if not cluster.settings.standin:
        read |= cluster.topics_read("tagger") | cluster.topics_read("intake")
        with suppress(UserError):  # a message that is still on its way is forgotten by its offset
            if cluster.is_running("joiner"):
                wait_for_annotations(cluster, min(session.patience, _SETTLES_WITHIN))
    specs = [TopicSpec(topic) for topic in sorted({*read, session.topics.predictions})]
    found = [] if cluster.settings.standin else inspect_topics(cluster.admin, specs)
    # The join window places an item by its topic's identity too, and all else by the name alone.
    identities = {x.spec.name: x.identity for x in found if x.spec.name in inputs["tagger"]}
    return [
        (partition_hash(*tp, identity), offsets.stop)
        for spec in specs
        for tp, offsets in cluster.scanner.bounds(spec.name).items()
        for identity in dict.fromkeys([None, identities.get(spec.name)])
    ]
