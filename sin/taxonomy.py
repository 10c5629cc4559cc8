"""What people have laid down about labels: parents, patterns, fallbacks and verdicts.

Start at `Taxonomy.apply`, which turns a model's decisions into an item's tags.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import re2
from numpy.typing import NDArray
from scipy.special import expit, logit

from sin.content import Content
from sin.errors import SinError
from sin.heads import AnyHead, Decisions, Rule, Verdicts

log = logging.getLogger(__name__)

MAX_PATTERN_CHARS = 2_000
_MOST_INSTRUCTIONS = 10_000  # of one pattern's program, which bound its time for each character
_RE2 = re2.Options()
_RE2.log_errors, _RE2.max_mem = False, 64 << 20
# What is added to a score, so that a pattern's tag beats the model's, and a person's beats both.
_BY_PATTERN, _BY_PERSON = 2, 4
# A parent's logit is its own and its children's, less a little since their errors add up.
_OWN_WEIGHT, _DISCOUNT = 0.6, 0.25
_COVERED = 0.9  # of a parent's examples, from which its children are taken to cover it
_TINY = 1e-7


def check_pattern(pattern: str) -> None:
    """Raise `SinError` unless RE2 can search for the pattern at a bounded cost."""
    if len(pattern) > MAX_PATTERN_CHARS:
        raise SinError(f"a pattern has {len(pattern)} characters; the limit is {MAX_PATTERN_CHARS}")
    try:
        size = re2.compile(_as_bytes(pattern), _RE2).programsize
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise SinError(f"{pattern!r:.80} is not a pattern in RE2's syntax: {cause:.100}") from None
    if size > _MOST_INSTRUCTIONS:
        raise SinError(f"the pattern {pattern!r:.80} is too complex: lower its counts in braces")


def lineage(label: str, parents: Mapping[str, str]) -> Iterator[str]:
    """Yield a label's ancestors, nearest first. `parents` must hold no circle."""
    while label in parents:
        yield (label := parents[label])


