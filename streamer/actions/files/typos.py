"""What looks like a mistake in a file of examples."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sin.labels import label_id
from topics.messages import Annotation

_SHOWN = 5
_STRAY = ".,;:!?\"'`"
_NOT_NAMES = {"nan", "none", "null", "n/a", "na", "-", "#n/a"}
_YES_OR_NO = {"0", "1", "true", "false", "yes", "no"}
_MANY = 10  # labels


def suspicions(examples: Sequence[Annotation]) -> Iterator[str]:
    uses = Counter(label_id(name) for each in examples for name in {*each.labels, *each.not_labels})
    plain = defaultdict(list)
    for name in sorted(uses):
        plain[re.sub(r"[\s_-]+", " ", name.strip(_STRAY + " "))].append(name)
    for alike in [names for names in plain.values() if len(names) > 1][:_SHOWN]:
        yield f"the labels {_some(alike)} look alike, and are learnt apart: spell them one way"
    if odd := [x for key, own in plain.items() for x in own if len(own) == 1 and x[-1] in ",;"]:
        yield f"the labels {_some(odd)} end in a separator: remove it"
    for mark in "#,;|/+&":
        joined = [x for x in uses if mark in x and _joins(x.split(mark), uses, mark)]
        if joined:
            yield (
                f"the labels {_some(joined)} look like several names joined by {mark!r}: "
                f"--label-separator '{mark}' splits them"
            )
    if empty := sorted(uses.keys() & _NOT_NAMES):
        yield f"{_some(empty)} is learnt as a label: leave the cell empty where there is none"
    if uses and uses.keys() <= _YES_OR_NO:
        yield (
            f"the labels are called {_some(sorted(uses))}: if the column says yes or no to one, "
            "write that label's name, or name several such columns with --label-column"
        )
    if len(uses) >= _MANY and max(uses.values()) == 1:
        yield "no label has two examples: check that --label-column names the right column"
    yield from _of_ids(examples)


def _joins(parts: list[str], uses: Counter[str], mark: str) -> bool:
    parts = [part.strip() for part in parts]
    return all(parts) and (mark == "#" or all(part in uses for part in parts))


def _of_ids(examples: Sequence[Annotation]) -> Iterator[str]:
    """An export gives each row a time, and may well hold several versions of an item."""
    contents = defaultdict(set)
    for each in examples:
        if each.item and each.ts is None:
            contents[each.item_id].add(hash(each.item.encode()))
    if repeated := [item_id for item_id, own in contents.items() if len(own) > 1]:
        yield (
            f"the ids {_some(repeated)} are duplicates with different content, and a later row "
            "replaces an earlier example of its label: give each row its own id, or none"
        )


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(map(repr, names[:_SHOWN])) + more
