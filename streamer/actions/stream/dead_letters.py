"""Listing dead letters, and sending them again."""

import base64
import heapq
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice, starmap
from typing import Annotated, Any, NamedTuple, TypeAlias

from kafka import TopicPartition
from pydantic import Field, WithJsonSchema

from streamer.actions.labels.teaching import Delivery, pending_on_timeout
from streamer.actions.session import ClusterSession
from streamer.actions.views import SHOWN_CHARS, DeadLetterView, Limit, ResendResult
from streamer.errors import NotFound, UserError
from streamer.kafka.dead_letters import item_ids_in, origin_of, with_records
from topics.codec import (
    FEED_HEADER,
    TIME_HEADER,
    Refused,
    decode_annotation,
    decode_item,
    partition_hash,
    split_items,
)
from topics.messages import DeadLetter, Id
from topics.tasks import Resent

_ID = re.compile(r"(?:(\d{1,9})-)?(\d{1,18})", re.ASCII)
_BATCH_SIZE = 200
_MOST_REPORTED = 100
_MAX_CORRECTION_BYTES = 900_000
_Place: TypeAlias = tuple[int, int]  # a partition and an offset
_Ids = Annotated[Sequence[Id], Field(max_length=1000)]
_All = Annotated[bool, Field(validation_alias="all")]
_Text = Annotated[bytes, WithJsonSchema({"type": "string"})]  # in UTF-8


class _Letter(NamedTuple):
    partition: int
    offset: int
    written: int
    message: DeadLetter

    @classmethod
    def of(cls, record: Any, message: DeadLetter) -> "_Letter":
        return cls(record.partition, record.offset, record.timestamp, message)

    @property
    def place(self) -> _Place:
        return self.partition, self.offset

    @property
    def id(self) -> str:
        return f"{self.partition}-{self.offset}" if self.partition else str(self.offset)

    @property
    def payload(self) -> bytes:
        return base64.b64decode(self.message.payload_b64)

    def as_message(self, correction: bytes | None) -> tuple:
        """Return the key, value and headers with which to send it again."""
        letter = self.message
        headers = [(TIME_HEADER, b"%d" % (self.written if letter.ts is None else letter.ts))]
        headers += [(FEED_HEADER, letter.feed.encode())] if letter.feed else []
        key = base64.b64decode(letter.key_b64) if letter.key_b64 else None
        return key, self.payload if correction is None else correction, headers

    def view(self, marks: Container[str | None] = ()) -> DeadLetterView:
        return DeadLetterView(
            **dict(self.message),
            id=self.id,
            payload=self.payload[: 4 * SHOWN_CHARS].decode(errors="replace")[:SHOWN_CHARS],
            written=self.written,
            resent=None in marks,
            failed="failed" in marks or None,
            dismissed="dismissed" in marks or None,
        )

    def matches(self, reason: str, text: str) -> bool:
        letter = self.message
        if reason.casefold() not in letter.reason.casefold():
            return False
        places = letter.reason, letter.topic, self.payload.decode(errors="replace") if text else ""
        return any(text.casefold() in place.casefold() for place in places)


def newest(
    session: ClusterSession,
    limit: Limit = 50,
    reason: str = "",
    search: str = "",
    dismissed: bool = False,
) -> list[DeadLetterView]:
    """List the newest dead letters.

    `search` looks in the message too. With `dismissed`, the dismissed ones are listed as well.
    """
    scanner, marks = session.cluster.scanner, _marks(session)
    bounds = scanner.bounds(session.topics.dead_letters)
    partitions = (_letters(session, scanner.backwards(*x), reason, search) for x in bounds.items())
    letters = heapq.merge(*partitions, key=lambda letter: letter.written, reverse=True)
    views = (letter.view(marks.get(letter.place, ())) for letter in letters)
    return list(islice((x for x in views if dismissed or not x.dismissed), limit))


