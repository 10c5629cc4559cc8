"""From messages in the user's own format to ours, and the annotations that are to be ignored."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from sin.data.cells import label_names
from sin.errors import ContentError
from sin.labels import label_id
from streamer.settings.topics import FeedSettings, KeyFormat
from topics.codec import BOM, Refused
from topics.messages import Annotation, Id, as_milliseconds
from topics.paths import KEY, find

_ID = TypeAdapter(Id)
_UNAVAILABLE = "__debezium_unavailable_value"
# How Debezium writes that in a column of text or of UUIDs, and in an array of numbers.
_PLACEHOLDERS = _UNAVAILABLE, "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
_PLACEHOLDER_NUMBERS = list(_UNAVAILABLE.encode())


class Feeds:
    """Maps a user's messages to items and annotations, by the paths in the settings.

    `as_json` decodes a schema registry's formats.
    """

    def __init__(
        self, settings: FeedSettings | None = None, as_json: Callable[[bytes], bytes] = bytes
    ) -> None:
        self.settings = settings = settings or FeedSettings.model_construct()
        self.as_json = as_json
        self._shared = {*settings.items_from} & {*settings.annotations_from}
        self._reads_key = any(KEY in str(getattr(settings, x)) for x in FeedSettings.model_fields)
        self._ignored_label = _matcher(settings.ignore_labels)
        self._ignored_source = _matcher(settings.ignore_sources)

    def item(self, topic: str, payload: bytes, key: bytes | None) -> tuple[bytes, Any] | None:
        """Map a message to our item and its time, if any. Return None if it brings no content."""
        paths = self.settings
        document = self.document(payload, key, paths.items_key)
        if _change(document) in ("d", "t") or _is_left_out(
            document, [*paths.items_text, paths.items_features]
        ):
            return None
        content = _content(document, paths.items_text, paths.items_features)
        if not content and _change(document) and _is_null(document, paths.items_text):
            content = {"text": ""}  # or the row would keep the tags of its earlier text
        if not content:
            if topic in self._shared and self._claims(document):
                return None
            raise _missing([*paths.items_text, paths.items_features], "SIN_ITEMS_TEXT")
        meta = {path: _one(document, path) for path in paths.items_meta}
        fields = {"id": _id(document, paths.items_id, "SIN_ITEMS_ID"), **content}
        fields["meta"] = meta[paths.items_meta[0]] if len(meta) == 1 else meta or None
        return _json(fields), _time(document, paths.items_time)

    def deleted_id(self, payload: bytes, key: bytes | None) -> str | None:
        """Return the id of the item whose row this event deletes, if it deletes one."""
        document = self.document(payload, key, self.settings.items_key)
        if _change(document) == "d":
            with suppress(ValidationError):  # no item had such an id
                return _ID.validate_python(_one(_row_before(document), self.settings.items_id))
        return None

    def annotation(self, topic: str, payload: bytes, key: bytes | None) -> bytes | None:
        """Map a message to our annotation. Return None if it says nothing of labels."""
        paths = self.settings
        document = self.document(payload, key, paths.annotations_key)
        change = _change(document)
        if change == "t" or (change != "d" and _is_left_out(document, paths.annotations_labels)):
            return None
        said = self._deletion(document) if change == "d" else self._said(topic, document, change)
        if not said:
            return None
        source = topic if said.get("source") in (None, "") else said["source"]
        return _json(said | {"source": source, "feed": topic})

    def heeded(self, annotation: Annotation) -> Annotation | None:
        """Drop ignored labels and sources.

        Return the annotation itself if nothing is ignored, and None if nothing is left.
        """
        if annotation.source != annotation.feed and self.ignores_source(annotation.source):
            return None
        said = {x: getattr(annotation, x) for x in ("labels", "not_labels", "retract")}
        kept = {
            field: [name for name in names if not self._ignored_label(label_id(name))]
            for field, names in said.items()
        }
        if kept == said:
            return annotation
        left = any(kept.values()) or annotation.replace or annotation.complete
        return annotation.model_copy(update=kept) if left else None

    def ignores_source(self, source: Any) -> bool:
        """Tell whether `SIN_IGNORE_SOURCES` matches this source."""
        return source is not None and bool(self._ignored_source(label_id(str(source))))

    def _said(
        self, topic: str, document: dict[str, Any], change: str | None
    ) -> dict[str, Any] | None:
        """Return the fields of the annotation that a message makes, if it makes one."""
        paths, claims = self.settings, self._claims(document)
        is_null = _is_null(document, paths.annotations_labels)
        needs_content = bool(claims)
        if "labels" in claims:
            claims |= {"replace": paths.annotations_replace, "complete": paths.annotations_complete}
        elif is_null and change == "u":
            claims = self._withdrawal(self._claims(_row_before(document)).get("labels")) | claims
        elif not (claims or topic in self._shared or (is_null and change)):
            raise _missing(paths.annotations_labels, "SIN_ANNOTATIONS_LABELS")
        if not any(claims.values()):
            return None
        texts, features = paths.annotations_text, paths.annotations_features
        if needs_content and not _is_left_out(document, [*texts, features]):
            claims["item"] = _content(document, texts, features) or None
        source = None if self._label_sources else _one(document, paths.annotations_source)
        # In Debezium's envelope, `source` describes the connector.
        is_connectors = change and isinstance(source, dict)
        return claims | {
            "item_id": _id(document, paths.annotations_id, "SIN_ANNOTATIONS_ID"),
            "ts": _time(document, paths.annotations_time),
            "source": None if is_connectors else source,
        }

    def _deletion(self, document: dict[str, Any]) -> dict[str, Any]:
        """Return the fields of an annotation that takes back what a deleted row said."""
        paths, row = self.settings, _row_before(document)
        claims = self._claims(row)
        said = self._withdrawal(claims.get("labels"))
        said["retract"] += claims.get("not_labels", [])
        said["item_id"] = _id(row, paths.annotations_id, "SIN_ANNOTATIONS_ID")
        # Unless the table logs whole rows, only the key is true, and the time may be 1970.
        said["ts"] = _time(row, paths.annotations_time) if any(claims.values()) else None
        return said

    def _withdrawal(self, labels: list[Any] | None) -> dict[str, Any]:
        """Take back a row's labels, which the event may not name.

        Without `replace`, an item may have several rows, and the others' labels must stay.
        """
        if labels and not self.settings.annotations_replace:
            return {"retract": labels}
        return {"labels": [], "retract": [], "replace": True}

    @property
    def _label_sources(self) -> bool:
        """Whether each label has a source of its own, as with `tags.*.name` and `tags.*.by`."""
        return "*" in self.settings.annotations_source.split(".")

    def document(self, payload: bytes, key: bytes | None, form: KeyFormat) -> dict[str, Any]:
        """Parse a message into the object that paths lead into, with its key if one names that."""
        try:
            document = from_json(payload.removeprefix(BOM))
        except ValueError as error:
            raise Refused(f"invalid JSON: {error}") from None
        if not isinstance(document, dict):
            raise Refused("input should be an object")
        return document | {KEY: self._key(key, form)} if self._reads_key else document

    def _key(self, key: bytes | None, form: KeyFormat) -> Any:
        if key is None:
            return None
        if form == "integer":
            return int.from_bytes(key, signed=True) if len(key) in (4, 8) else None
        # The key need not be in the registry's format, nor be the id.
        with suppress(ValueError):
            key = self.as_json(key)
            if key.startswith((b"{", b'"')):
                return from_json(key)
        with suppress(UnicodeDecodeError):
            if not re.search(r"[\x00-\x08]", text := key.decode()):
                return text
        return None

    def _claims(self, document: dict[str, Any]) -> dict[str, Any]:
        paths = self.settings
        sides = {"labels": paths.annotations_labels, "not_labels": paths.annotations_not_labels}
        found = {
            side: [x for path in each if (x := self._labels(document, path)) is not None]
            for side, each in sides.items()
        }
        return {side: [x for each in lists for x in each] for side, lists in found.items() if lists}

    def _labels(self, document: dict[str, Any], path: str) -> list[Any] | None:
        values, paths = find(document, path), self.settings
        if values is None or (values == [None] and "*" not in path) or _is_placeholder(values):
            return None
        if self._label_sources and path.partition("*")[0] == paths.annotations_source.split("*")[0]:
            sources = find(document, paths.annotations_source) or []
            pairs = zip(values, sources, strict=False)
            values = [x for x, by in pairs if not self.ignores_source(by)]
        mark = paths.annotations_separator or ""
        try:  # An element of a list is one name, whatever it looks like.
            names = label_names(_flat(values) if "*" in path else values[0], mark)
            return _flat(label_names(x, mark) if mark and mark in str(x) else x for x in names)
        except ContentError as error:
            raise Refused(f"{path}: {error}") from None


def _event(document: dict[str, Any]) -> dict[str, Any]:
    """Return a Debezium event without the schema that a converter may have put beside it."""
    return document["payload"] if isinstance(document.get("payload"), dict) else document


def _change(document: dict[str, Any]) -> str | None:
    """Return Debezium's `op`, or None if this is not its event.

    A row is created (c), read in a snapshot (r), updated (u) or deleted (d). `t` empties a table.
    """
    event = _event(document)
    if "__deleted" in event:  # the event is flattened
        return "d" if event["__deleted"] in ("true", True) else event.get("__op", "u")
    op, is_envelope = event.get("op"), "before" in event or "source" in event
    possible = ("c", "r", "u") if event.get("after") else ("d", "t")
    return op if is_envelope and op in possible else None


def _row_before(document: dict[str, Any]) -> dict[str, Any]:
    """Put the row as it was in `after`, where the paths lead."""
    event = _event(document)
    moved = event | {"after": event["before"]} if "before" in event else event
    return moved if event is document else document | {"payload": moved}


def _is_null(document: dict[str, Any], paths: Iterable[str]) -> bool:
    return any(find(document, path) == [None] for path in paths)


def _is_left_out(document: dict[str, Any], paths: Iterable[str | None]) -> bool:
    """Tell whether Debezium left out one of these values, as long and unchanged."""
    return any(_is_placeholder(find(document, path) or []) for path in paths if path)


def _is_placeholder(values: list[Any]) -> bool:
    flat = _flat(values)
    return flat == _PLACEHOLDER_NUMBERS or any(x in flat for x in _PLACEHOLDERS)


def _matcher(patterns: Sequence[str]) -> Callable[[str], Any]:
    expression = "|".join(fnmatch.translate(label_id(pattern)) for pattern in patterns)
    return re.compile(expression or "(?!)").match


def _flat(values: Iterable[Any]) -> list[Any]:
    lists = (value if isinstance(value, list) else [value] for value in values)
    return [element for each in lists for element in each if element is not None]


def _one(document: dict[str, Any], path: str | None) -> Any:
    values = find(document, path) if path else None
    return values if values is None or "*" in (path or "") else values[0]


def _id(document: dict[str, Any], path: str, setting: str) -> Any:
    if (value := _one(document, path)) is None:
        if path == KEY:
            form = setting.removesuffix("ID") + "KEY"
            raise Refused(f"{KEY}: not in the message, or not in the format that {form} names")
        raise _missing([path], setting)
    return value


def _content(
    document: dict[str, Any], texts: Sequence[str], features: str | None
) -> dict[str, Any]:
    parts = [(path, part) for path in texts for part in _flat(find(document, path) or ())]
    for path, part in parts:
        if isinstance(part, dict | list):
            raise Refused(f"{path}: expected text; extend the path to a field that holds it")
    content = {"text": "\n".join(str(x) for _, x in parts if x != "")} if parts else {}
    vector = _one(document, features)
    return content if vector is None else content | {"features": vector}


def _time(document: dict[str, Any], path: str | None) -> Any:
    value = _one(document, path)
    if isinstance(value, str) and re.fullmatch(r"\d{9,19}(\.\d+)?", value, re.ASCII):
        value = float(value)
    return as_milliseconds(value)


def _missing(paths: Iterable[str | None], setting: str) -> Refused:
    return Refused(f"{', '.join(filter(None, paths))}: not in the message; see {setting}")


def _json(fields: dict[str, Any]) -> bytes:
    try:
        return to_json(fields)
    except PydanticSerializationError:
        raise Refused("invalid JSON: nested too deeply") from None
