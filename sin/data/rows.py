"""A user's file, in any form, as items or as definitions of labels."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sin.data.columns import Columns
from sin.data.files import place
from sin.data.forms import read_records
from sin.data.layout import Layout
from sin.errors import SinError

# Only `labels export` writes these. A row with such a time has inert cells.
EXPORTED_SETTINGS, EXPORTED_TIME = "sin_settings", "sin_time"

_ITEM_COLUMNS = {
    "id": ("id", "item_id"),
    "text": ("text",),
    "features": ("features",),
    "labels": ("labels", "label"),
    "not_labels": ("not_labels", "not_label"),
    "retract": ("retract",),
    "complete": ("complete",),
    "meta": ("meta",),
    EXPORTED_SETTINGS: (EXPORTED_SETTINGS,),
    EXPORTED_TIME: (EXPORTED_TIME,),
}
_DEFINITION_COLUMNS = Columns(
    {"label": ("label", "name", "labels"), "description": ("description",), "group": ("group",)},
    needed=("label",),
    remedy="no header with a label column: call it label or name",
)
_YES_OR_NO = dict.fromkeys(("true", "yes", "y", "x", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "", "0", "0.0"), False
)
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
_ACTIVE = re.compile(r"\s|[-=+@'\uff0d\uff1d\uff0b\uff20]")


def as_inert_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if _ACTIVE.match(text) or _ROUNDED.fullmatch(text) else text


def read_rows(
    source: str | Path, layout: Layout = Layout()
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's line or row number, and the row as JSON Lines would give it, read as needed."""
    named = {
        "text": layout.text_columns,
        "labels": [layout.label_column] if layout.label_column else [],
        "id": [layout.id_column] if layout.id_column else [],
    }
    remedy = "no header with a text column: call it text, or name it with --text-column"
    columns = Columns(_ITEM_COLUMNS, ("text", "features"), remedy, named)
    for number, row in read_records(source, layout, columns):
        if "item_id" not in row and _ROUNDED.fullmatch(str(row.get("id"))):
            raise SinError(
                f"{place(source, number)}: a spreadsheet has rounded the id to {row['id']}; "
                "format the column as text and fill it again"
            )
        if row.get(EXPORTED_TIME) is not None:
            _restore_exported(row)
        # JSON could have held a list, so its singular `label` is one name.
        single = row.pop("label", None) == row.get("labels") and layout.label_separator is None
        for role in ("labels", "not_labels", "retract"):
            if row.get(role) is not None:
                separator = "" if single and role == "labels" else layout.label_separator
                row[role] = _labels(row[role], separator)
        if isinstance(said := row.get("complete"), str):
            row["complete"] = _YES_OR_NO.get(said.casefold(), said)
        if isinstance(row.get("features"), str) and row.get("text") is None:
            row["features"] = _features(row["features"], place(source, number))
        yield number, row


def read_definitions(
    source: str | Path, layout: Layout = Layout()
) -> Iterator[tuple[int, str, str]]:
    """Each row's number, its label, and the label's description or ""."""
    return (row[:3] for row in read_label_rows(source, layout))


def read_label_rows(source: str | Path, layout: Layout) -> Iterator[tuple[int, str, str, str]]:
    """As `read_definitions`, and the label's group or ""."""
    for number, row in read_records(source, layout, _DEFINITION_COLUMNS):
        plain = row.get("text") if len(row) == 1 else None
        label, description = _name(row.get("label", plain)), row.get("description") or ""
        if not isinstance(label, str) or not label:
            raise SinError(f"{place(source, number)}: no label; give one name as label or name")
        if not isinstance(description, str):
            raise SinError(f"{place(source, number)}: the description is not text; write a string")
        if not isinstance(group := _name("" if row.get("group") is None else row["group"]), str):
            raise SinError(f"{place(source, number)}: the group is not a name; give a label one")
        yield number, label, description.strip(), group


def _restore_exported(row: dict[str, Any]) -> None:
    row["ts"] = row.pop(EXPORTED_TIME)
    for role in ("id", "text"):
        if isinstance(row.get(role), str):
            row[role] = row[role].removeprefix("'")
    if not any(map(row.get, ("text", "labels", "not_labels", "complete"))):
        row["text"] = None  # a retraction has no content


def _labels(value: Any, separator: str | None) -> list[Any]:
    """What is not a name stays as it is, for those who need the labels to refuse."""
    if isinstance(value, str):
        value = _list_in(value) if value.startswith("[") else value
    if isinstance(value, str) and separator != "":
        value = value.split(separator) if separator else re.split("[,;|]", value)
    names = map(_name, value if isinstance(value, list) else [value])
    return [name for name in names if name != ""]


def _list_in(cell: str) -> Any:
    """pandas writes a list of labels as Python does; other programs write JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy leaves out the commas, and Python would join such strings.
    cell_with_commas = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", cell)
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        names = ast.literal_eval(cell_with_commas)
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return names
    return cell


def _name(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int or (isinstance(value, float) and math.isfinite(value)):
        return str(value)
    return value.strip() if isinstance(value, str) else value


def _features(cell: str, where: str) -> Any:
    with suppress(ValueError, RecursionError):
        if cell.startswith("{"):
            return json.loads(cell)
        # One kind of separator, so that decimal commas are refused and not split.
        numbers = cell.strip("[]")
        separator = next((mark for mark in (";", "|", ", ") if mark in numbers), None)
        if separator is None and len(numbers.split()) == 1:
            separator = ","
        return [float(number) for number in numbers.split(separator)]
    raise SinError(f"{where}: features: not a list of numbers; write them as [0, 1.5, 0.25]")
