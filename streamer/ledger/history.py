"""The changes that a ledger holds: finding them, taking them back, and comparing the outcome."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

from sin.labels import label_id
from streamer.ledger.ledger import Ledger, names_in
from streamer.ledger.register import WHOLE
from topics.records import Definition, Policy, Revert, Statement

Change: TypeAlias = Statement | Definition | Policy | Revert

_TARGETS_A_RECORD, _LABELS_A_RECORD = 10_000, 100


@dataclass(frozen=True)
class Selection:
    """Which changes are meant. `names` are all those of one label, and none means every label."""

    names: Sequence[str] = ()
    source: str | None = None
    since: int = 0
    until: float = math.inf

    def admits(self, source: str | None, ts: int, names: Iterable[str]) -> bool:
        named = not self.names or not set(self.names).isdisjoint(names)
        return named and self.source in (None, source) and self.since <= ts <= self.until


def changes(ledger: Ledger, chosen: Selection) -> Iterator[Change]:
    """Yield the chosen changes, newest first."""
    said = (x for x, _ in ledger.history(chosen.names, chosen.source, chosen.since, chosen.until))
    return heapq.merge(_commands(ledger, chosen), said, key=lambda change: -change.ts)


def revertible(ledger: Ledger, chosen: Selection, oldest: float) -> tuple[list[Change], int]:
    """List the chosen changes that can be taken back exactly, and count those that are too old.

    What an annotation or a revert had overruled is kept only if it was written from `oldest` on.
    """
    found: list[tuple[Change, float]] = [
        *ledger.history(chosen.names, chosen.source, chosen.since, chosen.until, reviews=True)
    ]
    for command in _commands(ledger, chosen):
        if not isinstance(command, Revert):
            found.append((command, math.inf))
        elif not chosen.names or {*command.labels} <= {*chosen.names}:
            found.append((command, command.ts))
    recent = [change for change, written in found if written >= oldest]
    return sorted(recent, key=lambda change: -change.ts), len(found) - len(recent)


def reverts_of(
    ledger: Ledger, unwanted: Iterable[Change], only: Sequence[str] = (), **facts: Any
) -> list[Revert]:
    """Make the records after which it is as if these changes had never been made.

    With `only`, statements are taken back just for those names. `facts` are fields of a `Revert`.
    """
    times, void, reverts, labels = dict[str, int](), set[str](), list[Revert](), set[str]()
    for change in unwanted:
        times[change.identity] = change.ts
        labels.update(labels_of(change))
        if is_reverted(ledger, change, only):
            void.add(change.identity)
        if isinstance(change, Revert):
            reverts.append(change)
    # A revert of nothing but unwanted changes may as well stay.
    spared = {x.key for x in reverts if all(identity in times for _, identity in x.reverts)}
    if {x.key for x in reverts} <= spared | void:  # then nothing that is void can come back
        spared |= void
    targets = [(ts, identity) for identity, ts in times.items() if identity not in spared]
    facts |= {"only": [*only] or None, "labels": sorted(only or labels)[:_LABELS_A_RECORD]}
    starts = range(0, len(targets), _TARGETS_A_RECORD)
    return [Revert(reverts=targets[at : at + _TARGETS_A_RECORD], **facts) for at in starts]


def aliases_in_use(
    before: Ledger, after: Ledger, unwanted: Iterable[Change], source: str
) -> Iterator[Definition]:
    """Keep the name of a reverted rename as an alias, if others have used it since.

    Their examples would otherwise make a label of their own.
    """
    for rename in unwanted:
        if (
            isinstance(rename, Definition)
            and (name := rename.name)
            and after.spelling(label_id(name))
        ):
            label = before.names.of(name, rename.ts)
            if after.names.of(name) == label_id(name) != label:
                yield Definition(label=name, into=label, ts=rename.ts + 1, source=source)


def is_reverted(ledger: Ledger, change: Change, only: Sequence[str] = ()) -> bool:
    """Tell whether a change is void: wholly, or for the names in `only`."""
    names = ledger.register.reverted(change)
    if not names or WHOLE in names or not isinstance(change, Statement):
        return bool(names)
    if only:
        return names.issuperset(only)
    return names.issuperset(names_in(change)) and not (change.complete or change.replace)


def labels_of(change: Change) -> list[str]:
    """List the normalised names of the labels that a change is about."""
    if isinstance(change, Statement | Definition):
        return names_in(change)
    return change.labels if isinstance(change, Revert) else []


def differences(before: Ledger, after: Ledger) -> dict[str, dict[str, tuple[Any, Any]]]:
    """Compare a ledger with a copy that has had more records.

    Return, by each label's name, its facts that differ, with their values before and after.
    """
    labels = {*after.changed_since(before.position)}
    if after.all_touched > before.position:
        labels.update(before.label_ids(), after.label_ids())
    found = {}
    for label in sorted(labels):
        old, new = _facts(before, label), _facts(after, label)
        differing = {x: (old.get(x), new.get(x)) for x in old | new if old.get(x) != new.get(x)}
        if differing.keys() & {"positives", "negatives", "answers"}:
            differing.pop("examples", None)
        if differing:
            found[(new or old)["name"]] = differing
    return found


def _facts(ledger: Ledger, label: str) -> dict[str, Any]:
    if ledger.names.of(label) != label or not ledger.knows(label):
        return {}
    found = ledger.evidence(label)
    facts = asdict(found.settings) | {
        "aliases": [x for x in ledger.names.members(label) if x != label_id(found.name)],
        "held": found.held,
        "answers": found.answer_count,
    }
    return {
        "name": found.name,
        "positives": found.positive_count,
        "negatives": found.negative_count,
        "examples": found.examples_digest[:8],
        **{name: value for name, value in facts.items() if value or (name, value) == ("shots", 0)},
    }


def _commands(ledger: Ledger, chosen: Selection) -> list[Definition | Policy | Revert]:
    """List the chosen commands newest first, without those that only keep a spelling."""
    register = ledger.register
    found = (
        command
        for command in (*register.commands(), *register.reverts())
        if isinstance(command, Definition | Policy | Revert)
        and command.model_dump(exclude_defaults=True).keys() - {"label", "ts"}
        and chosen.admits(command.source, command.ts, labels_of(command))
    )
    return sorted(found, key=lambda command: -command.ts)
