"""A user's file, in any form, as items or as definitions of labels."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sin.data.cells import NAMELESS_VECTOR, as_name, label_names
from sin.data.columns import ColumnCells, Columns, Original
from sin.data.files import place
from sin.data.forms import read_records
from sin.data.layout import Layout
from sin.errors import ContentError, SinError

# Only `labels export` writes these. A row with such a time has inert cells.
EXPORTED_SETTINGS, EXPORTED_TIME = "sin_settings", "sin_time"
EXPORTED_WEIGHT = "sin_weight"  # of a teacher's answer

_ITEM_COLUMNS = {
    "id": ("id", "item_id"),
    "text": ("text",),
    "features": ("features",),
    "labels": ("labels", "label"),
    "not_labels": ("not_labels", "not_label"),
    "retract": ("retract",),
    "complete": ("complete",),
    "meta": ("meta",),
    "answer": ("answer",),
    EXPORTED_SETTINGS: (EXPORTED_SETTINGS,),
    EXPORTED_TIME: (EXPORTED_TIME,),
    EXPORTED_WEIGHT: (EXPORTED_WEIGHT,),
}
_CLAIMS = ("labels", "not_labels", "retract")
_SETTINGS = ("group", "parent", "always", "never", "fallback", "threshold", "topic")
_DEFINITION_COLUMNS = Columns(
    {"label": ("label", "name", "labels")} | {x: (x,) for x in ("description", *_SETTINGS)},
    needed=("label",),
    remedy="no header with a label column: call it label or name",
)
YES_OR_NO = dict.fromkeys(("true", "yes", "y", "x", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "", "0", "0.0"), False
)
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")
_FORMULA_START = re.compile(r"\s|[-=+@'\uff0d\uff1d\uff0b\uff20]")


def as_inert_cell(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA_START.match(text) or _ROUNDED_ID.fullmatch(text) else text


def read_rows(
    source: str | Path,
    layout: Layout = Layout(),
    *,
    labelled: bool = True,
    keep: Original | None = None,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row's line or row number, and the row as JSON Lines would give it.

    Rows are read lazily. With `labelled=False`, label cells are not parsed. With `keep`, the file
    is copied there first, and each row also holds its cells, as a `SourceRow` under `SOURCE`.
    """
    label_columns = [x for x in (layout.label_column, *layout.more_label_columns) if x and labelled]
    named = {
        "text": layout.text_columns,
        "labels": label_columns,
        "id": [layout.id_column] if layout.id_column else [],
    }
    remedy = "no header with a text column: call it text, or name it with --text-column"
    columns = Columns(
        _ITEM_COLUMNS, ("text", "features"), remedy, named, (*_CLAIMS, "answer"), keep
    )
    is_first_labelled = True
    for number, row in read_records(source, layout, columns):
        if "item_id" not in row and _ROUNDED_ID.fullmatch(str(row.get("id"))):
            raise SinError(
                f"{place(source, number)}: a spreadsheet has rounded the id to {row['id']}; "
                "format the column as text and fill it again"
            )
        if row.get(EXPORTED_TIME) is not None:
            _restore_exported(row)
        if labelled:
            try:
                _read_claims(row, layout.label_separator, is_first_labelled)
            except ContentError as error:
                raise SinError(f"{place(source, number)}: {error}") from None
            is_first_labelled &= not row.get("labels")
        if isinstance(said := row.get("complete"), str):
            row["complete"] = YES_OR_NO.get(said.casefold(), said)
        if isinstance(row.get("features"), str) and row.get("text") is None:
            row["features"] = _features(row["features"], place(source, number))
        yield number, row


def read_definitions(
    source: str | Path, layout: Layout = Layout()
) -> Iterator[tuple[int, str, str]]:
    """Yield each row's number, its label, and the label's description or ""."""
    return (row[:3] for row in read_label_rows(source, layout))