def without_circles(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map children to parents, leaving out each link that would close a circle of earlier ones."""
    parents: dict[str, str] = {}
    for child, parent in links:
        if child != parent and child not in lineage(parent, parents):
            parents[child] = parent
    return parents


def check_tree(parents: Mapping[str, str]) -> None:
    """Raise `SinError` if a label would be its own ancestor."""
    kept = without_circles(parents.items())
    for child, parent in parents.items():
        if child not in kept:
            circle = " > ".join(map(repr, reversed([child, parent, *lineage(parent, kept)])))
            raise SinError(f"the parents would form a circle, {circle}: clear one of them")


def levels(heads: Sequence[AnyHead]) -> list[list[AnyHead]]:
    """Split heads into the sets that are scored together, of which none holds a label's ancestor.

    There is one for each depth that has a parent, from the top, with the leaves above that depth.
    The last is that of all leaves, so it is what would be scored if there were no parents.
    """
    parents = {key for head in heads for key in head.rules.ancestors}
    leaves = [head for head in heads if head.rules.key not in parents]
    depths = sorted({head.rules.depth for head in heads if head.rules.key in parents})
    upper = [
        [x for x in heads if x.rules.depth == depth] + [x for x in leaves if x.rules.depth < depth]
        for depth in depths
    ]
    return [*upper, leaves]


class Family(NamedTuple):
    """The columns of a learnt parent, and of the learnt labels below it."""

    parent: int
    children: list[int]
    descendants: list[int]
    covered: bool  # whether an item of the parent is taken to be of some child

    def reconcile(self, scores: NDArray[np.float32]) -> None:
        """Let the parent and its children correct each other's (items, labels) scores, in place.

        The children share out what both say of the parent. Unless they cover it, a sure parent
        cannot raise them, nor can they lower it.
        """
        own = scores[:, self.parent].astype(float)
        of_any = 1 - (1 - scores[:, self.children].astype(float)).prod(1)
        own, of_any = (x.clip(_TINY, 1 - _TINY) for x in (own, of_any))
        both = expit(_OWN_WEIGHT * logit(own) + (1 - _OWN_WEIGHT) * logit(of_any) - _DISCOUNT)
        both = both if self.covered else np.maximum(both, own)
        factor = (both / of_any).clip(max=None if self.covered else 1)
        scores[:, self.descendants] = (scores[:, self.descendants] * factor[:, None]).clip(max=1)
        scores[:, self.parent] = both


def families(learnt: Mapping[int, AnyHead], past_labels: Collection[str]) -> list[Family]:
    """List the families among heads by column, deepest first. Parents' columns must come first."""
    column_of = {head.rules.key: column for column, head in learnt.items()}
    children, descendants = defaultdict(list), defaultdict(list)
    for column, head in learnt.items():
        above = [column_of[key] for key in head.rules.ancestors if key in column_of]
        for ancestor in above:
            descendants[ancestor].append(column)
        children[above[0] if above else None].append(column)
    found = []
    for parent, below in sorted(descendants.items(), reverse=True):
        own, *theirs = (np.asarray(learnt[x].confirmed) for x in (parent, *below))
        covered = np.isin(own, np.concatenate(theirs)).sum() >= _COVERED * max(len(own), 1)
        is_past = learnt[parent].rules.key in past_labels  # it knows more than its examples
        found.append(Family(parent, children[parent], below, bool(covered) and not is_past))
    return found


class _Fallback(NamedTuple):
    """The columns that decide whether an item gets a fallback."""

    path: list[int]  # its own, then its ancestors'
    rivals: list[int]  # any tag of which rules it out
    within: int | None  # its parent, if that has other children: the item must have this tag


class Taxonomy:
    """The rules of some heads, which are in the order of a table's columns, parents first.

    If `exclusive`, all labels are one group. Those that are `muted` compete, but tag nothing.
    """

    def __init__(self, heads: Sequence[AnyHead], exclusive: bool, muted: Collection[str]) -> None:
        self._verdicts = Verdicts(heads)
        self._live = np.array([head.label not in muted for head in heads], bool)
        column_of = {head.rules.key: column for column, head in enumerate(heads)}
        self._above = [[column_of[x] for x in h.rules.ancestors if x in column_of] for h in heads]
        below = defaultdict(list)
        for column in np.flatnonzero(self._live).tolist():
            for ancestor in self._above[column]:
                below[ancestor].append(column)
        self._below = dict(below)  # the descendants of each parent, but for muted ones

        self._group_of = ["" if exclusive else getattr(head, "group", None) for head in heads]
        tiers = defaultdict(list)  # a label does not compete with an ancestor in its group
        for column, group in enumerate(self._group_of):
            if group is not None:
                tier = sum(self._group_of[x] == group for x in self._above[column])
                tiers[tier, group].append(column)
        self._groups = [columns for _, columns in sorted(tiers.items())]

        catching = (x for x, head in enumerate(heads) if head.rules.fallback and self._live[x])
        narrow_first = sorted(catching, key=lambda x: (-len(self._above[x]), not self._group_of[x]))
        self._fallbacks = list(map(self._fallback, narrow_first))
        patterns = (
            (pattern, column, rule)
            for column, head in enumerate(heads)
            for pattern, rule in ((head.rules.always, Rule.ALWAYS), (head.rules.never, Rule.NEVER))
            if pattern
        )
        self._searches = _compiled(tuple(patterns))

    def apply(self, contents: Sequence[Content], decisions: Decisions) -> Decisions:
        """Overrule the model by `always`, that by `never`, and that by verdicts. Works in place.

        Then a tag brings its parents, a group keeps its best tag, and fallbacks catch the rest.
        """
        scores, emitted, cut = decisions
        # Within a cell, the order of `Rule` makes the strongest word the last to be written.
        said = sorted([*self._matches(contents), *self._verdicts.find(contents)])
        rules = (
            np.zeros(scores.shape, np.int8) if said or any(self._above) or self._fallbacks else None
        )
        if rules is not None:
            for row, column, rule in said:
                rules[row, column] = rule
            rows = slice(None) if any(self._above) else sorted({row for row, *_ in said})
            scores[rows], emitted[rows], rules[rows] = self._settled(
                scores[rows], emitted[rows], rules[rows]
            )
            for fallback in self._fallbacks:
                self._catch(fallback, scores, emitted, rules)
        emitted &= self._live
        return Decisions(scores, emitted, cut, rules)

    def _matches(self, contents: Sequence[Content]) -> Iterator[tuple[int, int, Rule]]:
        """Yield the row, the column and the rule of each pattern that a text holds."""
        for search, owners in self._searches:
            for row, content in enumerate(contents):
                if isinstance(content, str) and (found := search.Match(_as_bytes(content))):
                    yield from ((row, owners[x][0], owners[x][1]) for x in found)

    def _settled(
        self, scores: NDArray[np.float32], emitted: NDArray[np.bool_], rules: NDArray[np.int8]
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.int8]]:
        """Make the tags obey the rules, the tree and the groups. All are (items, labels)."""
        confirmed, matched, barred = rules == Rule.YES, rules == Rule.ALWAYS, _forbids(rules)
        for parent, below in self._below.items():
            barred[:, below] |= barred[:, [parent]]
        own = np.where(confirmed, _BY_PERSON, (scores * emitted + _BY_PATTERN * matched) * ~barred)
        claims = own.copy()
        for parent, below in self._below.items():
            claims[:, parent] = own[:, [parent, *below]].max(1)
        for columns in self._groups:
            rivals = claims[:, columns]
            lost = (rivals < _BY_PERSON) & (rivals.argmax(1)[:, None] != np.arange(len(columns)))
            claims[:, columns] *= ~lost
            for place, column in enumerate(columns):
                if column in self._below:
                    claims[:, self._below[column]] *= ~lost[:, [place]]

        kept = (own > 0) & (claims > 0)
        scores = np.where(kept & (confirmed | matched), np.float32(1), scores * ~barred)
        emitted, of_tags = kept.copy(), scores * kept
        for parent, below in self._below.items():
            best = of_tags[:, below].max(1)
            rules[(best > 0) & ~kept[:, parent], parent] = Rule.CHILD
            emitted[:, parent] |= best > 0
            scores[:, parent] = np.maximum(scores[:, parent], best)
        return scores, emitted, rules

    def _fallback(self, column: int) -> _Fallback:
        path = [column, *self._above[column]]
        family = {*path, *self._below.get(column, ())}
        others = (x for other, x in enumerate(self._above) if other != column)
        within = path[1] if path[1:] and any(x[:1] == path[1:2] for x in others) else None
        groups = {self._group_of[x] for x in path} - {None}
        rivals = {x for x, group in enumerate(self._group_of) if group in groups}
        if self._group_of[column] is None:
            rivals.update(range(len(self._live)) if within is None else self._below[within])
        return _Fallback(path, [x for x in rivals - family if self._live[x]], within)

    def _catch(
        self,
        fallback: _Fallback,
        scores: NDArray[np.float32],
        emitted: NDArray[np.bool_],
        rules: NDArray[np.int8],
    ) -> None:
        """Give a fallback to the items without a rival's tag. The model gives it to no others."""
        (column, *_), rivals, within = fallback
        taken = emitted[:, rivals].any(1)
        if column not in self._below:
            emitted[taken & (rules[:, column] == 0), column] = False
        caught = ~(taken | emitted[:, column] | _forbids(rules[:, fallback.path]).any(1))
        score = np.ones(len(scores)) if within is None else (scores * emitted)[:, within]
        caught &= score > 0
        for each in fallback.path:
            rules[caught & ~emitted[:, each], each] = Rule.CHILD
            emitted[caught, each] = True
            scores[caught, each] = np.maximum(scores[caught, each], score[caught])
        scores[caught, column], rules[caught, column] = score[caught], Rule.FALLBACK


def _forbids(rules: NDArray[np.int8]) -> NDArray[np.bool_]:
    return (rules == Rule.NEVER) | (rules == Rule.NO)


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="replace")


@lru_cache(4)  # since a table is built again after each change to any label
def _compiled(
    patterns: tuple[tuple[str, int, Rule], ...],
) -> list[tuple[re2.Set, list[tuple[int, Rule]]]]:
    """Compile patterns into one set, with their columns and rules. Too many make several sets."""
    search, owners = re2.Set.SearchSet(_RE2), []
    for pattern, column, rule in patterns:
        try:
            check_pattern(pattern)
        except SinError as error:  # another program wrote it to the cluster
            log.warning("A pattern is left out: %s", error)
            continue
        search.Add(_as_bytes(pattern))
        owners.append((column, rule))
    try:
        search.Compile()
    except re2.error:
        half = len(patterns) // 2
        return _compiled(patterns[:half]) + _compiled(patterns[half:])
    return [(search, owners)] if owners else []
