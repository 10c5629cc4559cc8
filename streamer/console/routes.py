"""The API: each route's fields, and the desk's function that answers it."""

import io
import tempfile
from collections.abc import Callable
from typing import IO, Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from sin.progress import untracked
from streamer.actions import (
    activity,
    backfills,
    calibrating,
    dead_letters,
    examples,
    export,
    lifecycle,
    scoring,
    teaching,
)
from streamer.actions.desk import Desk
from streamer.actions.files import ExampleRow
from streamer.actions.views import Approval
from streamer.errors import UserError
from topics.fields import Id, Label
from topics.messages import Annotation, Content, Receipt

# Polling, changes, work on the ledger or the model, and calibrating: none waits for another.
LaneName = Literal["watching", "changing", "studying", "calibrating"]
Limit = Annotated[int, Field(ge=1, le=1000)]


class Route(NamedTuple):
    method: Literal["GET", "POST"]
    path: str
    lane: LaneName
    fields: type[BaseModel]
    answer: Callable[[Desk, Any], Any]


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


class _Rename(_OfLabel):
    name: Label


class _Merge(_OfLabel):
    into: Label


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


class _Review(_OfLabel):
    limit: Limit = 20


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


class _Forget(_Fields):
    item_ids: list[Id] = Field(min_length=1, max_length=10_000)


class _Calibrate(_Fields):
    undo: bool = Field(False, strict=True)


class _Letters(_Some):
    reason: str = ""


class _Resend(_Fields):
    ids: list[Id] = Field([], max_length=1000)
    all: bool = False
    reason: str = ""
    payload: str | None = None


def _set(desk: Desk, fields: _Set) -> Receipt:
    settings = fields.model_dump(exclude={"label"}, exclude_unset=True)
    return lifecycle.adjust(desk, fields.label, settings)


def _switch(action: str) -> Callable[[Desk, _OfLabel], Receipt]:
    return lambda desk, fields: lifecycle.switch(desk, fields.label, action)


def _approval(desk: Desk, fields: _Fields) -> Approval:
    if isinstance(fields, _Approval):
        lifecycle.require_approval(desk, fields.required)
    return Approval(required=desk.register().approval)


def _annotate(desk: Desk, fields: _Annotations) -> list[Receipt]:
    rows = [ExampleRow(*row) for row in enumerate(fields.annotations)]
    taught = teaching.teach(desk.cluster, rows, desk.patience, untracked, desk.receipts())
    if taught.refused:
        place, reason = min(taught.refused.items())
        raise UserError(
            f"annotations.{place}: {reason} ({len(taught.refused)} of {len(rows)} were refused, "
            "and are dead letters)"
        )
    return taught.receipts


def _export(desk: Desk, fields: _Export) -> Download:
    file = io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8", newline="")  # noqa: SIM115
    export.write(desk.ledger(), file, fields.format)
    file.seek(0)
    return Download(file.detach(), f"labels.{fields.format}")


def _resend(desk: Desk, fields: _Resend) -> Any:
    payload = None if fields.payload is None else fields.payload.encode()
    return dead_letters.resend(desk, fields.ids, fields.all, fields.reason, payload)


# fmt: off
ROUTES = [Route(*route) for route in [  # type: ignore[arg-type]
    ("GET", "labels", "watching", _Fields, lambda desk, _: desk.receipts().all()),
    ("GET", "label", "studying", _Show, lambda desk, x: examples.show(desk, x.label, x.limit)),
    ("POST", "label/set", "changing", _Set, _set),
    ("POST", "label/rename", "changing", _Rename,
        lambda desk, x: lifecycle.rename(desk, x.label, x.name)),
    ("POST", "label/merge", "changing", _Merge,
        lambda desk, x: lifecycle.merge(desk, x.label, x.into)),
    *(("POST", f"label/{x}", "changing", _OfLabel, _switch(x)) for x in lifecycle.SWITCHES),
    ("GET", "approval", "watching", _Fields, _approval),
    ("POST", "approval", "changing", _Approval, _approval),
    ("POST", "annotations", "changing", _Annotations, _annotate),
    ("GET", "export", "studying", _Export, _export),
    ("GET", "stream", "watching", _Some, lambda desk, x: activity.stream(desk, x.limit)),
    ("GET", "rates", "watching", _Rates, lambda desk, x: activity.rates(desk, x.span)),
    ("GET", "preview", "studying", _Preview,
        lambda desk, x: scoring.preview(desk, x.label, x.threshold, x.limit)),
    ("GET", "review", "studying", _Review, lambda desk, x: scoring.review(desk, x.label, x.limit)),
    ("POST", "try", "studying", _Try, scoring.try_item),
    ("POST", "explain", "studying", _Explain,
        lambda desk, x: scoring.explain(desk, x.label, x.item_id, x.item)),
    ("GET", "backfills", "watching", _Fields, lambda desk, _: backfills.every(desk)),
    ("POST", "backfills", "changing", _Backfill,
        lambda desk, x: backfills.start(desk, x.labels, x.since, x.offset)),
    ("POST", "backfills/cancel", "changing", _Cancel, lambda desk, x: backfills.cancel(desk, x.id)),
    ("POST", "forget", "studying", _Forget, lambda desk, x: examples.forget(desk, x.item_ids)),
    ("GET", "calibrate", "studying", _Fields, lambda desk, _: calibrating.state(desk)),
    ("POST", "calibrate", "calibrating", _Calibrate,
        lambda desk, x: calibrating.undo(desk) if x.undo else calibrating.from_stream(desk)),
    ("GET", "dead-letters", "watching", _Letters,
        lambda desk, x: dead_letters.newest(desk, x.limit, x.reason)),
    ("POST", "dead-letters/resend", "changing", _Resend, _resend),
]]
# fmt: on
