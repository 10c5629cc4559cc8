"""The records of `join`, `evidence`, `jobs` and `heads`. Each has its format version, `v`."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from topics.codec import Origin, dead_letter
from topics.limits import MAX_DESCRIPTION_CHARS, MAX_SHOTS
from topics.messages import (
    Claims,
    Content,
    DeadLetter,
    Estimate,
    Group,
    Label,
    Message,
    Parent,
    Source,
    Target,
)

FORMAT = 1
_PACK_BYTES = 200_000  # of one record of `join`
JoinSide = Literal["items", "annotations"]


class NewerFormat(RuntimeError):
    """A record from a later release. Skipping it would lose it, so the reader must stop."""


class _Versioned(BaseModel):
    v: int


class Record(Message):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    v: int = FORMAT

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        """Parse a record, or raise `ValidationError` for bytes that are not such a record."""
        try:
            record = cls.model_validate_json(payload)
        except ValidationError:
            cls._check_format(_Versioned.model_validate_json(payload).v)
            raise
        cls._check_format(record.v)
        return record

    @classmethod
    def _check_format(cls, version: int) -> None:
        if version > FORMAT and version != cls.model_fields["v"].default:
            raise NewerFormat(
                f"a {cls.__name__} record has format {version}, and this release reads "
                f"{FORMAT}: upgrade sin-streamer"
            )


def digest(data: bytes) -> str:
    """Hash bytes into 32 hexadecimal digits."""
    return hashlib.sha256(data).hexdigest()[:32]


class Snapshot(Message):
    """An item's content at one time. `offset`, in its input topic, orders equal times."""

    content: Content
    ts: int
    offset: int

    @cached_property
    def content_digest(self) -> str:
        return digest(self.content.encode())

    @property
    def order(self) -> tuple[int, int, str]:
        """The sort key, by which the newest snapshot is the highest."""
        return self.ts, self.offset, self.content_digest

    def fit(self, ts: int) -> tuple[bool, int, int, str]:
        """Rank this snapshot for an annotation at `ts`.

        The newest that is no later than `ts` ranks highest, or failing that the first one after it.
        """
        sign = 1 if self.ts <= ts else -1
        return self.ts <= ts, sign * self.ts, sign * self.offset, self.content_digest


class JoinItem(Snapshot):
    """An item in the join window."""

    id: str
    place: int | None = None  # the `place_of` the partition that `offset` is in


class JoinAnnotation(Message):
    """An annotation in the join window, with what it needs to become a dead letter."""

    payload: str
    ts: int
    origin: Origin

    def refused(self, reason: str) -> DeadLetter:
        """Make this annotation's dead letter."""
        return dead_letter(
            self.origin, reason, self.payload.encode(), ts=self.ts, kind="annotation"
        )


class JoinBatch(Record):
    """`join`: items or annotations whose ids share a partition. `at` starts their window."""

    at: int
    items: list[JoinItem] = Field(default_factory=list)
    annotations: list[JoinAnnotation] = Field(default_factory=list)

    @staticmethod
    def around(side: JoinSide, entries: Sequence[bytes], at: int) -> bytes:
        """Encode a batch from entries that are encoded already."""
        joined = b",".join(entries)
        items, annotations = (joined, b"") if side == "items" else (b"", joined)
        return b'{"v":%d,"at":%d,"items":[%b],"annotations":[%b]}' % (
            FORMAT,
            at,
            items,
            annotations,
        )


class _Evidence(Record):
    @cached_property
    def key(self) -> str:
        """A hash of the record, so that compaction removes only redeliveries."""
        return digest(self.encode())

    @property
    def identity(self) -> str:
        """The name by which a `Revert` takes this record back."""
        return self.key


class Statement(_Evidence, Claims):
    """`evidence`: an annotation with its time and, unless it only retracts, its item's content."""

    ts: int
    offset: int
    snapshot: Snapshot | None = None

    @property
    def since(self) -> int:
        """The time of the oldest thing in it."""
        return min(self.ts, self.snapshot.ts) if self.snapshot else self.ts

    @property
    def identity(self) -> str:
        """A hash of the annotation, whichever content it was joined with and however often sent."""
        said = self.item_id, self.labels, self.not_labels, self.retract, self.complete, self.replace
        return digest(to_json([*said, self.source, self.sin_request or self.ts]))


class Definition(_Evidence):
    """`evidence`: what a person has set for a label. For each field, the latest one wins.

    `name` renames the label, `into` merges it into another, and `unset` restores defaults.
    An empty `group`, `parent`, pattern or `topic` is none, as is a `precision` of 0: the first
    release would skip a record that unset them. A threshold that was carried over to another model
    `carries` the key of the definition that first set it, and is void whenever that one is.
    """

    label: Label
    ts: int
    description: str | None = Field(default=None, max_length=MAX_DESCRIPTION_CHARS)
    shots: int | None = Field(default=None, ge=0, le=MAX_SHOTS)
    threshold: float | None = Field(default=None, gt=0, le=1)
    muted: bool | None = None
    retired: bool | None = None
    approved: bool | None = None
    unset: list[Literal["description", "shots", "threshold"]] | None = None
    name: Label | None = None
    into: Label | None = None
    group: Group | None = None
    precision: float | None = Field(default=None, ge=0, lt=1)
    carries: str | None = None
    parent: Parent | None = None
    always: str | None = None
    never: str | None = None
    fallback: bool | None = None
    topic: str | None = Field(default=None, pattern=r"^[A-Za-z0-9._-]{0,249}$")
    source: Source = None


