"""The receipts that annotations and commands call for, by the rules in the manual.

Annotations have distinct times and normalised names. Commands are later than all of them, and no
label is in two commands.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.checker.inputs import Json

# When two labels are merged, the lowest of these stands.
_YES, _NO, _RETRACTED = range(3)


class Receipt(NamedTuple):
    state: str
    positives: int
    negatives: int


def fold(annotations: Sequence[Json], commands: Sequence[Json], shots: int) -> dict[str, Receipt]:
    """Work out the receipt that each label should have."""
    renamed = {each["label"]: each["name"] for each in commands if "name" in each}
    merged = {each["label"]: each["into"] for each in commands if "into" in each}
    retired = {each["label"] for each in commands if each.get("retired")}
    on_items, reviews = _replay(annotations, renamed)

    named = {x for each in annotations for x in each.get("labels", []) + each.get("not_labels", [])}
    known = {renamed.get(x, x) for x in named} | {*renamed.values(), *merged.values(), *retired}
    on_labels: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for item, verdicts in on_items.items():
        for label, verdict in verdicts.items():
            held = on_labels[merged.get(label, label)]
            held[item] = min(verdict, held.get(item, verdict), key=lambda x: (x[0], -x[1]))

    receipts = {}
    for label in known - merged.keys():
        held = on_labels[label]
        positives = [ts for verdict, ts in held.values() if verdict == _YES]
        negatives = sum(verdict == _NO for verdict, _ in held.values())
        if positives:
            negatives += sum(x not in held and ts >= min(positives) for x, ts in reviews.items())
        state = "live" if len(positives) >= shots else "collecting"
        receipts[label] = Receipt(
            "retired" if label in retired else state, len(positives), negatives
        )
    return receipts


def _replay(
    annotations: Sequence[Json], renamed: dict[str, str]
) -> tuple[dict[str, dict[str, tuple[int, int]]], dict[str, int]]:
    """Find each item's (verdict, time) for each label, and the time of its last `complete`."""
    on_items: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    reviews = {}
    for said in sorted(annotations, key=lambda each: each["ts"]):
        verdicts, ts = on_items[said["item_id"]], said["ts"]
        for label, (verdict, _) in list(verdicts.items()):
            if said.get("complete") and verdict != _NO:
                del verdicts[label]
            elif said.get("replace") and verdict == _YES:
                verdicts[label] = _RETRACTED, ts
        if said.get("complete"):
            reviews[said["item_id"]] = ts
        for verdict, claim in (_YES, "labels"), (_NO, "not_labels"), (_RETRACTED, "retract"):
            verdicts |= {renamed.get(x, x): (verdict, ts) for x in said.get(claim, [])}
    return on_items, reviews
