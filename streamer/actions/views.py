"""The answers that actions return. `--json` and the HTTP API give them as they are."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool

from streamer.agents.backfiller.tasks import BackfillState
from topics.heads import ModelChange, TuningState
from topics.messages import (
    Content,
    DeadLetter,
    Id,
    LabelState,
    Message,
    Receipt,
    ScoredLabel,
    SparseFeatures,
)
from topics.records import digest

SHOWN_CHARS = 1000
Said = Literal["yes", "no"]

# Parameters that several actions take. The HTTP API enforces their limits.
Limit = Annotated[int, Field(ge=1, le=1000)]
Token = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
ItemIds = Annotated[list[Id], Field(min_length=1, max_length=10_000)]
Answers = Annotated[dict[Id, StrictBool], Field(min_length=1, max_length=1000)]
Shown = Annotated[dict[Id, Token], Field(max_length=1000)]  # each item's `digest`, by its id


class ItemView(Message):
    """An item as a person is shown it. Each action fills in the fields that it knows."""

    id: str | None = None
    text: str | None = None
    ts: int | None = None
    source: str | None = None  # who made it an example
    score: float | None = None
    tagged: bool | None = None
    said: Said | None = None
    similarity: float | None = None
    tags: list[ScoredLabel] | None = None
    backfill: Literal[True] | None = None
    replaced: Literal[True] | None = None  # the id has since come with other content
    digest: str | None = None  # of the content, which tells it from others under the same id
    more: str | None = None  # the digest again, if `text` is cut

    @classmethod
    def of(cls, item_id: str | None, content: Content | None, **facts: Any) -> Self:
        """Make the view of an item, cutting a long text."""
        if not content:
            return cls(id=item_id, **facts)
        text, version = summary(content), digest(content.encode())
        more = version if len(text) > SHOWN_CHARS else None
        return cls(id=item_id, text=text[:SHOWN_CHARS], digest=version, more=more, **facts)


class Items(Message):
    """Some items, out of a `total` if that is known."""

    items: list[ItemView]
    total: int | None = None


class SearchResult(Message):
    """The nearest among the join window's `searched` items, and whether any of them is `close`."""

    items: list[ItemView]
    searched: int
    close: bool
    more: bool  # whether a higher limit would give more


class LabelView(Message):
    """A label's receipt, with its newest examples."""

    receipt: Receipt
    revision: str  # of its names and settings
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


class PatternChanges(Message):
    """How many items a pattern would add to a label's tags or take from them, and some of those."""

    gained: int
    lost: int
    items: list[ItemView]


class Preview(Message):
    """What a label would tag among a sample of recent items."""

    label: str
    threshold: float | None
    sampled: int
    tagged: int
    share: float
    items: list[ItemView]
    scores: list[float]
    curve: list[CurvePoint] | None = None
    changes: PatternChanges | None = None


class ReviewQueue(Message):
    label: str
    threshold: float | None
    items: list[ItemView]


class SuspectView(Message):
    """An example that may be wrong. Its text was also taught under the competing label `rival`."""

    label: str
    item: ItemView
    source: str | None
    doubt: float
    rival: str | None
    reason: str


class Suspects(Message):
    """The worst of a `total` of suspects, and by label how many are `likely` wrong."""

    suspects: list[SuspectView]
    total: int
    likely: dict[str, int]


class TeacherView(Message):
    """The teacher's model, and the source of its answers. Both are absent if none is set."""

    model: str | None
    source: str | None


class AskedLabel(Message):
    """The teacher's new answers for a label, its `exam` in words, and the `weight` of a yes."""

    label: str
    yes: int
    no: int
    cannot_tell: int
    exam: str | None
    weight: float
    stopped: Literal["count", "settled", "exhausted", "full", "refused", "failed"]
    summary: str


class AskResult(Message):
    """What came of asking the teacher. After a `failure`, the answers until then are kept."""

    source: str
    labels: list[AskedLabel]
    requests: int
    tokens: int
    failure: str | None


class ItemVerdicts(Message):
    """People's verdicts on an item, by label, and the time up to which it is forgotten."""

    said: dict[str, bool]
    digests: dict[str, str]  # by label, of the content that was judged
    sources: dict[str, str]  # by label, where it is known
    forgotten: int | None


class Rise(Message):
    """A topic has `share` of the newest `window` items, and had `before`."""

    share: float
    before: float
    window: int


class ProposalView(Message):
    """A topic without a label, with its `size` among the items that were looked at."""

    name: str
    keywords: list[str]
    size: int
    share: float
    growth: float
    part_of: str | None
    examples: list[ItemView]
    rise: Rise | None = None  # if it is also a drift alert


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
    """The result of comparing the `newest` items with `earlier` ones."""

    newest: int
    earlier: int
    compared: bool  # whether there were enough of both
    alerts: list[Alert]


# The kinds of step, the most pressing first.
StepKind = Literal[
    "first label",
    "send",
    "backfill",
    "dead letters",
    "approve",
    "new topic",
    "rate",
    "dead label",
    "narrow label",
    "suspects",
    "examples",
    "topic",
    "audit",
    "calibrate",
    "tune",
]


class Step(Message):
    """Something worth doing: `what`, `why`, and the `command` that does it."""

    kind: StepKind
    what: str
    why: str
    command: str
    label: str | None = None
    proposal: ProposalView | None = None