def mentioned_ids(session: ClusterSession, item_ids: Iterable[str]) -> set[str]:
    """Return those of the ids that occur in a dead letter."""
    scanner, wanted = session.cluster.scanner, set(item_ids)
    letters = _letters(session, scanner.read(scanner.bounds(session.topics.dead_letters)))
    return {x for letter in letters for x in item_ids_in(letter.message) if x in wanted}


def dismiss(
    session: ClusterSession, ids: _Ids = (), every: _All = False, reason: str = "", search: str = ""
) -> dict[str, int]:
    """Take dead letters off the list, and count them.

    Resending all letters passes them over from then on.
    """
    letters, count = _chosen(session, ids, every, reason, search, {"dismissed"}), 0
    while chunk := list(islice(letters, _BATCH_SIZE)):
        _mark(session, [letter.place for letter in chunk], "dismissed")
        count += len(chunk)
    return {"dismissed": count}


def resend(
    session: ClusterSession,
    ids: _Ids = (),
    every: _All = False,
    reason: str = "",
    payload: _Text | None = None,
    search: str = "",
) -> ResendResult:
    """Send dead letters again, and report those that are refused again.

    `every` means all that have not been sent again. Each keeps the time of its original. `payload`
    is a corrected message for a single letter.
    """
    letters = _chosen(session, ids, every, reason, search, {None, "dismissed"})
    if payload is not None and len(ids) != 1:
        raise UserError("a corrected message replaces one dead letter: give exactly one id")
    delivery = Delivery[_Place](session)
    skipped: dict[str, str] = {}
    while chunk := list(islice(letters, _BATCH_SIZE)):
        obstacles = {x.id: why for x in chunk if (why := _obstacle(session, x.message, payload))}
        if obstacles and len(ids) == 1:
            raise UserError(f"dead letter {ids[0]} cannot be sent: {obstacles[chunk[0].id]}")
        skipped |= obstacles
        _send(
            session, [letter for letter in chunk if letter.id not in obstacles], payload, delivery
        )
    _drop_old_marks(session)
    if delivery.sent:
        with pending_on_timeout("the messages are sent"):
            delivery.wait()
    refused: list[DeadLetterView] = []
    failed = set()
    for place, record, letter in delivery.refused():
        failed.add(place)
        if len(refused) < _MOST_REPORTED:
            refused.append(_Letter.of(record, letter).view())
    _mark(session, failed, "failed")
    _unmark_failed(session, set(delivery.sent.values()) - failed)
    return ResendResult(sent=len(delivery.sent), refused=refused, skipped=skipped)


def _unmark_failed(session: ClusterSession, taken: set[_Place]) -> None:
    """Clear the mark of letters that failed at an earlier try, and have now been taken."""
    for mark in session.tasks().resent():
        mended = {offset for partition, offset in taken if partition == mark.partition}
        if mark.outcome == "failed" and not mended.isdisjoint(mark.offsets):
            _mark(session, [(mark.partition, x) for x in mark.offsets if x not in mended], "failed")
            session.cluster.produce(session.topics.tasks, [(mark.key, None)])


def _chosen(
    session: ClusterSession,
    ids: Sequence[str],
    every: bool,
    reason: str,
    search: str,
    done: set[str | None],
) -> Iterator[_Letter]:
    """Select letters by id, or all that match and have none of the marks in `done`."""
    if every == bool(ids) or ((reason or search) and not every):
        raise UserError("give either the dead letters' ids, or all of them, perhaps by a reason")
    scanner, marks = session.cluster.scanner, _marks(session)
    bounds = scanner.bounds(session.topics.dead_letters)
    if not every:
        return iter([_by_id(session, each, bounds) for each in dict.fromkeys(ids)])
    letters = _letters(session, scanner.read(bounds), reason, search)
    return (letter for letter in letters if done.isdisjoint(marks.get(letter.place, ())))


