"""Asking the workers to tag past items again."""

import uuid
from collections.abc import Sequence
from itertools import islice
from typing import Annotated

from pydantic import Field, StrictInt, TypeAdapter, ValidationError

from streamer.actions.session import ClusterSession
from streamer.actions.stream.activity import is_kept, under_present_names
from streamer.actions.views import BackfillView, Items, ItemView
from streamer.agents.backfiller.tasks import Tasks
from streamer.clock import now_ms, seconds_in
from streamer.errors import NotFound, UserError
from topics.codec import decode_records
from topics.limits import MAX_LABELS_IN_BACKFILL
from topics.messages import EpochMs, Label, Prediction
from topics.tasks import Backfill, Cancellation, Span

_KEPT = 100  # backfills that have ended; also the most that may be running
_SKEW_MS = 600_000  # by which a worker's clock may be behind


def start(
    session: ClusterSession,
    labels: Sequence[Label] = (),
    since: str | int | None = None,
    offset: Annotated[StrictInt, Field(ge=0, lt=2**63)] | None = None,
) -> BackfillView:
    """Have the workers tag the items from a time or an offset up to now.

    No `labels` means all. `offset` applies to every partition.
    """
    if (since is None) == (offset is None):
        raise UserError("say where the backfill starts: give either a time or an offset")
    if (moment := None if since is None else parse_time(since)) and moment > now_ms():
        raise UserError("the start is in the future, and a backfill tags only past items")
    chosen = {receipt.label: receipt for receipt in map(session.receipt, labels)}
    if len(chosen) > MAX_LABELS_IN_BACKFILL:
        raise UserError(
            f"a backfill names at most {MAX_LABELS_IN_BACKFILL} labels, or none for all"
        )
    for receipt in chosen.values():
        if receipt.state != "live":
            raise UserError(f"{receipt.label!r} is {receipt.state}: only live labels tag items")
    scanner, tasks = session.cluster.scanner, session.tasks()
    ended = [each for each in tasks.backfills() if tasks.state(each) != "running"]
    if len(tasks.backfills()) - len(ended) >= _KEPT:
        raise UserError(f"{_KEPT} backfills are running: wait for them, or cancel some")
    sources = {*session.cluster.settings.inputs["tagger"], *session.cluster.topics_read("tagger")}
    ranges = {tp: x for topic in sorted(sources) for tp, x in scanner.bounds(topic).items()}
    if moment is not None:
        ranges = scanner.since(ranges, moment)
    ranges = {tp: range(max(x.start, offset or 0), x.stop) for tp, x in ranges.items()}
    spans = [
        Span(topic=tp.topic, partition=tp.partition, start=x.start, next=x.start, end=x.stop)
        for tp, x in ranges.items()
        if x
    ]
    backfill = Backfill(
        id=uuid.uuid4().hex[:8], labels=list(chosen), started=now_ms(), spans=spans, since=moment
    )
    old = (key for each in ended[:-_KEPT] for key in (each.key, Cancellation(cancel=each.id).key))
    messages = [(backfill.key, backfill.encode()), *((key, None) for key in old)]
    session.cluster.produce(session.topics.tasks, messages)
    return _view(backfill, tasks)


def list_backfills(session: ClusterSession) -> list[BackfillView]:
    """List the backfills, newest first."""
    tasks = session.tasks()
    return [_view(backfill, tasks) for backfill in reversed(tasks.backfills())]


def find(session: ClusterSession, backfill_id: str) -> BackfillView:
    for backfill in list_backfills(session):
        if backfill.id == backfill_id:
            return backfill
    raise NotFound(f"there is no backfill {backfill_id!r}: list the backfills to see their ids")


def tagged_items(
    session: ClusterSession, id: str, limit: Annotated[int, Field(ge=1, le=20_000)] = 50
) -> Items:
    """List the first items that a backfill tagged.

    It finds only those that the predictions topic still has.
    """
    backfill, scanner = find(session, id), session.cluster.scanner
    ranges = scanner.since(scanner.bounds(session.topics.predictions), backfill.started - _SKEW_MS)
    likely = (record for record in scanner.read(ranges) if id.encode() in (record.value or b""))
    register, receipts = session.register(), session.receipts()
    ours = (
        prediction
        for record, prediction in decode_records(likely, Prediction.model_validate_json)
        if prediction and prediction.tags and prediction.backfill
        if prediction.backfill.id == id and is_kept(register, prediction.id, record)
    )
    found = list(islice(ours, min(limit, backfill.tagged)))
    contents = {x.id: x.content for x in session.recent.holding({x.id for x in found}).values()}
    views = (
        ItemView.of(x.id, contents.get(x.id), tags=under_present_names(x.tags, receipts))
        for x in found
    )
    return Items(items=list(views), total=backfill.tagged)


def cancel(session: ClusterSession, id: str) -> BackfillView:
    """Stop a backfill."""
    cancellation = Cancellation(cancel=find(session, id).id)
    session.cluster.produce(session.topics.tasks, [(cancellation.key, cancellation.encode())])
    return find(session, id)


def parse_time(since: str | int) -> int:
    """Read an age, ISO 8601 or epoch milliseconds as epoch milliseconds."""
    if isinstance(since, str) and since.strip()[-1:].isalpha() and (age := seconds_in(since)):
        return max(now_ms() - round(min(age, 1e10) * 1000), 0)
    try:  # as a text, so that eight digits are a date
        return TypeAdapter(EpochMs).validate_python(0 if str(since) == "0" else str(since))
    except ValidationError:
        raise UserError(
            f"{since!r} is not a time: give an age such as 2h, ISO 8601, or epoch milliseconds"
        ) from None


def _view(backfill: Backfill, tasks: Tasks) -> BackfillView:
    progress = {"state": tasks.state(backfill), "total": backfill.total, "done": backfill.done}
    return BackfillView.model_validate(dict(backfill) | progress)
