"""The public messages: plain UTF-8 JSON. Unknown fields are ignored."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Discriminator, Field, Tag, model_validator
from pydantic_core import to_json

from topics import limits
from topics.fields import EpochMs, Id, Index, Label, Meta, Number

LabelState = Literal["collecting", "live", "muted", "retired"]


class Message(BaseModel):
    def encode(self) -> bytes:
        """Fields that are None are left out."""
        return to_json(self, exclude_none=True, inf_nan_mode="null")


class SparseFeatures(Message):
    indices: list[Index]
    values: list[Number]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.indices) != len(self.values):
            raise ValueError(f"{len(self.indices)} indices for {len(self.values)} values")
        return self


def _form(features: Any) -> str:
    return "sparse" if isinstance(features, dict | SparseFeatures) else "dense"


Features = Annotated[
    Annotated[list[Number], Tag("dense"), Field(fail_fast=True)]
    | Annotated[SparseFeatures, Tag("sparse")],
    Discriminator(_form),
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
    id: Id
    meta: Meta = None


class Claims(Message):
    """What an annotation says of its item."""

    item_id: Id
    labels: list[Label] = []
    not_labels: list[Label] = []
    retract: list[Label] = []
    complete: bool = False
    replace: bool = False

    @property
    def needs_content(self) -> bool:
        """False for pure retractions, which take effect without their item."""
        return bool(self.labels or self.not_labels or self.complete)


class Annotation(Claims):
    ts: EpochMs | None = None
    item: Content | None = None
    source: Any = None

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


class BackfillMark(Message):
    """With `labels`, the prediction says nothing of other labels."""

    id: str
    labels: list[str] | None = None


class Prediction(Message):
    id: str
    tags: list[ScoredLabel]
    model: str
    meta: Any = None
    scores: dict[str, float] | None = None
    truncated: Literal[True] | None = None
    backfill: BackfillMark | None = None
    unreadable: Literal[True] | None = None


class Estimate(Message):
    """Each figure has its 90% interval. `threshold` is the one that they are for."""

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


class Receipt(Message):
    """`live` means that every item sent from now on is scored with this evidence."""

    label: str
    state: LabelState
    positives: int
    negatives: int
    needed: int
    version: int
    past: Literal[True] | None = None
    adapting: Literal[True] | None = None
    unusable: int | None = None
    description: str | None = None
    threshold: float | None = None
    shots: int | None = None
    aliases: list[str] | None = None
    awaiting_approval: Literal[True] | None = None
    over_limit: Literal[True] | None = None
    group: str | None = None
    accuracy: Estimate | None = None
    target: Target | None = None


class DeadLetter(Message):
    topic: str
    partition: int
    offset: int
    reason: str
    payload_b64: str
    ts: int | None = None
    kind: Literal["item", "annotation"] | None = None
    feed: str | None = None
    key_b64: str | None = None
    index: int | None = None
    truncated: Literal[True] | None = None
    sha256: str | None = None
