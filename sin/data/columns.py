"""Which of a file's columns, or JSON fields, plays which role."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sin.errors import SinError
from sin.labels import label_id

log = logging.getLogger(__name__)

SOURCE = "sin_source"


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", label_id(name))


class SourceRow(NamedTuple):
    """A row as its file has it."""

    names: Sequence[str]
    values: Sequence[Any]


class Cells(list[tuple[str, Any]]):
    """The values of a role that has several columns, each with its column's name."""


@dataclass(frozen=True)
class Columns:
    """`usual` gives each role's names, the preferred first. Those in `named` go before them.

    A header has one of the `needed` roles. `remedy` is for a file that has no such header.
    """

    usual: Mapping[str, Sequence[str]]
    needed: Collection[str]
    remedy: str
    named: Mapping[str, Sequence[str]] = field(default_factory=dict)
    repeatable: Collection[str] = ()  # roles that take `Cells`, and all columns of their name
    keep: bool = False  # whether a row also has its `SourceRow`, under `SOURCE`

    def known(self, names: Sequence[str]) -> int:
        """How many of these names have a role."""
        wanted = {_key(n) for group in (*self.usual.values(), *self.named.values()) for n in group}
        return len(wanted.intersection(map(_key, names)))

    def score(self, cells: Sequence[str]) -> int:
        """The number of known names if these cells can be a header, else 0."""
        keys, known = {_key(cell) for cell in cells} - {""}, self.known(cells)
        for role in self.needed:
            if keys.intersection(map(_key, (*self.usual[role], *self.named.get(role, ())))):
                return known
        # Ids with labels speak of items given elsewhere. Any further column might be the text.
        return known if known == len(keys) > 1 else 0

    def find(self, names: Sequence[str], where: str) -> dict[str, list[int]]:
        """The positions that each role reads."""
        keys = [_key(name) for name in names]

        def positions(wanted: Sequence[str]) -> list[list[int]]:
            matches = ([i for i, key in enumerate(keys) if key == _key(name)] for name in wanted)
            return [
                [i for i in match if names[i] == name] or match
                for name, match in zip(wanted, matches, strict=True)
                if match
            ]

        found: dict[str, list[int]] = {}
        for role, usual in self.usual.items():
            for match in positions(self.named.get(role, ())) or positions(usual)[:1]:
                if len(match) > 1 and role not in self.repeatable:
                    raise SinError(
                        f"{where}: {len(match)} columns are called {names[match[0]]!r}; "
                        "rename all but one"
                    )
                found.setdefault(role, []).extend(match)
        return found

    def warn_of_missing(self, names: Collection[str], source: str | Path) -> None:
        """Not an error, because the flag may be meant for a command's other file."""
        keys = set(map(_key, names))
        for group in self.named.values():
            for name in group:
                if _key(name) not in keys:
                    log.warning("%s has no column %r, so it is read without", source, name)
