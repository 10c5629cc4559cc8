"""What all the statements about one item add up to, in whatever order they came."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from sin.labels import label_id
from topics.records import Statement


class Verdict(IntEnum):
    """At equal times the highest wins."""

    YES = 0
    NO = 1
    CLEARED = 2


@dataclass(frozen=True)
class Resolution:
    """`review` is the latest `complete` statement: it speaks for labels without a verdict.

    `needed` holds the keys of the statements that can still matter. No later arrival can make
    another one matter again, so the rest may be deleted.
    """

    verdicts: dict[str, tuple[Verdict, Statement]]
    review: Statement | None
    needed: set[str]


def resolve(statements: Sequence[Statement]) -> Resolution:
    latest: dict[str, tuple[Verdict, Statement]] = {}
    statements = sorted(statements, key=_precedence)
    for statement in statements:
        said = statement.labels, statement.not_labels, statement.retract
        for verdict, names in zip(Verdict, said, strict=True):
            for label in map(label_id, names):
                held = latest.get(label)
                if not held or (statement.ts, verdict) >= (held[1].ts, held[0]):
                    latest[label] = verdict, statement
    reviews = _newest(s for s in statements if s.complete)
    replacements = _newest(s for s in statements if s.replace)
    reviewed_without, replaced_without = _Omissions(reviews), _Omissions(replacements)

    verdicts = {}
    for label, (verdict, statement) in latest.items():
        if verdict is Verdict.YES:
            if reviewed_without.since(label, statement.ts):
                continue
            if replaced_without.since(label, statement.ts):
                verdict = Verdict.CLEARED
        elif verdict is Verdict.CLEARED and reviewed_without.since(label, statement.ts + 1):
            continue
        verdicts[label] = verdict, statement

    needed = [*(statement for _, statement in latest.values()), *reviews, *replacements]
    # Later corrections reuse the newest content, also once the join window has passed.
    holders = {s.snapshot.order: s for s in statements if s.snapshot}
    needed += [holders[max(holders)]] if holders else []
    return Resolution(verdicts, reviews[-1] if reviews else None, {s.key for s in needed})


def _precedence(statement: Statement) -> tuple:
    """Of one statement joined twice, the one with the more fitting content comes last."""
    return (
        statement.ts,
        statement.snapshot.fit(statement.ts) if statement.snapshot else (),
        statement.key,
    )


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
