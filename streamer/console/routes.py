"""The API: each route's fields, and the desk's function that answers it."""

import io
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Annotated, Any, Literal, NamedTuple

from pydantic import AliasChoices, Base64Bytes, BaseModel, ConfigDict, Field, StrictBool

from sin.data.layout import Layout
from sin.errors import SinError
from streamer.actions.cluster import calibrating
from streamer.actions.files import export
from streamer.actions.labels import answers, audits, examples, gold, lifecycle, review, teaching
from streamer.actions.session import ClusterSession
from streamer.actions.session_thread import LaneName
from streamer.actions.stream import activity, backfills, dead_letters, discovery, drift
from streamer.actions.views import Approval
from topics.fields import Id, Label
from topics.messages import Annotation, Content, Receipt

Limit = Annotated[int, Field(ge=1, le=1000)]
Token = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]


class Route(NamedTuple):
    method: Literal["GET", "POST"]
    path: str
    lane: LaneName
    fields: type[BaseModel]
    answer: Callable[[ClusterSession, Any], Any]


class Download(NamedTuple):
    file: IO[bytes]
    name: str


class _Fields(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Some(_Fields):
    limit: Limit = 50


class _OfLabel(_Fields):
    label: Label


class _Show(_OfLabel, _Some):
    pass


class _Set(_OfLabel):
    description: str | None = None
    threshold: float | None = Field(None, strict=True)
    shots: int | None = Field(None, strict=True)
    group: str | None = None
    precision: float | None = Field(None, strict=True)


class _Rename(_OfLabel):
    name: Label
    exact: StrictBool = False


class _Into(_OfLabel):
    into: Label


class _Merge(_Into):
    exact: StrictBool = False


class _Answers(_OfLabel):
    answers: dict[Id, StrictBool] = Field(min_length=1, max_length=1000)
    request: Token | None = None


class _Undo(_OfLabel):
    item_id: Id
    request: Token | None = None


class _Item(_Fields):
    id: Id
    more: Token | None = None


class _Score(_Fields):
    name: str = Field(max_length=255)
    data: Base64Bytes


class _Discover(_Fields):
    count: int = Field(20, ge=1, le=200, validation_alias=AliasChoices("count", "limit"))


class _Accept(_OfLabel):
    item_ids: list[Id] = Field(min_length=1, max_length=500)
    not_item_ids: list[Id] = Field([], max_length=500)


class _Dismiss(_Fields):
    name: Label
    item_ids: list[Id] = Field(min_length=1, max_length=500)


class _Search(_Fields):
    text: str | None = Field(
        None, max_length=2000, validation_alias=AliasChoices("text", "q", "query")
    )
    like: Id | None = None
    limit: Limit = 20


class _Approval(_Fields):
    required: bool = Field(strict=True)


class _Annotations(_Fields):
    annotations: list[Annotation] = Field(min_length=1, max_length=1000)


class _Export(_Fields):
    format: export.Form = "jsonl"


class _Rates(_Fields):
    span: activity.Span = "hour"


class _Preview(_Show):
    threshold: float | None = None


class _Queue(_OfLabel):
    limit: Limit = 20


class _Review(_Queue):
    reviewer: Token | None = None


class _Try(_Fields, Content):
    pass


class _Explain(_OfLabel):
    item_id: Id | None = None
    item: Content | None = None


class _Backfill(_Fields):
    labels: list[Label] = []
    since: str | int | None = None
    offset: int | None = Field(None, ge=0, lt=2**63, strict=True)


class _Cancel(_Fields):
    id: str


class _Tagged(_Cancel, _Some):
    pass


class _ItemIds(_Fields):
    item_ids: list[Id] = Field(min_length=1, max_length=10_000)


class _Calibrate(_Fields):
    undo: bool = Field(False, strict=True)


class _Letters(_Some):
    reason: str = ""
    search: str = ""
    dismissed: bool = False


class _SomeLetters(_Fields):
    ids: list[Id] = Field([], max_length=1000)
    all: bool = False
    reason: str = ""
    search: str = ""


class _Resend(_SomeLetters):
    payload: str | None = None


def _set(session: ClusterSession, fields: _Set) -> Receipt:
    settings = fields.model_dump(exclude={"label"}, exclude_unset=True)
    return audits.adjust(session, [lifecycle.setting(fields.label, settings)])[0]


def _switch(action: str) -> Callable[[ClusterSession, _OfLabel], Receipt]:
    return lambda s, fields: lifecycle.switch(s, fields.label, action)


def _approval(session: ClusterSession, fields: _Fields) -> Approval:
    if isinstance(fields, _Approval):
        lifecycle.require_approval(session, fields.required)
    return Approval(required=session.register().approval)


def _export(session: ClusterSession, fields: _Export) -> Download:
    file = io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8", newline="")  # noqa: SIM115
    export.write(session.ledger(), file, fields.format)
    file.seek(0)
    return Download(file.detach(), f"labels.{fields.format}")


def _resend(session: ClusterSession, fields: _Resend) -> Any:
    payload = None if fields.payload is None else fields.payload.encode()
    return dead_letters.resend(
        session, fields.ids, fields.all, fields.reason, payload, fields.search
    )


def _dismiss_letters(session: ClusterSession, fields: _SomeLetters) -> dict[str, int]:
    chosen = fields.ids, fields.all, fields.reason, fields.search
    return {"dismissed": dead_letters.dismiss(session, *chosen)}


def _score(session: ClusterSession, fields: _Score) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        # Only the name's ending is used, to tell the format.
        path = Path(folder, "upload" + "".join(re.findall(r"\.\w{1,8}(?=(?:\.gz)?$)", fields.name)))
        path.write_bytes(fields.data)
        try:
            return gold.of_cluster(session, str(path), Layout())
        except SinError as error:
            raise type(error)(str(error).replace(str(path), fields.name)) from None


# fmt: off
ROUTES = [Route(*route) for route in [  # type: ignore[arg-type]
    ("GET", "labels", "watching", _Fields, lambda s, _: s.receipts().all()),
    ("GET", "label", "studying", _Show, lambda s, x: examples.show(s, x.label, x.limit)),
    ("POST", "label/set", "changing", _Set, _set),
    ("POST", "label/rename", "changing", _Rename,
        lambda s, x: lifecycle.rename(s, x.label, x.name, x.exact)),
    ("POST", "label/merge", "changing", _Merge,
        lambda s, x: lifecycle.merge(s, x.label, x.into, x.exact)),
    ("GET", "label/merge", "watching", _Into,
        lambda s, x: {"warnings": lifecycle.merge_warnings(s, x.label, x.into)}),
    *(("POST", f"label/{x}", "changing", _OfLabel, _switch(x)) for x in lifecycle.SWITCHES),
    ("GET", "approval", "watching", _Fields, _approval),
    ("POST", "approval", "changing", _Approval, _approval),
    ("POST", "annotations", "answering", _Annotations,
        lambda s, x: teaching.annotate(s, x.annotations)),
    ("POST", "answers", "answering", _Answers,
        lambda s, x: answers.give(s, x.label, x.answers, x.request)),
    ("POST", "answers/undo", "answering", _Undo,
        lambda s, x: audits.undo(s, x.label, x.item_id, x.request)),
    ("POST", "verdicts", "answering", _ItemIds, lambda s, x: answers.standing(s, x.item_ids)),
    ("GET", "item", "answering", _Item, lambda s, x: examples.whole(s, x.id, x.more)),
    ("GET", "audit", "studying", _Queue, lambda s, x: audits.questions(s, x.label, x.limit)),
    ("POST", "audit", "studying", _Answers,
        lambda s, x: audits.answer(s, x.label, x.answers, x.request)),
    ("POST", "score", "studying", _Score, _score),
    ("GET", "discover", "studying", _Discover, lambda s, x: discovery.proposals(s, x.count)),
    ("POST", "discover/accept", "answering", _Accept,
        lambda s, x: discovery.accept(s, x.label, x.item_ids, x.not_item_ids)),
    ("POST", "discover/dismiss", "studying", _Dismiss,
        lambda s, x: {"dismissed": discovery.dismiss(s, x.name, x.item_ids)}),
    ("POST", "discover/restore", "studying", _Fields,
        lambda s, _: {"restored": discovery.restore(s)}),
    ("GET", "search", "studying", _Search,
        lambda s, x: discovery.search(s, x.text, x.like, x.limit)),
    ("GET", "drift", "monitoring", _Fields, lambda s, _: drift.look(s)),
    ("GET", "export", "studying", _Export, _export),
    ("GET", "stream", "watching", _Some, lambda s, x: activity.stream(s, x.limit)),
    ("GET", "rates", "watching", _Rates, lambda s, x: activity.rates(s, x.span)),
    ("GET", "preview", "studying", _Preview,
        lambda s, x: review.preview(s, x.label, x.threshold, x.limit)),
    ("GET", "review", "studying", _Review,
        lambda s, x: review.review(s, x.label, x.limit, x.reviewer)),
    ("POST", "try", "studying", _Try, review.try_item),
    ("POST", "explain", "studying", _Explain,
        lambda s, x: review.explain(s, x.label, x.item_id, x.item)),
    ("GET", "backfills", "watching", _Fields, lambda s, _: backfills.every(s)),
    ("GET", "backfills/tagged", "answering", _Tagged,
        lambda s, x: backfills.tagged(s, x.id, x.limit)),
    ("POST", "backfills", "changing", _Backfill,
        lambda s, x: backfills.start(s, x.labels, x.since, x.offset)),
    ("POST", "backfills/cancel", "changing", _Cancel, lambda s, x: backfills.cancel(s, x.id)),
    ("POST", "forget", "studying", _ItemIds, lambda s, x: examples.forget(s, x.item_ids)),
    ("GET", "calibrate", "studying", _Fields, lambda s, _: calibrating.state(s)),
    ("POST", "calibrate", "calibrating", _Calibrate,
        lambda s, x: calibrating.undo(s) if x.undo else calibrating.from_stream(s)),
    ("GET", "dead-letters", "watching", _Letters,
        lambda s, x: dead_letters.newest(s, x.limit, x.reason, x.search, x.dismissed)),
    ("POST", "dead-letters/dismiss", "changing", _SomeLetters, _dismiss_letters),
    ("POST", "dead-letters/resend", "changing", _Resend, _resend),
]]
# fmt: on
