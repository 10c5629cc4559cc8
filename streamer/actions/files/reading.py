"""Reading a user's files as messages, and warning of likely mistakes in the examples."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import ValidationError

from sin.data.cells import commonest_spellings, label_names, spelling_key
from sin.data.columns import CHECK, GUESS, SOURCE, TAGS
from sin.data.files import place
from sin.data.layout import Layout
from sin.data.rows import EXPORTED_SETTINGS, EXPORTED_WEIGHT, YES_OR_NO, read_label_rows, read_rows
from sin.errors import ContentError, SinError
from sin.labels import label_id
from sin.taxonomy import check_pattern, check_tree
from streamer.actions.files.export import read_settings
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.ledger.register import LabelRegister
from topics.codec import Refused, decode_annotation, decode_item, explain
from topics.messages import Annotation, Content, Item
from topics.records import Command, Definition, Policy, digest

if TYPE_CHECKING:
    from streamer.actions.files.results import TaggedFile

log = logging.getLogger(__name__)

_NAMING = ("labels", "not_labels", "retract")
_CLAIMS = (*_NAMING, "complete", "replace")
_CHECKED = YES_OR_NO | dict.fromkeys(("ok", "done", "checked", "✓", "✔"), True)
_NO_TEXTS = "every text is empty: name their column with --text-column"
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
    source: str = ""

    def at(self, ts: int) -> Annotation:
        """Return the annotation, with the time `ts` unless it has its own."""
        own = self.annotation.ts
        return self.annotation.model_copy(update={"ts": ts if own is None else own})


def read_items(
    source: str, check: Callable[[Content], None] | None = None, layout: Layout = Layout()
) -> Iterator[Item]:
    """Yield a file's items for the stream, where made-up ids must not clash between files."""
    rows = read_item_rows(source, layout, unique_ids=True)
    return checked_items(source, rows, lambda row: check and check(row.item))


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
    source: str, layout: Layout, results: "TaggedFile | None" = None, unique_ids: bool = False
) -> Iterator[ItemRow]:
    """Yield a file's items with their lines, and give each original row to `results`.

    A row without an id takes its number from 1, and with `unique_ids` also a hash of its content.
    """
    rows = read_rows(source, layout, labelled=False, keep=results.original if results else None)
    number, any_content = 0, False
    for number, (line, row) in enumerate(rows, 1):
        if results:
            results.add_row(row[SOURCE])
        if row.get("id") is None:
            row["id"] = f"{number}-{digest(_json(_content(row)))}" if unique_ids else number
        with _naming_row(source, line):
            if not _content(row):
                raise Refused(_NO_CONTENT)
            item = decode_item(_json({x: row[x] for x in Item.model_fields if x in row}))
        any_content = any_content or _has_content(item)
        features = row.get("features")
        yield ItemRow(line, item, features.get("width") if isinstance(features, dict) else None)
    if number and not any_content:
        raise UserError(f"{source}: {_NO_TEXTS}")


@dataclass
class ExampleFile:
    """What one or more files of examples say."""

    rows: list[ExampleRow] = field(default_factory=list)
    settings: list[Definition | Policy] = field(default_factory=list)  # from `labels export`
    unlabelled: list[str] = field(default_factory=list)  # the texts of rows that teach nothing


def read_examples(
    sources: str | Sequence[str],
    check: Callable[[Content], None] | None = None,
    layout: Layout = Layout(),
) -> ExampleFile:
    """Read files of items with labels, of annotation messages, or that `tag --out` wrote.

    A later file overrules an earlier one on the same content. An item without labels teaches
    nothing, but gives its content to the next row about it.
    """
    sources = [sources] if isinstance(sources, str) else sources
    reader = _ExampleReader(check, layout)
    for source in sources:
        reader.read(source)
    found = reader.found
    if sources and not (found.rows or found.settings):
        raise UserError(
            f"{sources[-1]} holds no examples: give rows a text and labels, name the labels' "
            f"column with --label-column, or correct the {TAGS} of a file that --out wrote"
        )
    _respell(found.rows)
    for mistake in _likely_mistakes([row.annotation for row in found.rows]):
        log.warning("%s: %s", ", ".join(sources), mistake)
    return found


