"""The label names in a cell or a field, as other tools and databases write them."""

import ast
import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sin.errors import ContentError
from sin.labels import label_id

_CALL = re.compile(r"(?:array|c|list|set|frozenset)\((.*?)(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_PAIRS = {"[": "]", "{": "}", "(": ")"}
_QUOTED = r"""\"(?:[^"\\]|\\.)*\"|'(?:[^'\\]|\\.)*'"""
_NUMBER = r"-?\d+\.?\d*"
_SPACED = re.compile(rf"\s*(?:(?:{_QUOTED}|{_NUMBER})(?:\s+|$))*", re.DOTALL)
_ELEMENT = re.compile(rf"\s*({_QUOTED}|[^,\"\[\]{{}}]*?)\s*(?:,|$)", re.DOTALL)
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[^()]*)\)", re.DOTALL)
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_AMOUNT = re.compile(r"[-+]?[$€£¥₹]?[\d.,' \xa0]*+(?:[eE][-+]?\d+|[%$€£¥₹]|(?<=\d )[A-Z]{3})?")
_LIST_FIELDS = ("choices", "labels", "nodes")  # Label Studio's, and GitHub's
_NAME_FIELDS = ("name", "label", "title", "value")
_NULLS = ("NULL", "null", "None", "nan", "NaN")  # within a list, without quotes
_MOST_CHARS = 200_000  # characters


def label_names(value: Any, separator: str | None = None) -> list[Any]:
    """Return the label names in a cell or a JSON value.

    A string that is not a list is split at `separator`, by default at `,`, `;` and `|`. A value
    that is neither a name nor a list is returned unchanged, for the caller to refuse.
    """
    if isinstance(value, str):
        cell = value.strip()
        if _NUMPY_SCALAR.match(cell[:_MOST_CHARS].lstrip("[({")):
            cell = _NUMPY_SCALAR.sub(r"\1", cell if cell[0] in _PAIRS else f"[{cell}]")
            cell = f"[{cell[1:-1]}]" if cell.endswith(_PAIRS[cell[0]]) else cell
        value = _parse_list(cell) if _is_list(cell) else list(_split(cell, separator))
    if isinstance(value, dict):
        value = _listed(value)
    names = [as_name(each) for each in (value if isinstance(value, list) else [value])]
    if len(names) > 2 and all(name in ("0", "1", True, False) for name in names):
        raise ContentError(NAMELESS_VECTOR)
    return [name for name in names if name not in ("", None)]


NAMELESS_VECTOR = (
    "this is a vector of 0 and 1, which names no label; give the names, or give each label a "
    "column and name each with --label-column"
)


def as_name(value: Any) -> Any:
    """Turn a number, or an object with a name, into a label name.

    NaN, which pandas writes for a missing value, becomes None.
    """
    if isinstance(value, dict):
        value = next((value[x] for x in _NAME_FIELDS if x in value), value)
    if isinstance(value, float) and not math.isinf(value):
        return None if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return value.strip() if isinstance(value, str) else str(value) if type(value) is int else value


def spelling_key(name: str) -> str:
    """Normalise a name as `label_id` does, and take `1.0` for `1`, as spreadsheets mix them."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", label_id(name))


def commonest_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each of these uses of labels to its label's commonest spelling, or the first of a tie."""
    best: dict[str, str] = {}
    return {x: best.setdefault(spelling_key(x), x) for x, _ in Counter(names).most_common()}


def is_formula(cell: str) -> bool:
    """Tell whether a spreadsheet would run this CSV cell. An amount such as `-$4.00` is safe."""
    return bool(_FORMULA.match(cell)) and not _AMOUNT.fullmatch(cell)


def unguarded(cell: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running a cell."""
    return cell[1:].strip() if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _listed(value: dict[Any, Any]) -> list[Any]:
    """List the labels in an object: in its list, as its name, or mapped to 1 as spaCy has them."""
    for field in _LIST_FIELDS:
        if isinstance(value.get(field), list):
            return value[field]
    is_named = value.keys() <= {"id", *_NAME_FIELDS}
    if is_named or not all(isinstance(x, int | float) for x in value.values()):
        return [value]
    if not {*value.values()} <= {0, 1}:
        raise ContentError("a mapping of labels to values may hold only 0 and 1, or true and false")
    return [name for name, applies in value.items() if applies]


def _is_list(cell: str) -> bool:
    """Tell whether a cell is written as a list. `[Bug] crash` and `(none)` are names."""
    if cell.startswith("("):
        return cell.endswith(")") and cell[1:].lstrip()[:1] in ("'", '"', ")")
    if cell[:1] in _PAIRS:
        return cell.endswith(_PAIRS[cell[0]]) or _PAIRS[cell[0]] not in cell
    return bool(_CALL.fullmatch(cell[:_MOST_CHARS]))


def _parse_list(cell: str) -> Any:
    """Parse a list as JSON, Python, NumPy, R, PostgreSQL, Java or Spark prints it."""
    unreadable = ContentError(
        f'cannot read {cell[:60]!r} as a list of names; write it as ["a", "b"], or as a, b'
    )
    if len(cell) > _MOST_CHARS:
        raise unreadable
    if call := _CALL.fullmatch(cell):
        cell = call[1] if call[1][:1] in _PAIRS else f"[{call[1]}]"
    with suppress(ValueError, RecursionError):
        return json.loads(cell) or []
    if not cell.endswith(_PAIRS[cell[0]]):
        raise unreadable
    if _SPACED.fullmatch(inner := cell[1:-1]):  # Python would join such strings
        return [_unquoted(x) for x in re.findall(f"{_QUOTED}|{_NUMBER}", inner, re.DOTALL)]
    if re.match(r"""\[?\s*\{\s*['"][^'"]*['"]\s*:""", cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _literal(cell)
        raise unreadable
    names, place = [], 0
    while place < len(inner):
        found = _ELEMENT.match(inner, place)
        if not found or "..." in found[1].split() or re.match(r"'.*[^']$", found[1], re.DOTALL):
            raise unreadable
        names.append(None if found[1] in _NULLS else _unquoted(found[1]))
        place = found.end()
    return names


def _unquoted(element: str) -> Any:
    if re.fullmatch(_QUOTED, element, re.DOTALL):
        with suppress(ValueError, SyntaxError):
            return _literal(element)
        return element[1:-1]
    return float(element) if re.fullmatch(r"-?\d+\.0*", element) else element


def _literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)


def _split(cell: str, separator: str | None) -> Iterator[str]:
    """Split a cell at its separators, but not within brackets, as in `home (garden, patio)`."""
    if separator == "":
        yield cell
        return
    marks, start = re.escape(separator) if separator else "[,;|]", 0
    for found in re.finditer(rf"\([^()]*\)|\[[^\[\]]*\]|\{{[^{{}}]*\}}|({marks})", cell):
        if found[1]:
            yield cell[start : found.start()]
            start = found.end()
    yield cell[start:]
