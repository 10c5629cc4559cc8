"""What the desk answers with. `--json` and the HTTP API give these as they are."""

from typing import Any, Literal, Self

from pydantic import Field

from streamer.core.tasks import BackfillState
from topics.messages import (
    Content,
    DeadLetter,
    LabelState,
    Message,
    Receipt,
    ScoredLabel,
    SparseFeatures,
)

SHOWN_CHARS = 1000
Said = Literal["yes", "no"]


class ItemView(Message):
    id: str | None = None
    text: str | None = None
    ts: int | None = None
    score: float | None = None
    tagged: bool | None = None
    said: Said | None = None
    similarity: float | None = None
    tags: list[ScoredLabel] | None = None
    backfill: Literal[True] | None = None

    @classmethod
    def of(cls, item_id: str | None, content: Content | None, **facts: Any) -> Self:
        return cls(id=item_id, text=_summary(content)[:SHOWN_CHARS] if content else None, **facts)


class LabelView(Message):
    receipt: Receipt
    positives: list[ItemView]
    negatives: list[ItemView]


class Preview(Message):
    label: str
    threshold: float | None
    sampled: int
    tagged: int
    share: float
    items: list[ItemView]
    scores: list[float]


class ReviewQueue(Message):
    label: str
    threshold: float | None
    items: list[ItemView]


class Tried(Message):
    tags: list[ScoredLabel]
    near: list[ScoredLabel]


class WordView(Message):
    """`start` and `end` count code points. Without it, the score's logit falls by `weight`."""

    text: str
    start: int
    end: int
    weight: float


class Explanation(Message):
    label: str
    item: ItemView
    score: float
    threshold: float | None
    tagged: bool
    state: LabelState
    said: Said | None
    levels: dict[str, float] | None
    factors: dict[str, float] | None
    nearest: list[ItemView]
    words: list[WordView] = Field(default_factory=list)


class Rates(Message):
    starts: list[int]
    sampled: list[int]
    tagged: dict[str, list[int]]


class Approval(Message):
    required: bool


class BackfillView(Message):
    id: str
    labels: list[str]
    state: BackfillState
    started: int
    total: int
    done: int
    items: int
    tagged: int
    skipped: int


class ModelView(Message):
    model: str
    running: bool
    labels: int
    behind: int
    unusable: int
    inherited_thresholds: list[str] | None = None  # the labels that have one
    calibration_of: str | None = None  # the deployed model, if this was made from the stream


class CalibrationView(Message):
    """`model` tags now. `calibrated`, `items` and `ts` tell of the latest change."""

    model: str
    deployed: str
    calibrated: bool
    items: int
    ts: int | None
    relearning: int  # labels, before that change takes effect
    suggested: bool
    thresholds: list[str]  # the labels for which a person has set one


class Forgotten(Message):
    items: int
    examples: int
    receipts: list[Receipt]
    recalibrated: list[str] | None = None  # the models that replace those whose background had one


class LetterView(DeadLetter):
    id: str
    resent: bool
    payload: str


class Resending(Message):
    sent: int
    refused: list[LetterView]
    skipped: dict[str, str]


def _summary(content: Content) -> str:
    if content.text is not None:
        return content.text
    features = content.features
    if isinstance(features, SparseFeatures):
        pairs = list(zip(features.indices, features.values, strict=True))
    else:
        pairs = list(enumerate(features or ()))
    return " ".join(f"{index}:{value:.3g}" for index, value in pairs if value)
