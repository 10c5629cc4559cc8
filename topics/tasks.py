"""The records of `tasks`: backfills, and what people have dealt with or are looking at."""

from typing import Literal, TypeAlias

from topics.codec import Origin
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
    """A request to tag past items, rewritten as it progresses. No `labels` means all."""

    id: str
    labels: list[str]
    started: int
    spans: list[Span]
    items: int = 0
    tagged: int = 0
    skipped: int = 0
    since: int | None = None
    interrupted: list[str] | None = None  # those of the `labels` that were not live throughout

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
    """A backfill's cancellation. It has its own key, so no later progress compacts it away."""

    cancel: str

    @property
    def key(self) -> str:
        return f"cancel/{self.cancel}"


class Resent(Record):
    """Offsets in one partition of `dead-letters`. Without an `outcome`, they were sent again.

    `sent` says where each message then went. If `corrected`, it has another text there.
    """

    partition: int
    offsets: list[int]
    outcome: Literal["failed", "dismissed"] | None = None
    sent: list[Origin] | None = None
    corrected: Literal[True] | None = None

    @property
    def key(self) -> str:
        return f"resent/{digest(self.encode())}"


class Lease(Record):
    """The hashed ids of the items that one person is about to review."""

    reviewer: str
    label_id: str
    items: list[str]
    ts: int

    @property
    def key(self) -> str:
        return f"lease/{self.reviewer}"


class Dismissal(Record):
    """A proposed label that is to stay away, with the mean of its typical items in one `space`.

    `items` are their hashed ids. A record without them has the name itself, and not its digest.
    """

    dismissed: str  # a digest of its name, which is made of items' words
    space: str
    mean: bytes  # little-endian float32
    items: list[str] | None = None

    @property
    def key(self) -> str:
        return f"dismissed/{digest(self.encode())}"


Task: TypeAlias = Backfill | Cancellation | Resent | Lease | Dismissal


def decode_task(payload: bytes) -> Task:
    return decode_any((Backfill, Cancellation, Resent, Lease, Dismissal), payload)