def read_label_rows(
    source: str | Path, layout: Layout
) -> Iterator[tuple[int, str, str, dict[str, Any]]]:
    """Yield each row's number, its label, its description or "", and the settings that it gives."""
    for number, row in read_records(source, layout, _DEFINITION_COLUMNS):
        plain = row.get("text") if len(row) == 1 else None
        label, description = as_name(row.get("label", plain)), row.get("description") or ""
        if not isinstance(label, str) or not label:
            raise SinError(f"{place(source, number)}: no label; give one name as label or name")
        if not isinstance(description, str):
            raise SinError(f"{place(source, number)}: the description is not text; write a string")
        cells = {x: row[x] for x in _SETTINGS if row.get(x) is not None and str(row[x]).strip()}
        try:
            yield number, label, description.strip(), {x: _setting(x, y) for x, y in cells.items()}
        except ContentError as error:
            raise SinError(f"{place(source, number)}: {error}") from None


def _setting(name: str, cell: Any) -> Any:
    """Read a cell that holds a label's setting."""
    if name == "fallback":
        if (said := YES_OR_NO.get(str(cell).strip().casefold())) is None:
            raise ContentError(f"fallback holds {cell!r:.30}: write yes or no")
        return said
    if name == "threshold":
        return cell.strip().replace(",", ".") if isinstance(cell, str) else cell
    if not isinstance(text := as_name(cell), str):
        kind = "pattern" if name in ("always", "never") else "name"
        raise ContentError(f"the {name} is not a {kind}; give a label one")
    return cell if name in ("always", "never") and isinstance(cell, str) else text


def _restore_exported(row: dict[str, Any]) -> None:
    """Undo what `labels export` did to keep a row's cells inert."""
    row["ts"] = row.pop(EXPORTED_TIME)
    for role in ("id", "text"):
        if isinstance(row.get(role), str):
            row[role] = row[role].removeprefix("'")
    if not any(map(row.get, ("text", "labels", "not_labels", "complete"))):
        row["text"] = None  # a retraction has no content


def _read_claims(row: dict[str, Any], separator: str | None, is_first_labelled: bool) -> None:
    """Turn a row's `labels`, `not_labels` and `retract` into lists of names, in place."""
    # JSON could have held a list, so its singular `label` is one name.
    single = row.pop("label", None) == row.get("labels") and separator is None
    for role in _CLAIMS:
        if row.get(role) is not None:
            try:
                row[role] = _names(row[role], "" if single and role == "labels" else separator)
            except ContentError as error:
                raise ContentError(f"{role}: {error}") from None
    # With two labels, only its being the first such row tells a 0/1 vector from their numbers.
    if is_first_labelled and row.get("labels") in (["0", "1"], ["1", "0"], ["0", "0"], ["1", "1"]):
        raise ContentError(f"labels: {NAMELESS_VECTOR}")
    # Prodigy keeps the rows whose label a person rejected, or passed over.
    if (answer := str(row.get("answer")).casefold()) in ("accept", "reject", "ignore"):
        chosen = isinstance(row.get("accept"), list)  # from several options
        said = label_names(row["accept"], "") if chosen else row.get("labels")
        row["labels"] = said if answer == "accept" else None
        if answer == "reject" and said and not chosen:
            row["not_labels"] = [*(row.get("not_labels") or ()), *said]


def _names(value: Any, separator: str | None) -> list[Any]:
    """Return the label names in one cell, in repeated columns, or in columns of yes and no."""
    if not isinstance(value, ColumnCells):
        return label_names(value, separator)
    if len({name for name, _ in value}) == 1:  # as Jira repeats its column
        return [name for _, cell in value for name in label_names(cell, separator)]
    names: list[Any] = []
    for column, cell in value:
        said = YES_OR_NO.get(str(as_name(cell) or "").casefold())
        if said is None and re.fullmatch(r"[-\d.]+", str(cell)):
            raise ContentError(f"the column {column!r} holds {cell}; write 0 or 1, or names")
        names += label_names(cell, separator) if said is None else [column] * said
    return names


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
