"""Listing dead letters, and sending them again."""

import base64
import heapq
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice, starmap
from typing import Any, NamedTuple, TypeAlias

from kafka import TopicPartition

from streamer.actions.labels.teaching import finish, settle, stored_but
from streamer.actions.session import ClusterSession
from streamer.actions.views import SHOWN_CHARS, LetterView, Resending
from streamer.errors import NotFound, UserError
from streamer.kafka.dead_letters import item_ids_in, origin_of, refusals, with_records
from topics.codec import (
    FEED_HEADER,
    TIME_HEADER,
    Origin,
    Refused,
    decode_annotation,
    decode_item,
    place_of,
    split_items,
)
from topics.messages import DeadLetter
from topics.tasks import Resent

_ID = re.compile(r"(?:(\d{1,9})-)?(\d{1,18})", re.ASCII)
_A_ROUND = 200
_MOST_REPORTED = 100
_MAX_CORRECTION_BYTES = 900_000
_Place: TypeAlias = tuple[int, int]  # a partition and an offset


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

    def view(self, marks: Container[str | None] = ()) -> LetterView:
        return LetterView(
            **dict(self.message),
            id=self.id,
            payload=self.payload[: 4 * SHOWN_CHARS].decode(errors="replace")[:SHOWN_CHARS],
            written=self.written,
            resent=None in marks,
            failed="failed" in marks or None,
            dismissed="dismissed" in marks or None,
        )

    def holds(self, reason: str, text: str) -> bool:
        letter = self.message
        if reason.casefold() not in letter.reason.casefold():
            return False
        places = letter.reason, letter.topic, self.payload.decode(errors="replace") if text else ""
        return any(text.casefold() in place.casefold() for place in places)


def newest(
    session: ClusterSession, limit: int, reason: str = "", search: str = "", dismissed: bool = False
) -> list[LetterView]:
    """`search` looks in the message too. With `dismissed`, those are listed as well."""
    scanner, marks = session.cluster.scanner, _marks(session)
    bounds = scanner.bounds(session.topics.dead_letters)
    partitions = (_letters(session, scanner.backwards(*x), reason, search) for x in bounds.items())
    letters = heapq.merge(*partitions, key=lambda letter: letter.written, reverse=True)
    views = (letter.view(marks.get(letter[:2], ())) for letter in letters)
    return list(islice((x for x in views if dismissed or not x.dismissed), limit))


def mentioned(session: ClusterSession, item_ids: Iterable[str]) -> set[str]:
    """Those of the ids that a dead letter has."""
    scanner, wanted = session.cluster.scanner, set(item_ids)
    letters = _letters(session, scanner.read(scanner.bounds(session.topics.dead_letters)))
    return {x for letter in letters for x in item_ids_in(letter.message) if x in wanted}


def dismiss(
    session: ClusterSession, ids: Sequence[str], every: bool, reason: str = "", search: str = ""
) -> int:
    """Takes them off the list, and out of `resend`'s `every`. Returns their number."""
    letters, count = _chosen(session, ids, every, reason, search, {"dismissed"}), 0
    while chunk := list(islice(letters, _A_ROUND)):
        _mark(session, [letter[:2] for letter in chunk], "dismissed")
        count += len(chunk)
    return count


def resend(
    session: ClusterSession,
    ids: Sequence[str],
    every: bool,
    reason: str = "",
    payload: bytes | None = None,
    search: str = "",
) -> Resending:
    """`every` means all that have not been sent again. Each keeps the time of its original."""
    letters = _chosen(session, ids, every, reason, search, {None, "dismissed"})
    if payload is not None and len(ids) != 1:
        raise UserError("a corrected message replaces one dead letter: give exactly one id")
    scanner, topics = session.cluster.scanner, session.topics
    bounds = scanner.bounds(topics.dead_letters)
    sent: dict[Origin, _Place] = {}
    skipped: dict[str, str] = {}
    while chunk := list(islice(letters, _A_ROUND)):
        obstacles = {x.id: why for x in chunk if (why := _obstacle(session, x.message, payload))}
        if obstacles and len(ids) == 1:
            raise UserError(f"dead letter {ids[0]} cannot be sent: {obstacles[chunk[0].id]}")
        skipped |= obstacles
        _send(session, [letter for letter in chunk if letter.id not in obstacles], payload, sent)
    _drop_old_marks(session, bounds)
    with stored_but("the messages are sent"):
        if any(origin.topic == topics.items for origin in sent):
            finish(session.cluster, "tagger", topics.items, session.patience)
        if sent:
            settle(session.cluster, session.patience)
    refused: list[LetterView] = []
    failed = set()
    for record, letter in refusals(session.cluster, bounds, sent):
        failed.add(sent[origin_of(letter)])
        refused += [_Letter.of(record, letter).view()] if len(refused) < _MOST_REPORTED else []
    _mark(session, failed, "failed")
    # One that failed at an earlier try may have been mended now.
    for mark in session.tasks().resent():
        mended = {x for at, x in set(sent.values()) - failed if at == mark.partition}
        if mark.outcome == "failed" and not mended.isdisjoint(mark.offsets):
            _mark(session, [(mark.partition, x) for x in mark.offsets if x not in mended], "failed")
            session.cluster.produce(topics.tasks, [(mark.key, None)])
    return Resending(sent=len(sent), refused=refused, skipped=skipped)


