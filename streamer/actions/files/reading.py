"""Reading a user's files as messages, and warning of likely mistakes in the examples."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from streamer.clock import now_ms
from streamer.errors import UserError
from topics.codec import Refused, decode_annotation, decode_item, explain
from topics.messages import Annotation, Content, Item
from topics.records import Definition, Policy, digest

log = logging.getLogger(__name__)

_CLAIMS = ("labels", "not_labels", "retract", "complete", "replace")
_NO_CONTENT = "needs text or features; --text-column names another field"
_NAMES_SHOWN = 5
_STRAY_MARKS = ".,;:!?\"'`"
_NOT_NAMES = {"nan", "none", "null", "n/a", "na", "-", "#n/a"}
_YES_OR_NO = {"0", "1", "true", "false", "yes", "no"}
_MANY_LABELS = 10


@dataclass(frozen=True)
class ExampleRow:
    """An annotation, with the line or row that it came from."""

    line: int
    annotation: Annotation

    def at(self, ts: int) -> Annotation:
        """Return the annotation, with the time `ts` unless it has its own."""
        own = self.annotation.ts
        return self.annotation.model_copy(update={"ts": ts if own is None else own})


def read_items(
    source: str, check: Callable[[Content], None] | None = None, layout: Layout = Layout()
) -> Iterator[Item]:
    """Yield a file's items. A row without an id takes its number, counted from 1."""
    return checked_items(
        source, read_item_rows(source, layout), lambda row: check and check(row.item)
    )


class ItemRow(NamedTuple):
    """An item, with the line or row that it came from."""

    line: int
    item: Item
    width: Any  # the width that its sparse features state, or None


def checked_items(
    source: str, rows: Iterable[ItemRow], check: Callable[[ItemRow], object]
) -> Iterator[Item]:
    """Yield the rows' items. An error that `check` raises is given its row's place."""
    for row in rows:
        with _naming_row(source, row.line):
            check(row)
        yield row.item


def read_item_rows(
    source: str, layout: Layout, keep: Callable[[SourceRow], None] | None = None
) -> Iterator[ItemRow]:
    """Yield a file's items with their lines, and pass each original row to `keep`."""
    rows = read_rows(source, layout, labelled=False, keep=bool(keep))
    for number, (line, row) in enumerate(rows, 1):
        if keep:
            keep(row[SOURCE])
        if row.get("id") is None:
            row["id"] = number
        with _naming_row(source, line):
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
    """Read a file of items with labels, or of annotation messages.

    An item without labels teaches nothing, but gives its content to the next row about it.
    """
    examples, settings, unlabelled = [], [], {}
    for line, row in read_rows(source, layout):
        if row.get(EXPORTED_SETTINGS) is not None:
            with _naming_row(source, line):
                settings += _settings(row[EXPORTED_SETTINGS])
            continue
        if "item_id" not in row and not any(row.get(claim) for claim in _CLAIMS):
            unlabelled[line if row.get("id") is None else str(row["id"])] = _content(row)
            continue
        with _naming_row(source, line):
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
    for mistake in _likely_mistakes([row.annotation for row in examples]):
        log.warning("%s: %s", source, mistake)
    return ExampleFile(examples, settings)


def definition(label: str, description: str | None = None, **said: Any) -> Definition:
    """Make a label's definition, dated now, or raise `UserError`."""
    try:
        text = description and " ".join(description.split())
        return Definition(label=label, ts=now_ms(), description=text, **said)
    except ValidationError as error:
        raise UserError(explain(error)) from None


def read_labels(source: str, shots: int | None, layout: Layout = Layout()) -> list[Definition]:
    """Read a file of labels, and give each `shots`.

    An empty description or group leaves the label's own as it is.
    """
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
def _naming_row(source: str, line: int) -> Iterator[None]:
    """Report a refusal as a `UserError` that names the row."""
    try:
        yield
    except (Refused, ContentError) as reason:
        raise UserError(f"{place(source, line)}: {reason}") from None


def _likely_mistakes(examples: Sequence[Annotation]) -> Iterator[str]:
    uses = Counter(label_id(name) for each in examples for name in {*each.labels, *each.not_labels})
    plain = defaultdict(list)
    for name in sorted(uses):
        plain[re.sub(r"[\s_-]+", " ", name.strip(_STRAY_MARKS + " "))].append(name)
    for alike in [names for names in plain.values() if len(names) > 1][:_NAMES_SHOWN]:
        yield f"the labels {_first_few(alike)} look alike, and are learnt apart: spell them one way"
    if odd := [x for key, own in plain.items() for x in own if len(own) == 1 and x[-1] in ",;"]:
        yield f"the labels {_first_few(odd)} end in a separator: remove it"
    for mark in "#,;|/+&":
        joined = [x for x in uses if mark in x and _are_joined_names(x.split(mark), uses, mark)]
        if joined:
            yield (
                f"the labels {_first_few(joined)} look like several names joined by {mark!r}: "
                f"--label-separator '{mark}' splits them"
            )
    if empty := sorted(uses.keys() & _NOT_NAMES):
        yield f"{_first_few(empty)} is learnt as a label: leave the cell empty where there is none"
    if uses and uses.keys() <= _YES_OR_NO:
        yield (
            f"the labels are called {_first_few(sorted(uses))}: if the column says yes or no "
            "to one, write that label's name, or name several such columns with --label-column"
        )
    if len(uses) >= _MANY_LABELS and max(uses.values()) == 1:
        yield "no label has two examples: check that --label-column names the right column"
    yield from _duplicate_ids(examples)


def _are_joined_names(parts: list[str], uses: Counter[str], mark: str) -> bool:
    parts = [part.strip() for part in parts]
    return all(parts) and (mark == "#" or all(part in uses for part in parts))


def _duplicate_ids(examples: Sequence[Annotation]) -> Iterator[str]:
    """Warn of ids that are used for different contents.

    Rows with a time are exempt, since an export may well hold several versions of an item.
    """
    contents = defaultdict(set)
    for each in examples:
        if each.item and each.ts is None:
            contents[each.item_id].add(hash(each.item.encode()))
    if repeated := [item_id for item_id, own in contents.items() if len(own) > 1]:
        yield (
            f"the ids {_first_few(repeated)} are duplicates with different content, and a later "
            "row replaces an earlier example of its label: give each row its own id, or none"
        )


def _first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
