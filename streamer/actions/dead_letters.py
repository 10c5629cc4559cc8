"""Listing dead letters, and sending them again."""

import base64
import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from kafka import TopicPartition

from streamer.actions.desk import Desk
from streamer.actions.teaching import finish, settle, stored_but
from streamer.actions.views import SHOWN_CHARS, LetterView, Resending
from streamer.client.dead_letters import refusals, with_records
from streamer.errors import NotFound, UserError
from topics.codec import (
    FEED_HEADER,
    TIME_HEADER,
    Origin,
    Refused,
    decode_annotation,
    decode_item,
    split_items,
)
from topics.messages import DeadLetter
from topics.tasks import Resent

_ID = re.compile(r"(?:(\d{1,9})-)?(\d{1,18})", re.ASCII)
_A_ROUND = 200
_MOST_REPORTED = 100
_MAX_CORRECTION_BYTES = 900_000


class _Letter(NamedTuple):
    partition: int
    offset: int
    written: int
    message: DeadLetter

    @classmethod
    def of(cls, record: Any, message: DeadLetter) -> "_Letter":
        return cls(record.partition, record.offset, record.timestamp, message)

    @property
    def id(self) -> str:
        return f"{self.partition}-{self.offset}" if self.partition else str(self.offset)

    @property
    def payload(self) -> bytes:
        return base64.b64decode(self.message.payload_b64)

    def again(self, correction: bytes | None) -> tuple:
        """The key, value and headers to send it with."""
        letter = self.message
        headers = [(TIME_HEADER, b"%d" % (self.written if letter.ts is None else letter.ts))]
        headers += [(FEED_HEADER, letter.feed.encode())] if letter.feed else []
        key = base64.b64decode(letter.key_b64) if letter.key_b64 else None
        return key, self.payload if correction is None else correction, headers

    def view(self, resent: bool) -> LetterView:
        text = self.payload[: 4 * SHOWN_CHARS].decode(errors="replace")[:SHOWN_CHARS]
        return LetterView(**dict(self.message), id=self.id, resent=resent, payload=text)


def newest(desk: Desk, limit: int, reason: str = "") -> list[LetterView]:
    scanner, resent = desk.cluster.scanner, _resent(desk)
    bounds = scanner.bounds(desk.topics.dead_letters)
    partitions = (_letters(scanner.backwards(*each), reason) for each in bounds.items())
    letters = heapq.merge(*partitions, key=lambda letter: letter.written, reverse=True)
    return [letter.view(letter[:2] in resent) for letter in islice(letters, limit)]


def resend(
    desk: Desk, ids: Sequence[str], every: bool, reason: str = "", payload: bytes | None = None
) -> Resending:
    """`every` means all that have not been sent again. Each keeps the time of its original."""
    if every == bool(ids) or (reason and not every):
        raise UserError("give either the dead letters' ids, or all of them, perhaps by a reason")
    if payload is not None and len(ids) != 1:
        raise UserError("a corrected message replaces one dead letter: give exactly one id")
    scanner, topics = desk.cluster.scanner, desk.topics
    bounds = scanner.bounds(topics.dead_letters)
    if every:
        resent = _resent(desk)
        letters = (x for x in _letters(scanner.read(bounds), reason) if x[:2] not in resent)
    else:
        letters = (x for x in [_by_id(desk, each, bounds) for each in dict.fromkeys(ids)])
    sent: set[Origin] = set()
    skipped: dict[str, str] = {}
    while chunk := list(islice(letters, _A_ROUND)):
        obstacles = {x.id: why for x in chunk if (why := _obstacle(desk, x.message, payload))}
        if obstacles and len(ids) == 1:
            raise UserError(f"dead letter {ids[0]} cannot be sent: {obstacles[chunk[0].id]}")
        skipped |= obstacles
        _send(desk, [letter for letter in chunk if letter.id not in obstacles], payload, sent)
    _drop_old_marks(desk, bounds)
    with stored_but("the messages are sent"):
        if any(origin.topic == topics.items for origin in sent):
            finish(desk.cluster, "tagger", topics.items, desk.patience)
        if sent:
            settle(desk.cluster, desk.patience)
    again = islice(refusals(desk.cluster, bounds, sent), _MOST_REPORTED)
    refused = [_Letter.of(*each).view(False) for each in again]
    return Resending(sent=len(sent), refused=refused, skipped=skipped)


def _letters(records: Iterable[Any], reason: str = "") -> Iterator[_Letter]:
    for record, letter in with_records(records):
        if reason.casefold() in letter.reason.casefold():
            yield _Letter.of(record, letter)


def _by_id(desk: Desk, letter_id: str, bounds: dict[TopicPartition, range]) -> _Letter:
    if match := _ID.fullmatch(letter_id):
        partition, offset = TopicPartition(desk.topics.dead_letters, int(match[1] or 0)), match[2]
        if int(offset) in bounds.get(partition, ()):
            wanted = {partition: range(int(offset), int(offset) + 1)}
            for letter in list(_letters(desk.cluster.scanner.read(wanted))):
                return letter
    raise NotFound(f"there is no dead letter {letter_id!r}: list them to see their ids")


def _target(desk: Desk, letter: DeadLetter) -> str | None:
    """Our own input topic, also for a message from one of the user's, which we only read."""
    inputs = {"item": desk.topics.items, "annotation": desk.topics.annotations}
    return inputs.get(letter.kind or "", letter.topic if letter.topic in inputs.values() else None)


def _obstacle(desk: Desk, letter: DeadLetter, correction: bytes | None) -> str | None:
    if not (target := _target(desk, letter)):
        return f"it came from {letter.topic!r}, which is not an input of this cluster"
    if correction is None:
        cut = "it holds only the start of its message; give a corrected one"
        return cut if letter.truncated else None
    if len(correction) > _MAX_CORRECTION_BYTES:
        return f"the correction takes more than {_MAX_CORRECTION_BYTES} bytes; split it"
    if letter.feed:  # only a worker knows its format
        return None
    try:
        if target == desk.topics.annotations:
            decode_annotation(correction)
        else:
            for _, element in split_items(correction):
                decode_item(element)
    except Refused as reason:
        return f"the correction is not valid ({reason})"
    return None


def _send(desk: Desk, letters: list[_Letter], payload: bytes | None, sent: set[Origin]) -> None:
    """They are marked only once the broker has them."""
    for topic in (desk.topics.items, desk.topics.annotations):
        messages = (x.again(payload) for x in letters if _target(desk, x.message) == topic)
        desk.cluster.produce(topic, messages, sent.add)
    offsets = defaultdict(list)
    for letter in letters:
        offsets[letter.partition].append(letter.offset)
    marks = (Resent(partition=partition, offsets=each) for partition, each in offsets.items())
    desk.cluster.produce(desk.topics.tasks, ((mark.key, mark.encode()) for mark in marks))


def _resent(desk: Desk) -> set[tuple[int, int]]:
    return {(mark.partition, offset) for mark in desk.tasks().resent() for offset in mark.offsets}


def _drop_old_marks(desk: Desk, bounds: dict[TopicPartition, range]) -> None:
    starts = {tp.partition: offsets.start for tp, offsets in bounds.items()}
    old = [m for m in desk.tasks().resent() if max(m.offsets) < starts.get(m.partition, 0)]
    desk.cluster.produce(desk.topics.tasks, ((mark.key, None) for mark in old))