def _chosen(
    session: ClusterSession,
    ids: Sequence[str],
    every: bool,
    reason: str,
    search: str,
    done: set[str | None],
) -> Iterator[_Letter]:
    if every == bool(ids) or ((reason or search) and not every):
        raise UserError("give either the dead letters' ids, or all of them, perhaps by a reason")
    scanner, marks = session.cluster.scanner, _marks(session)
    bounds = scanner.bounds(session.topics.dead_letters)
    if not every:
        return iter([_by_id(session, each, bounds) for each in dict.fromkeys(ids)])
    letters = _letters(session, scanner.read(bounds), reason, search)
    return (letter for letter in letters if done.isdisjoint(marks.get(letter[:2], ())))


def _letters(
    session: ClusterSession, records: Iterable[Any], reason: str = "", search: str = ""
) -> Iterator[_Letter]:
    """Without those of forgotten items."""
    register = session.register()
    for letter in starmap(_Letter.of, with_records(records)):
        ids = item_ids_in(letter.message) if register.forgettings else ()
        topic, partition, offset = origin_of(letter.message)
        sent = (
            min(letter.written, letter.message.ts or letter.written),
            place_of(topic, partition),
            offset,
        )
        if letter.holds(reason, search) and all(register.dated(x, *sent) is not None for x in ids):
            yield letter


def _by_id(session: ClusterSession, letter_id: str, bounds: dict[TopicPartition, range]) -> _Letter:
    if match := _ID.fullmatch(letter_id):
        partition, offset = (
            TopicPartition(session.topics.dead_letters, int(match[1] or 0)),
            match[2],
        )
        if int(offset) in bounds.get(partition, ()):
            wanted = {partition: range(int(offset), int(offset) + 1)}
            for letter in list(_letters(session, session.cluster.scanner.read(wanted))):
                return letter
    raise NotFound(f"there is no dead letter {letter_id!r}: list them to see their ids")


def _target(session: ClusterSession, letter: DeadLetter) -> str | None:
    """Our own input topic, also for a message from one of the user's, which we only read."""
    inputs = {"item": session.topics.items, "annotation": session.topics.annotations}
    return inputs.get(letter.kind or "", letter.topic if letter.topic in inputs.values() else None)


def _obstacle(session: ClusterSession, letter: DeadLetter, correction: bytes | None) -> str | None:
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
    sent: dict[Origin, _Place],
) -> None:
    """They are marked only once the broker has them."""
    for topic in (session.topics.items, session.topics.annotations):
        own = [letter for letter in letters if _target(session, letter.message) == topic]
        origins: list[Origin] = []
        session.cluster.produce(topic, (letter.again(payload) for letter in own), origins.append)
        sent |= {origin: letter[:2] for origin, letter in zip(origins, own, strict=True)}
    _mark(session, [letter[:2] for letter in letters], None)


def _mark(session: ClusterSession, places: Iterable[_Place], outcome: Any) -> None:
    offsets = defaultdict(list)
    for partition, offset in sorted(places):
        offsets[partition].append(offset)
    marks = (
        Resent(partition=partition, offsets=own[start : start + _A_ROUND], outcome=outcome)
        for partition, own in offsets.items()
        for start in range(0, len(own), _A_ROUND)
    )
    session.cluster.produce(session.topics.tasks, ((mark.key, mark.encode()) for mark in marks))


def _marks(session: ClusterSession) -> dict[_Place, set[str | None]]:
    found: dict[_Place, set[str | None]] = defaultdict(set)
    for mark in session.tasks().resent():
        for offset in mark.offsets:
            found[mark.partition, offset].add(mark.outcome)
    return found


def _drop_old_marks(session: ClusterSession, bounds: dict[TopicPartition, range]) -> None:
    starts = {tp.partition: offsets.start for tp, offsets in bounds.items()}
    old = [m for m in session.tasks().resent() if max(m.offsets) < starts.get(m.partition, 0)]
    session.cluster.produce(session.topics.tasks, ((mark.key, None) for mark in old))
