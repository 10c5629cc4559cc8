"""What all the statements about one item add up to, in whatever order they came."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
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

    `needed` holds the keys of the statements that can still matter. Only a revert can make
    another one matter again.

    `answers` has a teacher's last answer for each label, whether or not it is overruled.
    """

    verdicts: dict[str, tuple[Verdict, Statement]]
    review: Statement | None
    needed: set[str]
    answers: dict[str, tuple[Verdict, Statement]] = field(default_factory=dict)

    def overrules_answer(self, label: str) -> bool:
        """Tell whether a person has judged the item, or taken the teacher's answer back."""
        if label not in self.verdicts:
            return self.review is not None
        verdict, said = self.verdicts[label]
        return verdict is not Verdict.CLEARED or said.ts >= self.answers[label][1].ts


def resolve(
    statements: Sequence[Statement], names: Names, silent: Mapping[str, Set[str]] = {}
) -> Resolution:
    """Work out which verdicts stand, from all the statements about one item.

    `silent` has, by a statement's key, the normalised names for which it was reverted.
    """
    statements = sorted(statements, key=precedence)
    of_teachers = _latest_by_feed([s for s in statements if s.sin_weight is not None], silent)
    answers = {names.of(x): said for (x, _), said in sorted(of_teachers.items(), key=_claim_order)}
    statements = [s for s in statements if s.sin_weight is None]
    by_feed = _latest_by_feed(statements, silent)
    reviews = _WholeLists([s for s in statements if s.complete], silent)
    replacements = {
        feed: _WholeLists([s for s in statements if s.replace and s.feed == feed], silent)
        for feed in {s.feed for s in statements if s.replace}
    }

    def is_replaced(name: str, said: Statement) -> bool:
        # Earlier releases stored no source, so such a statement may be any feed's.
        feeds = {None, said.feed} if said.source or said.feed else replacements
        return any(replacements[x].omit(name, said.ts) for x in feeds if x in replacements)

    latest: dict[str, tuple[Verdict, Statement]] = {}
    for (name, feed), (verdict, statement) in sorted(by_feed.items(), key=_claim_order):
        own = replacements.get(feed) if feed and verdict is Verdict.YES else None
        # A yes that its feed has withdrawn leaves standing what others had said.
        if not (own and own.omit(name, statement.ts) and name in latest):
            latest[name] = verdict, statement

    verdicts: dict[str, tuple[Verdict, Statement]] = {}
    for label, name in _standing(latest, names):
        verdict, statement = latest[name]
        if verdict is Verdict.YES:
            if reviews.omit(name, statement.ts):
                continue
            if is_replaced(name, statement):
                verdict = Verdict.CLEARED
        elif verdict is Verdict.CLEARED and reviews.omit(name, statement.ts + 1):
            continue
        # Two labels that were merged hold for every item that either held for.
        if label not in verdicts or verdict <= verdicts[label][0]:
            verdicts[label] = verdict, statement

    review = reviews.newest[-1] if reviews.newest else None
    for name, others in reviews.without_silent.items():
        if review and not others:
            verdicts.setdefault(names.of(name), (Verdict.CLEARED, review))

    needed = [statement for _, statement in (*by_feed.values(), *of_teachers.values())]
    needed += [s for lists in (reviews, *replacements.values()) for s in lists.needed()]
    # Later corrections reuse the newest content, also once the join window has passed.
    holders = {s.snapshot.order: s for s in statements if s.snapshot}
    needed += [holders[max(holders)]] if holders else []
    return Resolution(verdicts, review, {s.key for s in needed}, answers)


def along_tree(resolution: Resolution, ancestors: Mapping[str, Sequence[str]]) -> Resolution:
    """Make each yes one for the label's ancestors too, unless a later no to one overrules it."""
    own = resolution.verdicts
    verdicts = dict(own)
    children = (x for x in own if x in ancestors and own[x][0] is Verdict.YES)
    for label in sorted(children, key=lambda x: precedence(own[x][1])):
        (verdict, statement), above = own[label], ancestors[label]
        if any(own[x][0] is Verdict.NO and own[x][1].ts > statement.ts for x in own.keys() & above):
            verdicts[label] = Verdict.CLEARED, statement
            continue
        for ancestor in above:
            if ancestor not in verdicts or verdicts[ancestor][0] is not Verdict.YES:
                verdicts[ancestor] = verdict, statement
    return replace(resolution, verdicts=verdicts)


def precedence(statement: Statement) -> tuple:
    """Return a sort key by time. Of a statement joined twice, the better content comes last."""
    return (
        statement.ts,
        statement.snapshot.fit(statement.ts) if statement.snapshot else (),
        statement.key,
    )


_Claim = tuple[tuple[str, str | None], tuple[Verdict, Statement]]


def _latest_by_feed(
    statements: Sequence[Statement], silent: Mapping[str, Set[str]]
) -> dict[tuple[str, str | None], tuple[Verdict, Statement]]:
    """Find each feed's last word on each name. All that came through no feed count as one."""
    latest: dict[tuple[str, str | None], tuple[Verdict, Statement]] = {}
    for statement in statements:
        said = statement.labels, statement.not_labels, statement.retract
        for verdict, named in zip(Verdict, said, strict=True):
            for name in set(map(label_id, named)).difference(silent.get(statement.key, ())):
                held = latest.get((name, statement.feed))
                if not held or (statement.ts, verdict) >= (held[1].ts, held[0]):
                    latest[name, statement.feed] = verdict, statement
    return latest


def _claim_order(claim: _Claim) -> tuple:
    verdict, statement = claim[1]
    return statement.ts, verdict, precedence(statement)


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


class _WholeLists:
    """The newest of the statements that speak for all labels, and which labels they leave out."""

    def __init__(self, statements: list[Statement], silent: Mapping[str, Set[str]]) -> None:
        self.newest = _newest(statements)
        self.without_silent = {
            name: _newest(s for s in statements if name not in silent.get(s.key, ()))
            for statement in self.newest
            for name in silent.get(statement.key, ())
        }
        self._listed = {s.key: set(map(label_id, s.labels)) for s in self.needed()}

    def needed(self) -> list[Statement]:
        return [*self.newest, *(s for each in self.without_silent.values() for s in each)]

    def omit(self, name: str, since: int) -> bool:
        lists = self.without_silent.get(name, self.newest)
        return any(s.ts >= since and name not in self._listed[s.key] for s in lists)
