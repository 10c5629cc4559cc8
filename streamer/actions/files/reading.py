"""A user's files, as messages."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from sin.data.columns import SOURCE, SourceRow
from sin.data.files import place
from sin.data.layout import Layout
from sin.data.rows import EXPORTED_SETTINGS, read_label_rows, read_rows
from sin.errors import ContentError
from sin.labels import label_id
from streamer.actions.files.export import read_settings
from streamer.actions.files.typos import suspicions
from streamer.clock import now_ms
from streamer.errors import UserError
from topics.codec import Refused, decode_annotation, decode_item, explain
from topics.messages import Annotation, Content, Item
from topics.records import Definition, Policy, digest

log = logging.getLogger(__name__)

_CLAIMS = ("labels", "not_labels", "retract", "complete", "replace")
_NO_CONTENT = "needs text or features; --text-column names another field"


@dataclass(frozen=True)
class ExampleRow:
    line: int
    annotation: Annotation

    def at(self, ts: int) -> Annotation:
        """A row without a time of its own takes `ts`."""
        own = self.annotation.ts
        return self.annotation.model_copy(update={"ts": ts if own is None else own})


def read_items(
    source: str, check: Callable[[Content], None] | None = None, layout: Layout = Layout()
) -> Iterator[Item]:
    """A row without an id takes its number, counted from 1."""
    return checked(source, read_item_rows(source, layout), lambda row: check and check(row.item))


class ItemRow(NamedTuple):
    line: int
    item: Item
    width: Any  # that its sparse features state, or None


def checked(
    source: str, rows: Iterable[ItemRow], check: Callable[[ItemRow], object]
) -> Iterator[Item]:
    for row in rows:
        with _naming(source, row.line):
            check(row)
        yield row.item


def read_item_rows(
    source: str, layout: Layout, keep: Callable[[SourceRow], None] | None = None
) -> Iterator[ItemRow]:
    """`keep` is given each row as the file has it."""
    rows = read_rows(source, layout, labelled=False, keep=bool(keep))
    for number, (line, row) in enumerate(rows, 1):
        if keep:
            keep(row[SOURCE])
        if row.get("id") is None:
            row["id"] = number
        with _naming(source, line):
            if not _content(row):
                raise Refused(_NO_CONTENT)
            item = decode_item(_json({x: row[x] for x in Item.model_fields if x in row}))
        features = row.get("features")
        yield ItemRow(line, item, features.get("width") if isinstance(features, dict) else None)


@dataclass(frozen=True)
class ExampleFile:
    rows: list[ExampleRow]
    settings: list[Definition | Policy]  # those that `labels export` wrote


def read_examples(
    source: str, check: Callable[[Content], None] | None = None, layout: Layout = Layout()
) -> ExampleFile:
    """Rows are items with labels, or annotation messages.

    An item without labels teaches nothing, but gives its content to the next row about it.
    """
    examples, settings, unlabelled = [], [], {}
    for line, row in read_rows(source, layout):
        if row.get(EXPORTED_SETTINGS) is not None:
            with _naming(source, line):
                settings += _settings(row[EXPORTED_SETTINGS])
            continue
        if "item_id" not in row and not any(row.get(claim) for claim in _CLAIMS):
            unlabelled[line if row.get("id") is None else str(row["id"])] = _content(row)
            continue
        with _naming(source, line):
            fields = row if "item_id" in row else _annotation(row)
            earlier = unlabelled.pop(str(fields["item_id"]), None)
            if fields.get("item") is None:
                fields["item"] = _content(row) or earlier or None
            annotation = decode_annotation(_json(fields))
            if check and annotation.item:
                check(annotation.item)
        examples.append(ExampleRow(line, annotation))
    if not (examples or settings):
        raise UserError(
            f"{source} holds no examples: give rows a text and labels, "
            "or name the labels' column with --label-column"
        )
    if unlabelled:
        log.info("Passed over the rows of %s that have no labels: %d", source, len(unlabelled))
    for suspicion in suspicions([row.annotation for row in examples]):
        log.warning("%s: %s", source, suspicion)
    return ExampleFile(examples, settings)


def definition(label: str, description: str | None = None, **said: Any) -> Definition:
    try:
        text = description and " ".join(description.split())
        return Definition(label=label, ts=now_ms(), description=text, **said)
    except ValidationError as error:
        raise UserError(explain(error)) from None


def read_labels(source: str, shots: int | None, layout: Layout = Layout()) -> list[Definition]:
    """Each gets `shots`. An empty description or group leaves the label's own as it is."""
    definitions: dict[str, Definition] = {}
    for line, label, description, group in read_label_rows(source, layout):
        try:
            defined = definition(label, description or None, shots=shots, group=group or None)
            first = definitions.setdefault(label_id(label), defined)
            if first.description != defined.description:
                raise UserError(f"{label!r} has another description in an earlier row: keep one")
            if label_id(first.group or "") != label_id(group):
                raise UserError(f"{label!r} has another group in an earlier row: keep one")
        except UserError as error:
            raise UserError(f"{place(source, line)}: {error}") from None
    if not definitions:
        raise UserError(f"{source} holds no labels: give it the columns label and description")
    return list(definitions.values())


def _settings(row: Any) -> list[Definition | Policy]:
    try:
        return read_settings(row, now_ms())
    except (ValueError, RecursionError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise Refused(f"{EXPORTED_SETTINGS}: {cause}") from None


def _content(row: dict[str, Any]) -> dict[str, Any]:
    return {key: row[key] for key in ("text", "features") if row.get(key) is not None}


def _annotation(row: dict[str, Any]) -> dict[str, Any]:
    content, item_id = _content(row), row.get("id")
    if item_id is None:
        if not content:
            raise Refused(_NO_CONTENT)
        # Row numbers would make the examples of two files overwrite each other.
        item_id = digest(_json(content))
    said = {key: row[key] for key in (*_CLAIMS, "ts") if row.get(key) is not None}
    return {"item_id": item_id, "item": content or None, **said}


def _json(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return text.encode(errors="surrogatepass")


@contextmanager
def _naming(source: str, line: int) -> Iterator[None]:
    try:
        yield
    except (Refused, ContentError) as reason:
        raise UserError(f"{place(source, line)}: {reason}") from None