class _ExampleReader:
    """A reader of files of examples, in which a row can refer to an earlier one by its id."""

    def __init__(self, check: Callable[[Content], None] | None, layout: Layout) -> None:
        self.found = ExampleFile()
        self._check, self._layout = check, layout
        self._waiting: dict[str, dict[str, Any]] = {}  # the contents of unlabelled rows, by id
        self._contents: dict[str, Content] = {}  # of the examples, by the id that they are given
        self._given: dict[str, str] = {}  # that id, by the id in the file

    def read(self, source: str) -> None:
        """Add a file's rows and settings to those `found`."""
        rows, passed_over = [], 0
        for line, row in read_rows(source, self._layout):
            with _naming_row(source, line):
                if f"own {GUESS}" in row:
                    row = _corrected(row)
                if row.get(EXPORTED_SETTINGS) is not None:
                    self.found.settings += _settings(row[EXPORTED_SETTINGS])
                elif "item_id" in row or any(row.get(claim) for claim in _CLAIMS):
                    rows.append(ExampleRow(line, self._example(row), source))
                else:
                    passed_over += 1
                    if row.get("id") is not None:
                        self._waiting[str(row["id"])] = _content(row)
                    if isinstance(row.get("text"), str):
                        self.found.unlabelled.append(row["text"])
        contents = [row.annotation.item for row in rows if row.annotation.item]
        if contents and not any(map(_has_content, contents)):
            raise UserError(f"{source}: {_NO_TEXTS}")
        if passed_over:
            log.info("%s: %d of %d rows teach", source, len(rows), len(rows) + passed_over)
        self.found.rows = [*self._left_standing(rows), *rows]

    def _example(self, row: dict[str, Any]) -> Annotation:
        """Make a row's annotation. One whose id another content has taken gets an id of its own.

        Rows with a time keep theirs, since an export may well hold several versions of an item.
        """
        fields = row if "item_id" in row else _annotation(row)
        earlier = self._waiting.pop(str(fields["item_id"]), None)
        if fields.get("item") is None:
            fields["item"] = _content(row) or earlier or None
        said = decode_annotation(_json(fields))
        if said.item:
            if self._check:
                self._check(said.item)
            clashes = said.ts is None and self._contents.get(said.item_id, said.item) != said.item
            own = digest(said.item_id.encode() + said.item.encode()) if clashes else said.item_id
            self._given[said.item_id], self._contents[own] = own, said.item
        said.item_id = self._given.get(said.item_id, said.item_id)
        if said.needs_content and said.ts is None:  # the row that gave it may be overruled
            said.item = said.item or self._contents.get(said.item_id)
        return said

    def _left_standing(self, later: Sequence[ExampleRow]) -> Iterator[ExampleRow]:
        """Yield the rows so far, without what the `later` ones overrule.

        Those overrule all that was said of the labels they name, and any yes if they give labels.
        """
        named, relabelled = defaultdict[bytes | str, set[str]](set), set()
        for said in (row.annotation for row in later if row.annotation.sin_weight is None):
            named[self._subject(said)].update(map(spelling_key, _names(said)))
            if said.labels or said.complete:
                relabelled.add(self._subject(said))
        for row in self.found.rows:
            if (subject := self._subject(said := row.annotation)) not in named:
                yield row
                continue
            kept: dict[str, Any] = {
                claim: [x for x in getattr(said, claim) if spelling_key(x) not in named[subject]]
                for claim in _NAMING
            }
            if subject in relabelled:
                kept |= {"labels": [], "complete": False}
            if not any((kept := {"complete": said.complete} | kept).values()):
                continue
            yield replace(row, annotation=said.model_copy(update=kept))

    def _subject(self, said: Annotation) -> bytes | str:
        content = said.item or self._contents.get(said.item_id)
        return content.encode() if content else said.item_id


def _corrected(row: dict[str, Any]) -> dict[str, Any]:
    """Give a row that `tag --out` wrote the claims that a person has made in it.

    Tags that nobody changed or checked are our own guesses, and teach nothing.
    """
    if f"own {TAGS}" not in row:
        raise Refused(f"there is {GUESS} but no {TAGS}: correct that column, and keep its name")
    tags, guess = (label_names(row[f"own {name}"] or []) for name in (TAGS, GUESS))
    if not all(isinstance(name, str) for name in (*tags, *guess)):
        raise Refused(f"{TAGS}: write the labels' names, as in a, b")
    mark = str(row.get(f"own {CHECK}") or "").strip()
    if (checked := not mark.endswith("?") and _CHECKED.get(mark.casefold())) is None:
        raise Refused(f"{CHECK} holds {mark[:30]!r}: write x in a row that you have checked")
    kept = set(map(spelling_key, tags))
    item: dict[str, Any] = {key: row[key] for key in ("id", "text", "features") if key in row}
    if checked or kept != set(map(spelling_key, guess)):
        deleted = [name for name in guess if spelling_key(name) not in kept]
        return item | {"labels": tags, "not_labels": deleted, "complete": checked}
    return item | {"labels": row.get("labels")} if "named labels" in row else item


