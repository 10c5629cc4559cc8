"""Listing dead letters, and sending them again.

A message that is refused again gets a new letter, which takes the place of its old one.
"""

import base64
import heapq
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice, starmap
from typing import Annotated, Any, NamedTuple, TypeAlias

from kafka import TopicPartition
from pydantic import Field, WithJsonSchema

from streamer.actions.labels.teaching import Delivery, pending_on_timeout
from streamer.actions.session import ClusterSession
from streamer.actions.views import SHOWN_CHARS, DeadLetterView, Limit, ResendResult
from streamer.errors import NotFound, UserError
from streamer.kafka.dead_letters import item_ids_in, origin_of, with_records
from streamer.ledger.register import LabelRegister
from topics.codec import (
    FEED_HEADER,
    TIME_HEADER,
    Origin,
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

    def view(self, outcomes: Container[str | None] = (), again: bool = True) -> DeadLetterView:
        """Show the letter. It came `again` if its message had been resent."""
        return DeadLetterView(
            **dict(self.message),
            id=self.id,
            payload=self.payload[: 4 * SHOWN_CHARS].decode(errors="replace")[:SHOWN_CHARS],
            written=self.written,
            resent=None in outcomes,
            failed=(again and None not in outcomes) or None,
            dismissed="dismissed" in outcomes or None,
        )

    def is_forgotten(self, register: LabelRegister) -> bool:
        topic, partition, offset = origin_of(self.message)
        ts = min(self.written, self.message.ts or self.written)
        ids = item_ids_in(self.message) if register.forgettings else ()
        return any(
            register.dated(x, ts, partition_hash(topic, partition), offset) is None for x in ids
        )

    def matches(self, reason: str, text: str) -> bool:
        letter = self.message
        if reason.casefold() not in letter.reason.casefold():
            return False
        places = letter.reason, letter.topic, self.payload.decode(errors="replace") if text else ""
        return any(text.casefold() in place.casefold() for place in places)


class _Marks:
    """What people have done with the letters, by each letter's place."""

    def __init__(self, session: ClusterSession) -> None:
        self.outcomes: dict[_Place, set[str | None]] = defaultdict(set)
        self.resent_from: dict[Origin, _Place] = {}  # by where the message was sent to
        self.corrections: dict[_Place, Origin] = {}
        for mark in session.tasks().resent():
            places = [(mark.partition, offset) for offset in mark.offsets]
            for place in places:
                self.outcomes[place].add(mark.outcome)
            for place, origin in zip(places, mark.sent or (), strict=False):
                self.resent_from[origin] = place
                if mark.corrected:
                    self.corrections[place] = origin

    def predecessor(self, letter: _Letter) -> _Place | None:
        """Return the place of the letter whose resending led to this one."""
        return self.resent_from.get(origin_of(letter.message))

    def has_failed(self, letter: _Letter) -> bool:
        """Tell whether an earlier release marked this letter, as another had taken its place."""
        return "failed" in self.outcomes.get(letter.place, ())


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
    marks = _Marks(session)
    letters = (
        x for x in _shown(session, _current(session, marks), marks) if x.matches(reason, search)
    )
    views = (x.view(marks.outcomes.get(x.place, ()), bool(marks.predecessor(x))) for x in letters)
    return list(islice((x for x in views if dismissed or not x.dismissed), limit))


def mentioned_ids(session: ClusterSession, item_ids: Iterable[str]) -> set[str]:
    """Return those of the ids that occur in a dead letter."""
    scanner, wanted = session.cluster.scanner, set(item_ids)
    register = session.register()
    every = _letters(scanner.read(scanner.bounds(session.topics.dead_letters)))
    letters = (letter for letter in every if not letter.is_forgotten(register))
    return {x for letter in letters for x in item_ids_in(letter.message) if x in wanted}


def dismiss(
    session: ClusterSession, ids: _Ids = (), every: _All = False, reason: str = "", search: str = ""
) -> dict[str, int]:
    """Take dead letters off the list, and count them.

    Resending all letters passes them over from then on.
    """
    letters, count = _chosen(session, ids, every, reason, search, {"dismissed"}), 0
    while chunk := list(islice(letters, _BATCH_SIZE)):
        _mark(session, dict.fromkeys(letter.place for letter in chunk), outcome="dismissed")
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
    again = islice(delivery.refused(), _MOST_REPORTED)
    refused = [_Letter.of(record, letter).view() for _, record, letter in again]
    return ResendResult(sent=len(delivery.sent), refused=refused, skipped=skipped)


def _chosen(
    session: ClusterSession,
    ids: Sequence[str],
    every: bool,
    reason: str,
    search: str,
    done: set[str | None],
) -> Iterator[_Letter]:
    """Select letters by id, or, oldest first, all that match and have no outcome in `done`."""
    if every == bool(ids) or ((reason or search) and not every):
        raise UserError("give either the dead letters' ids, or all of them, perhaps by a reason")
    scanner, marks = session.cluster.scanner, _Marks(session)
    bounds = scanner.bounds(session.topics.dead_letters)
    if not every:
        named = (_by_id(session, each, bounds, marks) for each in ids)
        return iter({letter.place: letter for letter in named}.values())
    replaced = {marks.predecessor(x) for x in _letters(scanner.read(bounds))}
    letters = _letters(record for each in bounds.items() for record in scanner.forwards(*each))
    wanted = (
        x
        for x in letters
        if not (x.place in replaced or marks.has_failed(x))
        and done.isdisjoint(marks.outcomes.get(x.place, ()))
    )
    return (x for x in _shown(session, wanted, marks) if x.matches(reason, search))


def _letters(records: Iterable[Any]) -> Iterator[_Letter]:
    return starmap(_Letter.of, with_records(records))


def _current(session: ClusterSession, marks: _Marks) -> Iterator[_Letter]:
    """Yield each message's last letter, newest first."""
    scanner, replaced = session.cluster.scanner, set()
    bounds = scanner.bounds(session.topics.dead_letters)
    partitions = (_letters(scanner.backwards(*each)) for each in bounds.items())
    for letter in heapq.merge(*partitions, key=lambda letter: letter.written, reverse=True):
        replaced.add(marks.predecessor(letter))
        if not (letter.place in replaced or marks.has_failed(letter)):
            yield letter


def _shown(session: ClusterSession, letters: Iterable[_Letter], marks: _Marks) -> Iterator[_Letter]:
    """Give each letter its newest text, and leave out those of forgotten items."""
    register = session.register()
    for letter in letters:
        origin = marks.corrections.get(letter.place)
        newest = _corrected(session, letter, origin) if origin else letter
        if not (letter.is_forgotten(register) or newest.is_forgotten(register)):
            yield newest


def _corrected(session: ClusterSession, letter: _Letter, origin: Origin) -> _Letter:
    """Put in the text that was sent to `origin`, for as long as that topic holds it."""
    scanner, partition = session.cluster.scanner, TopicPartition(*origin[:2])
    if origin.offset not in scanner.bounds(origin.topic).get(partition, ()):
        return letter
    for record in list(scanner.read({partition: range(origin.offset, origin.offset + 1)})):
        if list(record.headers) == letter.as_message(None)[2]:  # or the topic was made again
            text = {"payload_b64": base64.b64encode(record.value).decode()}
            outdated = dict.fromkeys(("item_id", "truncated", "sha256"))
            return letter._replace(message=letter.message.model_copy(update=text | outdated))
    return letter


def _by_id(
    session: ClusterSession, letter_id: str, bounds: dict[TopicPartition, range], marks: _Marks
) -> _Letter:
    """Find the letter with this id, or the last of those that have taken its place."""
    scanner, found = session.cluster.scanner, []
    if match := _ID.fullmatch(letter_id):
        partition = TopicPartition(session.topics.dead_letters, int(match[1] or 0))
        if (offset := int(match[2])) in bounds.get(partition, ()):
            found = list(_letters(scanner.read({partition: range(offset, offset + 1)})))
    if found and None in marks.outcomes.get(found[0].place, ()):
        successors = {marks.predecessor(x): x for x in _letters(scanner.read(bounds))}
        while successor := successors.pop(found[0].place, None):
            found = [successor]
    for letter in _shown(session, found, marks):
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
    last = islice(reversed(delivery.sent.items()), len(letters))
    _mark(session, {place: origin for origin, place in last}, corrected=payload is not None or None)


def _mark(session: ClusterSession, sent: Mapping[_Place, Origin | None], **facts: Any) -> None:
    """Record what became of at most a batch of letters, and where each was sent, if it was."""
    marks = []
    for partition, group in groupby(sorted(sent), key=lambda place: place[0]):
        places = list(group)
        origins = [origin for place in places if (origin := sent[place])]
        offsets = [offset for _, offset in places]
        marks.append(Resent(partition=partition, offsets=offsets, sent=origins or None, **facts))
    session.cluster.produce(session.topics.tasks, ((mark.key, mark.encode()) for mark in marks))


def _drop_old_marks(session: ClusterSession) -> None:
    bounds = session.cluster.scanner.bounds(session.topics.dead_letters)
    starts = {tp.partition: offsets.start for tp, offsets in bounds.items()}
    old = [m for m in session.tasks().resent() if max(m.offsets) < starts.get(m.partition, 0)]
    session.cluster.produce(session.topics.tasks, ((mark.key, None) for mark in old))
