"""A ledger as a file that `teach` and `tag` read back: settings first, then examples."""

import csv
import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TextIO

from pydantic import ConfigDict, Field

from sin.data.rows import EXPORTED_SETTINGS, EXPORTED_TIME, EXPORTED_WEIGHT, as_inert_cell
from sin.labels import label_id
from streamer.errors import UserError
from streamer.ledger.ledger import Ledger, names_in
from streamer.ledger.register import LabelSettings
from streamer.ledger.verdicts import Resolution, Verdict, precedence
from topics.messages import Annotation, Label, Message
from topics.records import Definition, Policy

log = logging.getLogger(__name__)

Form = Literal["jsonl", "csv"]

_SAID = {Verdict.YES: "labels", Verdict.NO: "not_labels", Verdict.CLEARED: "retract"}
_COLUMNS = ["id", "text", *_SAID.values(), "complete", EXPORTED_TIME, EXPORTED_SETTINGS, "source"]


class _LabelRow(Message):
    """A label's settings in an export. `label` is its first name, and `name` its present one.

    `source` and `ts` are those of the last change.
    """

    model_config = ConfigDict(extra="allow")

    label: Label
    aliases: list[Label] = Field(default_factory=list)
    source: str | None = None
    ts: int | None = None


class ExportedModel(Message):
    """The model with which the cluster tagged, and whether it was fitted to the stream."""

    fingerprint: str
    calibrated: bool


def check_not_empty(ledger: Ledger) -> None:
    """Refuse to copy a cluster that has nothing, since that may be one which was lost."""
    if not ledger.label_ids():
        raise UserError(
            "the cluster has no examples or settings, so nothing was written. If it had some, "
            "check SIN_BROKER and SIN_PREFIX, or run `backup load`"
        )


def write(ledger: Ledger, file: TextIO, form: Form, model: ExportedModel | None = None) -> None:
    """Export the ledger. `file` must not translate line ends."""
    settings = list(_settings(ledger))
    if model:
        settings[:1] = [next(iter(settings), {}) | {"model": model.model_dump()}]
    examples = (row for each in ledger.resolutions() for row in _annotations(each, ledger))
    if form == "jsonl":
        file.writelines(f"{_json({EXPORTED_SETTINGS: row})}\n" for row in settings)
        file.writelines(f"{_json(row.model_dump(exclude_defaults=True))}\n" for row in examples)
        return
    file.write("\ufeff")  # or Excel would not take it for UTF-8
    table = csv.DictWriter(file, [*_COLUMNS, EXPORTED_WEIGHT], quoting=csv.QUOTE_ALL)
    table.writeheader()
    table.writerows({EXPORTED_SETTINGS: _json(row)} for row in settings)
    table.writerows(map(_cells, examples))


def read_settings(row: Any, ts: int) -> list[Definition | Policy]:
    """Turn an exported row of settings into commands, or raise `ValueError`."""
    row = json.loads(row) if isinstance(row, str) else row
    if isinstance(row, dict) and "model" in row:
        if (model := ExportedModel.model_validate(row.pop("model"))).calibrated:
            log.warning(
                "this export's cluster tagged with model %s, which was fitted to its stream and is "
                "not in the file, so tags will differ. `backup save` keeps that model too",
                model.fingerprint,
            )
        if not row:
            return []
    if isinstance(row, dict) and row.keys() == {"approval"}:
        return [Policy(approval=row["approval"], ts=ts)]
    said = _LabelRow.model_validate(row)
    settings = said.model_extra or {}
    if unknown := settings.keys() - {"name", *asdict(LabelSettings())}:
        raise ValueError(f"{min(unknown)} is not a setting of a label")
    merged = [Definition(label=alias, into=said.label, ts=ts) for alias in said.aliases]
    return [Definition(label=said.label, ts=ts, source=said.source, **settings), *merged]


def _settings(ledger: Ledger) -> Iterator[dict[str, Any]]:
    defaults, register = asdict(LabelSettings()), ledger.register
    parents = register.parents()
    standing = (x for x in register.commands() if isinstance(x, Definition) and x.source)
    last_changes = {
        ledger.names.of(name): {"source": x.source, "ts": x.ts}
        for x in sorted(standing, key=lambda x: x.ts)
        if not register.reverted(x)
        for name in names_in(x)
    }
    for label in ledger.label_ids():
        name, said = ledger.names.shown(label), asdict(ledger.register.settings(label))
        said["parent"] = (
            ledger.spelling(parents[label]) or parents[label] if label in parents else ""
        )
        aliases = [x for x in ledger.names.members(label)[1:] if x != label_id(name or "")]
        names = {"label": ledger.spelling(label) or label, "name": name, "aliases": aliases}
        own = {field: value for field, value in said.items() if value != defaults[field]}
        row = {field: value for field, value in names.items() if value} | own
        if len(row) > 1 or not ledger.newest(label, Verdict.YES, 1):  # else an example names it
            yield row | last_changes.get(label, {})
    if ledger.register.approval:
        yield {"approval": True}


def _annotations(item: Resolution, ledger: Ledger) -> Iterator[Annotation]:
    """Yield an item's standing verdicts, each with its time and the content it was given for."""
    sources = {statement.key: statement for _, statement in item.verdicts.values()}
    claims: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for label, (verdict, statement) in sorted(item.verdicts.items()):
        name = ledger.name(label)
        claims[statement.key][_SAID[verdict]].append(name)
        review = item.review
        if verdict is Verdict.YES and review and review.ts >= statement.ts and review != statement:
            claims[review.key]["labels"].append(name)
    for label, (verdict, statement) in sorted(item.answers.items()):
        if not item.overrules_answer(label):
            sources[statement.key] = statement
            claims[statement.key][_SAID[verdict]].append(ledger.name(label))
    if item.review:
        sources[item.review.key], claims[item.review.key]["complete"] = item.review, True
    for statement in sorted(sources.values(), key=precedence):
        said = claims[statement.key]
        content = statement.snapshot.content if statement.snapshot else None
        content = content if said.keys() - {"retract"} else None
        said |= statement.model_dump(include={"source", "feed", EXPORTED_WEIGHT})
        yield Annotation.model_construct(
            item_id=statement.item_id, ts=statement.ts, item=content, **said
        )


def _cells(row: Annotation) -> dict[str, Any]:
    if row.item and row.item.features is not None:
        raise UserError(f"item {row.item_id!r} has features, and CSV holds text: export JSON Lines")
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=row.ts or 0)
    lists: Iterable[tuple[str, list[str]]] = ((x, getattr(row, x)) for x in _SAID.values())
    return {
        "id": as_inert_cell(row.item_id),
        "text": as_inert_cell((row.item and row.item.text) or ""),
        **{field: _json(labels) for field, labels in lists if labels},
        "complete": "yes" * row.complete,
        EXPORTED_TIME: moment.isoformat(timespec="milliseconds"),
        "source": as_inert_cell(row.source or ""),
        EXPORTED_WEIGHT: row.sin_weight,
    }


def _json(value: Any) -> str:
    """Dump JSON without any control character that could steer a terminal."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)
