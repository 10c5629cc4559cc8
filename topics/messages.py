"""The public messages and their field types: plain UTF-8 JSON. Unknown fields are ignored."""

import math
import unicodedata
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import PydanticSerializationError, to_json

from topics import limits

_LAST_MILLISECOND = 253_402_300_799_999  # of the year 9999
_EARLIEST_MS = 10**11  # 1973
LabelState = Literal["collecting", "live", "muted", "retired"]


def _number_as_text(value: Any) -> Any:
    if isinstance(value, (str, bool)):
        return value
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        if not abs(value) < 2**53:
            raise ValueError("a number that is not exact; send it as a string")
        return str(int(value)) if value.is_integer() else format(Decimal(repr(value)), "f")
    return value


def _checked_name(name: str, kind: str = "label") -> str:
    name = name.strip()
    normal = unicodedata.normalize("NFKC", name[: limits.MAX_LABEL_CHARS + 1]).strip()
    if not normal:
        raise ValueError(f"a {kind} is blank")
    if max(len(name), len(normal)) > limits.MAX_LABEL_CHARS:
        raise ValueError(f"a {kind} is longer than {limits.MAX_LABEL_CHARS} characters")
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError(f"a {kind} holds a control character")
    return name


def _epoch_ms(value: Any) -> int:
    if isinstance(value, str):
        try:
            # Eight digits are a date in ISO 8601's basic form.
            if value.isdecimal() and len(value) > 8:
                value = int(value)
            else:
                moment = datetime.fromisoformat(value)
                seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
                return _in_range(round(seconds * 1000))
        except ValueError:
            value = math.nan
    return _in_range(as_milliseconds(value))


def as_milliseconds(value: Any) -> Any:
    """Convert an epoch time in seconds, microseconds or nanoseconds to milliseconds.

    The size of the number shows its unit, which works for times from 1973 on.
    """
    if type(value) in (int, float) and _EARLIEST_MS // 1000 <= value < _EARLIEST_MS * 10**9:
        value = value * 1000 if value < _EARLIEST_MS else value
        while value > _LAST_MILLISECOND:
            value //= 1000
    return value


def _in_range(value: Any) -> int:
    numeric = isinstance(value, int | float) and not isinstance(value, bool)
    if not (numeric and 0 <= value <= _LAST_MILLISECOND):
        raise ValueError("expected epoch milliseconds or an ISO 8601 time, from 1970 to 9999")
    return int(value)


def _checked_meta(meta: Any) -> Any:
    try:
        size = len(to_json(meta))
    except PydanticSerializationError:
        raise ValueError("cannot be written back as JSON") from None
    if size > limits.MAX_META_BYTES:
        raise ValueError(f"takes {size} bytes; the limit is {limits.MAX_META_BYTES}")
    return meta


def _as_short_text(value: Any) -> str | None:
    return None if value is None else str(value)[: limits.MAX_SOURCE_CHARS] or None