class Policy(_Evidence):
    """`evidence`: whether new labels wait for approval."""

    approval: bool
    ts: int
    source: Source = None


class Revert(_Evidence):
    """`evidence`: the records in `reverts` are void, for as long as this one is not.

    Each is given by its time and its `identity`. With `only`, a statement is void just for those
    normalised names. `labels` says which labels this concerns, and `request` tells a repeat.
    """

    v: int = 2  # a release that cannot obey it must stop
    reverts: list[tuple[int, str]]
    ts: int
    source: Source = None
    only: list[str] | None = None
    labels: list[str] = Field(default_factory=list)
    request: str | None = None


class Secret(_Evidence):
    """`evidence`: a key under which forgotten ids are hashed. A backup can bring in another."""

    secret: str


class Forgetting(_Evidence):
    """`evidence`: what was sent or said of an item up to `ts` is void. `forget` hashes its id.

    Where `ends` has the place of a message's partition, the offset there decides, and not the time.
    A command writes the plain hash. The collector replaces that record by one that is `keyed`.
    """

    forget: str
    ts: int
    ends: list[tuple[int, int]] | None = None
    keyed: Literal[True] | None = None


class Basis(Message):
    """A label's model, meaning and number of examples at the time of an audit."""

    model: str
    meaning: str  # a digest of its description, its group, and the labels merged into it
    examples: int


class Answer(Record):
    """`evidence`: marks a verdict as given in an audit. The last record wins.

    The verdict itself is the `statement` of that identity. `item` hashes the id. Only earlier
    releases wrote `verdicts` and `request`.
    """

    answered: str  # the label's id
    item: str
    ts: int
    verdicts: list[bool | None] = Field(default_factory=list)
    request: str | None = None
    audited: Basis | None = None  # set in an audit; its `examples` does not count audit answers
    statement: str | None = None

    @property
    def key(self) -> str:
        return f"answer/{self.item}/{self.answered}"


class Measurement(Record):
    """`evidence`: what the audits say of a label. The last record of the last `generation` wins.

    `threshold` is the one for the `target`. `stream_changed` is the time of the latest drift.
    Loading a backup begins a generation, which voids whatever was being measured meanwhile.
    """

    measured: str  # the label's id
    ts: int
    basis: Basis
    digest: str  # of the label's examples
    set_threshold: float | None = None  # the person's, at the time
    accuracy: Estimate | None = None
    target: Target | None = None
    threshold: float | None = None
    stream_changed: int = 0
    generation: int | None = None

    @property
    def key(self) -> str:
        return f"measurement{self.generation or ''}/{self.measured}"


Command: TypeAlias = Definition | Policy | Revert | Forgetting | Secret | Answer | Measurement
_EVIDENCE = Statement, Definition, Forgetting, Policy, Answer, Measurement, Secret


def decode_any(kinds: Sequence[type[Record]], payload: bytes) -> Any:
    """Decode a record as the first of these kinds whose required fields it has."""
    for kind in kinds[:-1]:
        with suppress(ValidationError):
            return kind.decode(payload)
    return kinds[-1].decode(payload)


def decode_evidence(payload: bytes) -> Statement | Command:
    is_revert = payload.startswith(b'{"v":2,"reverts":')
    return Revert.decode(payload) if is_revert else decode_any(_EVIDENCE, payload)


def decode_command(payload: bytes) -> Command | None:
    """Decode a record of `evidence`, or return None if it is a statement.

    Statements are most of the log. They are recognised unparsed, by `item_id` being their first
    field.
    """
    record = None if payload.startswith(b'{"item_id":') else decode_evidence(payload)
    return None if isinstance(record, Statement) else record


class Job(Record):
    """`jobs`: adapt this label from the evidence before `offset`, or from later evidence."""

    label_id: str
    offset: int
    needed: int
    digest: str


def join_partition_of(item_id: str, partitions: int) -> int:
    """Return the partition of `join` that holds an item id."""
    return zlib.crc32(item_id.encode()) % partitions


def pack_for_join(
    side: JoinSide, entries: Iterable[tuple[str, bytes]], partitions: int, now: int
) -> Iterator[tuple[int, bytes]]:
    """Pack (item id, encoded entry) pairs into (partition, record). A large entry goes alone."""
    batches: dict[int, list[bytes]] = defaultdict(list)
    sizes: dict[int, int] = defaultdict(int)
    for item_id, entry in entries:
        partition = join_partition_of(item_id, partitions)
        if sizes[partition] and sizes[partition] + len(entry) > _PACK_BYTES:
            del sizes[partition]
            yield partition, JoinBatch.around(side, batches.pop(partition), now)
        sizes[partition] += len(entry)
        batches[partition].append(entry)
    for partition, batch in batches.items():
        yield partition, JoinBatch.around(side, batch, now)