class Advice(Message):
    """The best of `total` next steps."""

    steps: list[Step]
    total: int


class TriedItem(Message):
    """The tags that an item would get, and the labels that came nearest to tagging it."""

    tags: list[ScoredLabel]
    near: list[ScoredLabel]


class WordView(Message):
    """A word without which the score's logit falls by `weight`. Places count code points."""

    text: str
    start: int
    end: int
    weight: float


class Explanation(Message):
    """Why a label tags an item, or does not."""

    label: str
    item: ItemView
    score: float
    threshold: float | None
    tagged: bool
    rule: str | None = None  # that decided in place of the model
    reason: str | None  # what decided, in words, unless the score did
    state: LabelState
    said: Said | None
    levels: dict[str, float] | None
    factors: dict[str, float] | None
    nearest: list[ItemView]
    words: list[WordView] = Field(default_factory=list)
    awaiting_approval: Literal[True] | None = None


class Rates(Message):
    """For each step in time: its start, the predictions sampled, and how many had each tag."""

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
    """A model on the cluster. `behind` counts the labels that it has still to learn."""

    model: str
    running: bool
    labels: int
    behind: int
    unusable: int
    calibration_of: str | None = None  # the deployed model, if this was made from the stream


class CalibrationView(Message):
    """The `model` that tags now. From `calibrated` to `source`, fields are of the last change."""

    model: str
    deployed: str
    calibrated: bool
    tuned: bool
    items: int
    ts: int | None
    source: str | None
    relearning: int  # labels, before that change takes effect
    automatic: bool  # whether the cluster calibrates itself
    suggested: bool
    thresholds: list[str]  # the labels for which a person has set one, which is carried over
    changes: list[ModelChange]  # the last few, oldest first


class TuningJobView(Message):
    """A request to tune. While it runs it has a `step`, and at its end a `summary`."""

    state: Literal[TuningState, "switching"]
    ts: int
    source: str
    device: str | None = None
    step: str | None = None
    done: int | None = None
    total: int | None = None
    summary: str | None = None


class TuningView(Message):
    """The `model` that tags now, whether its encoder is tuned, and the last request to tune it."""

    model: str
    tunable: bool
    tuned: bool
    examples: int  # the labels' positives
    tuned_on: int | None  # how many of those there were then
    suggested: bool
    relearning: int  # labels, before the last change takes effect
    job: TuningJobView | None


class ChangeView(Message):
    """One thing that was said or changed. Earlier releases stored no `source`."""

    ts: int
    source: str | None
    kind: Literal["annotation", "settings", "rename", "merge", "approval", "revert", "model"]
    labels: list[str]
    what: str
    item: ItemView | None = None
    state: Literal["overruled", "reverted"] | None = None


class History(Message):
    changes: list[ChangeView]
    more: bool  # whether there are older ones


# By a label's name, its facts that change, each with its value before and after.
Differences = dict[str, dict[str, tuple[Any, Any]]]


class RevertResult(Message):
    """How many changes are `reverted`, with the newest of them, and what that does to labels."""

    reverted: int
    changes: list[ChangeView]
    labels: Differences
    too_old: int  # changes that fit, but from before SIN_HISTORY
    model_changes: int  # that fit, and stay
    since: int
    until: int | None
    done: bool


class BackupView(Message):
    """When and by whom a backup was saved. `model` tagged then, and was made from `deployed`."""

    ts: int
    source: str
    deployed: str
    model: str
    labels: int


class LoadResult(Message):
    """What loading a backup does. A dry run also tags the `compared` recent items both ways."""

    backup: BackupView
    labels: Differences
    reverted: int  # changes that only the cluster has
    forgets: int  # ids that only the backup has forgotten
    model: Literal["stays", "changes", "does not fit"]
    compared: int | None = None
    share_changed: float | None = None
    retuning: Literal[True] | None = None  # its tuning has read a forgotten item, and is made anew
    done: bool


class ForgetResult(Message):
    items: int
    examples: int
    receipts: list[Receipt]
    recalibrated: list[str] | None = None  # the models that replace those whose background had one
    retuning: Literal[True] | None = None  # a tuning had read one, and an adapter makes it anew
    unknown: list[str] = Field(default_factory=list)  # the ids of which nothing was found
    erased_by: int | None = None  # the time by which the brokers' disks hold nothing of them
    slow_topics: list[str] | None = None  # whose configs allow no such promise


class DeadLetterView(DeadLetter):
    id: str
    resent: bool
    payload: str
    written: int | None = None
    failed: Literal[True] | None = None  # when it was sent again
    dismissed: Literal[True] | None = None


class ResendResult(Message):
    sent: int
    refused: list[DeadLetterView]
    skipped: dict[str, str]


def shown_in(items: Iterable[ItemView]) -> Shown:
    """Name the contents that a person saw, for their answers to be stored with."""
    return {item.id: item.digest for item in items if item.id and item.digest}


def summary(content: Content) -> str:
    """Return an item's text, or its non-zero features as `index:value` pairs."""
    if content.text is not None:
        return content.text
    features = content.features
    if isinstance(features, SparseFeatures):
        pairs = list(zip(features.indices, features.values, strict=True))
    else:
        pairs = list(enumerate(features or ()))
    return " ".join(f"{index}:{value:.3g}" for index, value in pairs if value)
