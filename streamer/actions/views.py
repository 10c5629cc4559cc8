"""What the desk answers with. `--json` and the HTTP API give these as they are."""

from typing import Any, Literal, Self

from pydantic import Field

from streamer.agents.backfiller.tasks import BackfillState
from topics.messages import (
    Content,
    DeadLetter,
    LabelState,
    Message,
    Receipt,
    ScoredLabel,
    SparseFeatures,
)
from topics.records import digest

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
    replaced: Literal[True] | None = None  # the id has since come with other content
    more: str | None = None  # if `text` is cut: the digest by which to ask for all of it

    @classmethod
    def of(cls, item_id: str | None, content: Content | None, **facts: Any) -> Self:
        text = summary(content) if content else None
        more = digest(content.encode()) if content and len(text or "") > SHOWN_CHARS else None
        return cls(id=item_id, text=text and text[:SHOWN_CHARS], more=more, **facts)


class Items(Message):
    items: list[ItemView]


class LabelView(Message):
    receipt: Receipt
    positives: list[ItemView]
    negatives: list[ItemView]


class CurvePoint(Message):
    """What the audits say of one threshold."""

    threshold: float
    share: float
    precision: float
    low: float
    high: float
    answers: int


class Preview(Message):
    label: str
    threshold: float | None
    sampled: int
    tagged: int
    share: float
    items: list[ItemView]
    scores: list[float]
    curve: list[CurvePoint] | None = None


class ReviewQueue(Message):
    label: str
    threshold: float | None
    items: list[ItemView]


class Standing(Message):
    """What is stored of an item. All that was sent of it up to `forgotten` is void."""

    said: dict[str, bool]
    forgotten: int | None


class ProposalView(Message):
    name: str
    keywords: list[str]
    size: int
    share: float
    growth: float
    part_of: str | None
    examples: list[ItemView]


class Alert(Message):
    """A kind of item, or a label's tag, has `share` of the newest `window` items."""

    kind: Literal["topic", "rate"]
    label: str | None = None
    keywords: list[str]
    share: float
    before: float
    window: int
    since: int
    items: list[ItemView]


class Drift(Message):
    """`newest` items were compared with `earlier` ones."""

    newest: int
    earlier: int
    compared: bool  # whether there were enough of both
    alerts: list[Alert]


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
    awaiting_approval: Literal[True] | None = None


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
    since: int | None = None
    interrupted: list[str] | None = None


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
    unknown: list[str] = Field(default_factory=list)  # the ids of which nothing was found


class LetterView(DeadLetter):
    id: str
    resent: bool
    payload: str
    written: int | None = None
    failed: Literal[True] | None = None  # when it was sent again
    dismissed: Literal[True] | None = None


class Resending(Message):
    sent: int
    refused: list[LetterView]
    skipped: dict[str, str]


def summary(content: Content) -> str:
    if content.text is not None:
        return content.text
    features = content.features
    if isinstance(features, SparseFeatures):
        pairs = list(zip(features.indices, features.values, strict=True))
    else:
        pairs = list(enumerate(features or ()))
    return " ".join(f"{index}:{value:.3g}" for index, value in pairs if value)
