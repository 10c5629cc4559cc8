"""Which label each name means. A label keeps its id: renaming and merging only add aliases."""

import bisect
import math

from sin.labels import label_id
from topics.records import Definition

_ALWAYS = -1


class Names:
    """A function of the set of definitions, which are applied in the order of their times."""

    def __init__(self) -> None:
        self._definitions: list[Definition] = []
        self._links: dict[str, tuple[str, int]] = {}  # name -> the label it joined, and when
        self._members: dict[str, set[str]] = {}
        self._shown: dict[str, str] = {}
        self.refolds = 0  # how often a definition has come after a later one

    def add(self, definition: Definition) -> set[str]:
        """Returns the ids whose meaning or shown name may have changed."""
        if not (definition.name or definition.into):
            return set()
        place = bisect.bisect(self._definitions, _order(definition), key=_order)
        if place and self._definitions[place - 1].key == definition.key:
            return set()
        self._definitions.insert(place, definition)
        if place == len(self._definitions) - 1:
            return self._apply(definition)
        self.refolds += 1
        changed = {*self._links, *self._members, *self._shown}
        self._links, self._members, self._shown = {}, {}, {}
        return changed.union(*map(self._apply, self._definitions))

    def of(self, name: str, at: float = math.inf) -> str:
        """The id of the label that this name meant at a time."""
        label = label_id(name)
        while (link := self._links.get(label)) and link[1] <= at:
            label = link[0]
        return label

    def members(self, label: str) -> list[str]:
        """The id itself, then every other normalised name that means it."""
        return [label, *sorted(self._members.get(label, ()))]

    def merged(self, label: str) -> list[str]:
        """The labels that were merged into this one."""
        return [name for name in self.members(label)[1:] if self._links[name][1] != _ALWAYS]

    def shown(self, label: str) -> str | None:
        """The name that it was last renamed to."""
        return self._shown.get(label)

    def aliases(self) -> list[str]:
        return list(self._links)

    def _apply(self, definition: Definition) -> set[str]:
        label = self.of(definition.label)
        changed = {label}
        if definition.name:
            new = label_id(definition.name)
            # Of two labels that are given one name at once, the first gets it.
            if new != label and not any(new in x for x in (self._links, self._members)):
                changed.add(self._link(new, label, _ALWAYS))
            if self.of(new) == label:
                self._shown[label] = definition.name
        if definition.into and (target := self.of(definition.into)) != label:
            self._link(label, target, definition.ts)
            changed.add(target)
        return changed

    def _link(self, name: str, label: str, since: int) -> str:
        self._links[name] = label, since
        self._members.setdefault(label, set()).update([name, *self._members.pop(name, ())])
        self._shown.pop(name, None)
        return name


def _order(definition: Definition) -> tuple[int, str]:
    return definition.ts, definition.key