def _letters(
    session: ClusterSession, records: Iterable[Any], reason: str = "", search: str = ""
) -> Iterator[_Letter]:
    """Decode the letters that match, leaving out those of forgotten items."""
    register = session.register()
    for letter in starmap(_Letter.of, with_records(records)):
        ids = item_ids_in(letter.message) if register.forgettings else ()
        topic, partition, offset = origin_of(letter.message)
        ts = min(letter.written, letter.message.ts or letter.written)
        sent = ts, partition_hash(topic, partition), offset
        if letter.matches(reason, search) and all(
            register.dated(x, *sent) is not None for x in ids
        ):
            yield letter


def _by_id(session: ClusterSession, letter_id: str, bounds: dict[TopicPartition, range]) -> _Letter:
    if match := _ID.fullmatch(letter_id):
        partition = TopicPartition(session.topics.dead_letters, int(match[1] or 0))
        if (offset := int(match[2])) in bounds.get(partition, ()):
            wanted = {partition: range(offset, offset + 1)}
            for letter in list(_letters(session, session.cluster.scanner.read(wanted))):
                return letter
    raise NotFound(f"there is no dead letter {letter_id!r}: list them to see their ids")


def _target(session: ClusterSession, letter: DeadLetter) -> str | None:
    """Choose the topic to resend to: always one of ours, since we only read the user's."""
    inputs = {"item": session.topics.items, "annotation": session.topics.annotations}
    return inputs.get(letter.kind or "", letter.topic if letter.topic in inputs.values() else None)


def _obstacle(session: ClusterSession, letter: DeadLetter, correction: bytes | None) -> str | None:
    """Say why a letter cannot be sent again, or return None if it can."""
    if not (target := _target(session, letter)):
        return f"it came from {letter.topic!r}, which is not an input of this cluster"
    if correction is None:
        cut = "it holds only the start of its message; give a corrected one"
        return cut if letter.truncated else None
    if len(correction) > _MAX_CORRECTION_BYTES:
        return f"the correction takes more than {_MAX_CORRECTION_BYTES} bytes; split it"
    if letter.feed:  # only a worker knows its format
        return None
    try:
        if target == session.topics.annotations:
            decode_annotation(correction)
        else:
            for _, element in split_items(correction):
                decode_item(element)
    except Refused as reason:
        return f"the correction is not valid ({reason})"
    return None


def _send(
    session: ClusterSession,
    letters: list[_Letter],
    payload: bytes | None,
    delivery: Delivery[_Place],
) -> None:
    """Send the letters, and mark them as sent once the broker has them."""
    for topic in (session.topics.items, session.topics.annotations):
        own = [letter for letter in letters if _target(session, letter.message) == topic]
        delivery.send(topic, (x.as_message(payload) for x in own), (x.place for x in own))
    _mark(session, [letter.place for letter in letters], None)


def _mark(session: ClusterSession, places: Iterable[_Place], outcome: Any) -> None:
    """Record what became of letters: "failed", "dismissed", or None for sent again."""
    offsets = defaultdict(list)
    for partition, offset in sorted(places):
        offsets[partition].append(offset)
    marks = (
        Resent(partition=partition, offsets=own[start : start + _BATCH_SIZE], outcome=outcome)
        for partition, own in offsets.items()
        for start in range(0, len(own), _BATCH_SIZE)
    )
    session.cluster.produce(session.topics.tasks, ((mark.key, mark.encode()) for mark in marks))


def _marks(session: ClusterSession) -> dict[_Place, set[str | None]]:
    found: dict[_Place, set[str | None]] = defaultdict(set)
    for mark in session.tasks().resent():
        for offset in mark.offsets:
            found[mark.partition, offset].add(mark.outcome)
    return found


def _drop_old_marks(session: ClusterSession) -> None:
    bounds = session.cluster.scanner.bounds(session.topics.dead_letters)
    starts = {tp.partition: offsets.start for tp, offsets in bounds.items()}
    old = [m for m in session.tasks().resent() if max(m.offsets) < starts.get(m.partition, 0)]
    session.cluster.produce(session.topics.tasks, ((mark.key, None) for mark in old))