def _respell(rows: Sequence[ExampleRow]) -> None:
    """Give each label its commonest spelling. An export's rows, which have a time, stay."""
    fresh = [row.annotation for row in rows if row.annotation.ts is None]
    spelt = commonest_spellings(name for said in fresh for name in _names(said))
    for said in fresh:
        if len(said.labels) > 1 and (whole := ", ".join(said.labels)) in spelt:
            said.labels = [whole]  # a name with a comma, which other rows give in a list
        for claim in _NAMING:
            if names := getattr(said, claim):
                setattr(said, claim, list(dict.fromkeys(spelt[name] for name in names)))


def _names(said: Annotation) -> list[str]:
    return [*said.labels, *said.not_labels, *said.retract]


def _has_content(content: Content) -> bool:
    return content.features is not None or bool(content.text)


def definition(label: str, description: str | None = None, **said: Any) -> Definition:
    """Make a label's definition, dated now, or raise `UserError`."""
    try:
        text = description and " ".join(description.split())
        defined = Definition(label=label, ts=now_ms(), description=text, **said)
        _check_patterns(defined)
    except (ValidationError, SinError) as error:
        raise UserError(
            explain(error) if isinstance(error, ValidationError) else str(error)
        ) from None
    return defined


def _check_patterns(defined: Definition) -> None:
    for pattern in filter(None, (defined.always, defined.never)):
        check_pattern(pattern)


def check_parents(register: LabelRegister, commands: Sequence[Command]) -> None:
    """Raise `UserError` if these commands would make a label its own ancestor."""
    of = register.names.of
    given = {
        of(x.label): x.parent
        for x in commands
        if isinstance(x, Definition) and x.parent is not None
    }
    kept = {x: y for x, y in register.parents().items() if x not in given} if given else {}
    try:
        check_tree(kept | {child: of(parent) for child, parent in given.items() if parent})
    except SinError as error:
        raise UserError(str(error)) from None


def read_labels(source: str, shots: int | None, layout: Layout = Layout()) -> list[Definition]:
    """Read a file of labels, and give each `shots`.

    An empty cell leaves the label's own setting as it is.
    """
    definitions: dict[str, Definition] = {}
    for line, label, description, settings in read_label_rows(source, layout):
        try:
            defined = definition(label, description or None, shots=shots, **settings)
            first = definitions.setdefault(label_id(label), defined)
            for name, value in defined.model_dump(exclude={"label", "ts"}).items():
                pair = value, getattr(first, name)
                if len({label_id(x or "") if name in ("group", "parent") else x for x in pair}) > 1:
                    raise UserError(f"{label!r} has another {name} in an earlier row: keep one")
        except UserError as error:
            raise UserError(f"{place(source, line)}: {error}") from None
    if not definitions:
        raise UserError(f"{source} holds no labels: give it the columns label and description")
    return list(definitions.values())


def _settings(row: Any) -> list[Definition | Policy]:
    try:
        commands = read_settings(row, now_ms())
        for command in commands:
            if isinstance(command, Definition):
                _check_patterns(command)
        return commands
    except (ValueError, RecursionError, SinError) as error:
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
    said = {x: row[x] for x in (*_CLAIMS, "ts", EXPORTED_WEIGHT) if row.get(x) is not None}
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
    lists = Counter(tuple(map(label_id, each.labels)) for each in examples if len(each.labels) > 1)
    if whole := [", ".join(x) for x, n in lists.items() if all(uses[part] == n > 1 for part in x)]:
        yield (
            f"the labels in {_first_few(whole)} never occur apart: if that is one name, "
            "--label-separator none keeps it whole"
        )


def _are_joined_names(parts: list[str], uses: Counter[str], mark: str) -> bool:
    parts = [part.strip() for part in parts]
    return all(parts) and (mark == "#" or all(part in uses for part in parts))


def _first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
