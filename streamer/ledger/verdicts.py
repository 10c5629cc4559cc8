"""What all the statements about one item add up to, in whatever order they came."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from sin.labels import label_id
from streamer.ledger.register import Names
from topics.records import Statement


class Verdict(IntEnum):
    """What is said of one label for one item. At equal times the highest wins."""

    YES = 0
    NO = 1
    CLEARED = 2


@dataclass(frozen=True)
class Resolution:
    """The verdicts that stand for one item.

    `review` is the latest `complete` statement: it speaks for labels without a verdict.

    `needed` holds the keys of the statements that can still matter. No later arrival can make
    another one matter again, so the rest may be deleted.
    """

    verdicts: dict[str, tuple[Verdict, Statement]]
    review: Statement | None
    needed: set[str]


def resolve(statements: Sequence[Statement], names: Names) -> Resolution:
    """Work out which verdicts stand, from all the statements about one item."""
    latest: dict[str, tuple[Verdict, Statement]] = {}
    statements = sorted(statements, key=precedence)
    for statement in statements:
        said = statement.labels, statement.not_labels, statement.retract
        for verdict, named in zip(Verdict, said, strict=True):
            for name in map(label_id, named):
                held = latest.get(name)
                if not held or (statement.ts, verdict) >= (held[1].ts, held[0]):
                    latest[name] = verdict, statement
    reviews = _newest(s for s in statements if s.complete)
    replacements = _newest(s for s in statements if s.replace)
    reviewed_without, replaced_without = _Omissions(reviews), _Omissions(replacements)

    verdicts: dict[str, tuple[Verdict, Statement]] = {}
    for label, name in _standing(latest, names):
        verdict, statement = latest[name]
        if verdict is Verdict.YES:
            if reviewed_without.since(name, statement.ts):
                continue
            if replaced_without.since(name, statement.ts):
                verdict = Verdict.CLEARED
        elif verdict is Verdict.CLEARED and reviewed_without.since(name, statement.ts + 1):
            continue
        # Two labels that were merged hold for every item that either held for.
        if label not in verdicts or verdict <= verdicts[label][0]:
            verdicts[label] = verdict, statement

    needed = [*(statement for _, statement in latest.values()), *reviews, *replacements]
    # Later corrections reuse the newest content, also once the join window has passed.
    holders = {s.snapshot.order: s for s in statements if s.snapshot}
    needed += [holders[max(holders)]] if holders else []
    return Resolution(verdicts, reviews[-1] if reviews else None, {s.key for s in needed})


def precedence(statement: Statement) -> tuple:
    """Return a sort key by time. Of a statement joined twice, the better content comes last."""
    return (
        statement.ts,
        statement.snapshot.fit(statement.ts) if statement.snapshot else (),
        statement.key,
    )


def _standing(
    latest: Mapping[str, tuple[Verdict, Statement]], names: Names
) -> Iterator[tuple[str, str]]:
    """Yield (label, name), oldest first, for each verdict that no other name has overruled.

    A verdict overrules an earlier one only if both names meant one label when it was given.
    """
    groups = defaultdict(list)
    for name, (verdict, statement) in latest.items():
        groups[names.of(name)].append(((statement.ts, verdict, precedence(statement)), name))
    for label, group in groups.items():
        group.sort()
        for place, (_, name) in enumerate(group, 1):
            if all(names.of(name, ts) != names.of(x, ts) for (ts, *_), x in group[place:]):
                yield label, name


def _newest(statements: Iterable[Statement]) -> list[Statement]:
    statements = list(statements)
    ts = max((statement.ts for statement in statements), default=0)
    return [statement for statement in statements if statement.ts == ts]


class _Omissions:
    """The labels that whole-list statements, all of one time, leave out."""

    def __init__(self, statements: list[Statement]) -> None:
        self._lists = [(s.ts, set(map(label_id, s.labels))) for s in statements]

    def since(self, label: str, ts: int) -> bool:
        return any(at >= ts and label not in listed for at, listed in self._lists)
