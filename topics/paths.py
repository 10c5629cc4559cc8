"""Paths into someone else's JSON: `ticket.subject`, `tags.*.name`, `comments.0.body`, `@key`."""

from collections.abc import Iterator, Sequence
from typing import Any

KEY = "@key"  # the record's key; a path can go on into one that is JSON
_EACH = "*"


def checked_path(path: str) -> str:
    """Return the path trimmed, or raise `ValueError` if it is malformed."""
    path = path.strip()
    if not all(path.split(".")) or any(mark in path for mark in "[],"):
        raise ValueError(f"{path!r} is not a path: write ticket.subject, tags.*.name or {KEY}")
    return path


def find(document: Any, path: str) -> list[Any] | None:
    """Return the values at a path, or None if it leads nowhere.

    An empty list under `*` gives an empty result, and not None.
    """
    found = list(_walk(document, path.split(".")))
    return [value for value in found if value is not _Empty] if found else None


class _Empty:
    """Stands for a list without elements."""


def _walk(value: Any, steps: Sequence[str], in_list: bool = False) -> Iterator[Any]:
    """Yield the values at these steps.

    Each element under `*` gives something, if only None, so that two paths stay in step.
    """
    if not steps:
        yield value
    elif steps[0] == _EACH and isinstance(value, list):
        for element in value:
            yield from _walk(element, steps[1:], in_list=True)
        if not value:
            yield _Empty
    elif isinstance(value, list) and (index := _index(steps[0], len(value))) is not None:
        yield from _walk(value[index], steps[1:], in_list)
    elif isinstance(value, dict) and (taken := _steps_in_name(value, steps)):
        yield from _walk(value[".".join(steps[:taken])], steps[taken:], in_list)
    elif in_list:
        yield None


def _index(step: str, length: int) -> int | None:
    digits = step.removeprefix("-")
    return int(step) if digits.isdecimal() and -length <= int(step) < length else None


def _steps_in_name(fields: dict[str, Any], steps: Sequence[str]) -> int:
    """Count the steps that make up a field's name, which may itself hold dots."""
    return next((n for n in range(1, len(steps) + 1) if ".".join(steps[:n]) in fields), 0)