def _input_schema(*kinds: str, **more: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": list(kinds), **more}, mode="validation")


Id = Annotated[
    str,
    Field(min_length=1, max_length=limits.MAX_ID_CHARS),
    BeforeValidator(_number_as_text),
    _input_schema("string", "number", minLength=1, maxLength=limits.MAX_ID_CHARS),
]
Label = Annotated[
    str,
    BeforeValidator(_number_as_text),
    AfterValidator(_checked_name),
    _input_schema("string", "number", minLength=1, maxLength=limits.MAX_LABEL_CHARS),
]
Group = Annotated[
    str,
    BeforeValidator(_number_as_text),
    AfterValidator(lambda name: name.strip() and _checked_name(name, "group")),
]
Parent = Annotated[
    str,
    BeforeValidator(_number_as_text),
    AfterValidator(lambda name: name.strip() and _checked_name(name)),
]
# A producer's own field of such a name may hold anything, and is no reason to refuse a message.
Source = Annotated[str | None, BeforeValidator(_as_short_text), WithJsonSchema({}, "validation")]
Meta = Annotated[Any, AfterValidator(_checked_meta)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Index = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
EpochMs = Annotated[int, BeforeValidator(_epoch_ms), _input_schema("string", "number")]


class Message(BaseModel):
    def encode(self) -> bytes:
        """Serialise the message as JSON, without the fields that are None."""
        return to_json(self, exclude_none=True, inf_nan_mode="null")


class SparseFeatures(Message):
    indices: list[Index]
    values: list[Number]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.indices) != len(self.values):
            raise ValueError(f"{len(self.indices)} indices for {len(self.values)} values")
        return self


def _features_kind(features: Any) -> str:
    return "sparse" if isinstance(features, dict | SparseFeatures) else "dense"


Features = Annotated[
    Annotated[list[Number], Tag("dense"), Field(fail_fast=True)]
    | Annotated[SparseFeatures, Tag("sparse")],
    Discriminator(_features_kind),
]


class Content(Message):
    """Text, features, or both. A model reads the kind that it was trained on."""

    text: str | None = Field(default=None, max_length=limits.MAX_TEXT_CHARS)
    features: Features | None = None

    @model_validator(mode="after")
    def _present_and_small(self) -> Self:
        if self.text is None and self.features is None:
            raise ValueError("needs text or features")
        if (size := len(to_json([self.text, self.features]))) > limits.MAX_CONTENT_BYTES:
            raise ValueError(f"content takes {size} bytes; the limit is {limits.MAX_CONTENT_BYTES}")
        return self


class Item(Content):
    """Something to tag. Its `meta` is copied into the prediction."""

    id: Id
    meta: Meta = None


class Claims(Message):
    """What an annotation says of its item, and who says it."""

    item_id: Id
    labels: list[Label] = []
    not_labels: list[Label] = []
    retract: list[Label] = []
    complete: bool = False
    replace: bool = False
    source: Source = None
    # The user's topic that it was mapped from.
    feed: Annotated[Source, BeforeValidator(lambda x: x if isinstance(x, str) else None)] = None
    sin_request: SkipJsonSchema[Source] = None  # tells a console's repeat from a new answer
    # Marks a teacher's answer, which is no person's word. Zero means that it could not tell.
    sin_weight: SkipJsonSchema[Annotated[float, Field(ge=0, le=10)] | None] = None

    @property
    def needs_content(self) -> bool:
        """False for pure retractions, which take effect without their item."""
        return bool(self.labels or self.not_labels or self.complete)


class Annotation(Claims):
    """A statement that labels do or do not apply to an item."""

    ts: EpochMs | None = None
    item: Content | None = None
    sin_shown: SkipJsonSchema[Source] = None  # the digest of the content that a person answered

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        # A misspelt `labels` must not retract all that the item has.
        if self.replace and "labels" not in self.model_fields_set:
            raise ValueError('replace needs labels; send "labels": [] for none')
        if self.sin_weight is not None and (self.retract or self.complete or self.replace):
            raise ValueError("a teacher's answer has only labels or not_labels")
        count = len(self.labels) + len(self.not_labels) + len(self.retract)
        if not (count or self.complete or self.replace):
            raise ValueError("says nothing: needs labels, not_labels, retract, complete or replace")
        if count > limits.MAX_LABELS_IN_ANNOTATION:
            raise ValueError(
                f"names {count} labels; the limit is {limits.MAX_LABELS_IN_ANNOTATION}"
            )
        return self


class ScoredLabel(Message):
    label: str
    score: float = Field(ge=0, le=1)
    confirmed: Literal[True] | None = None
    rule: Literal["always", "child", "fallback"] | None = None  # that gave it in place of the model


class BackfillMark(Message):
    """The backfill that made a prediction. With `labels`, no other label was considered."""

    id: str
    labels: list[str] | None = None


class Prediction(Message):
    """An item's tags, best first."""

    id: str
    tags: list[ScoredLabel]
    model: str
    meta: Any = None
    scores: dict[str, float] | None = None
    truncated: Literal[True] | None = None
    backfill: BackfillMark | None = None
    unreadable: Literal[True] | None = None


class Estimate(Message):
    """A label's precision and recall at `threshold`, each with its 90% interval."""

    precision: float
    low: float
    high: float
    answers: int
    threshold: float | None = None
    recall: float | None = None
    recall_low: float | None = None
    recall_high: float | None = None
    widened: Literal[True] | None = None  # since something has changed after the audit


class Target(Message):
    """A precision that a person has asked for, and whether the audits bear it out."""

    precision: float
    state: Literal["met", "unproven", "out of reach"]
    answers_needed: int | None = None
    measuring: Literal[True] | None = None  # the audits have yet to be read for this target


class Receipt(Message):
    """A label's state. `live` means that every item sent from now on is scored with it."""

    label: str
    state: LabelState
    positives: int
    negatives: int
    needed: int
    version: int
    past: Literal[True] | None = None
    adapting: Literal[True] | None = None
    unusable: int | None = None
    answers: int | None = None  # of teachers, which are neither positives nor negatives
    description: str | None = None
    threshold: float | None = None
    shots: int | None = None
    aliases: list[str] | None = None
    awaiting_approval: Literal[True] | None = None
    over_limit: Literal[True] | None = None
    group: str | None = None
    parent: str | None = None
    always: str | None = None
    never: str | None = None
    fallback: Literal[True] | None = None
    topic: str | None = None
    accuracy: Estimate | None = None
    target: Target | None = None


class DeadLetter(Message):
    """An input that could not be used, with its origin and the reason."""

    topic: str
    partition: int
    offset: int
    reason: str
    payload_b64: str
    ts: int | None = None
    kind: Literal["item", "annotation"] | None = None
    item_id: str | None = None
    feed: str | None = None
    key_b64: str | None = None
    index: int | None = None
    truncated: Literal[True] | None = None
    sha256: str | None = None
