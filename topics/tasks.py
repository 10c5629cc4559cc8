"""The records of `tasks`: backfills, and which dead letters have been sent again."""

from typing import TypeAlias

from topics.messages import Message
from topics.records import Record, decode_any, digest


class Span(Message):
    """Offsets in one partition of `items`, or of `topic`. Those before `next` are done."""

    partition: int
    start: int
    next: int
    end: int
    topic: str | None = None


class Backfill(Record):
    """The request, and under the same key each step of progress. No `labels` means all."""

    id: str
    labels: list[str]
    started: int
    spans: list[Span]
    items: int = 0
    tagged: int = 0
    skipped: int = 0

    @property
    def key(self) -> str:
        return f"backfill/{self.id}"

    @property
    def done(self) -> int:
        return sum(span.next - span.start for span in self.spans)

    @property
    def total(self) -> int:
        return sum(span.end - span.start for span in self.spans)


class Cancellation(Record):
    """Under a key of its own, so that no later progress can compact it away."""

    cancel: str

    @property
    def key(self) -> str:
        return f"cancel/{self.cancel}"


class Resent(Record):
    """Offsets in one partition of `dead-letters`."""

    partition: int
    offsets: list[int]

    @property
    def key(self) -> str:
        return f"resent/{digest(self.encode())}"


Task: TypeAlias = Backfill | Cancellation | Resent


def decode_task(payload: bytes) -> Task:
    return decode_any((Backfill, Cancellation, Resent), payload)
