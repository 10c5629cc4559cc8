"""A label's head, a `Table` of heads, and the tags that a table gives items."""

import hashlib
import math
import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from sin.content import Content, Sparse
from sin.labels import NO_RULES, Rules

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Head:
    """All that SIN needs to tag with one label.

    A model for any domain also scores an item's best part against each of the `probes`, and the
    `terms` that it holds. The fields' names are also those of the records in the heads topic.
    """

    label: str
    weights: NDArray[np.float32]
    bias: float
    mention: float
    threshold: float  # or zero, if the table chooses it
    probes: NDArray[np.float32] | None = None  # all in a row
    probe_weights: NDArray[np.float32] | None = None
    terms: NDArray[np.int32] | None = None
    term_weights: NDArray[np.float32] | None = None
    called: str | None = None  # the name whose mention counts, if not `label`
    group: str | None = None  # an item gets at most one tag of a group
    # What the built-in learner fits all labels to: the name, then examples, all end to end.
    examples: NDArray[np.float16] | None = None
    example_keys: NDArray[np.int64] | None = None
    example_terms: NDArray[np.int32] | None = None
    example_sizes: NDArray[np.int32] | None = None  # how many of those terms each has
    facts: NDArray[np.float32] | None = None  # how far this head can be trusted
    # The `verdict_keys` of the contents that people have said yes and no to.
    confirmed: NDArray[np.int64] | None = None
    denied: NDArray[np.int64] | None = None
    rules: Rules = NO_RULES
    believed: NDArray[np.int64] | None = None  # those of a teacher's yeses, which are no verdicts

    @property
    def positives(self) -> NDArray[np.int64]:
        """The `verdict_keys` of the positives that the head was learnt from."""
        known = (keys for keys in (self.confirmed, self.believed) if keys is not None)
        return np.concatenate([np.empty(0, np.int64), *known])


@dataclass(frozen=True, eq=False)
class Shots:
    """A label's head in exclusive mode, where labels compete: (rows, width) unit vectors."""

    label: str
    names: NDArray[np.float32]  # one row, or none
    positives: NDArray[np.float32]
    negatives: NDArray[np.float32]
    tokens: Sequence[Sequence[int]] = ()  # of the texts that MGIMN matches against
    threshold: float | None = None  # the least score of a tag, if a person has set one
    confirmed: NDArray[np.int64] | None = None  # as in `Head`
    denied: NDArray[np.int64] | None = None
    rules: Rules = NO_RULES


@dataclass(frozen=True, eq=False)
class Unlearnt:
    """The head of a label that no model scores. Only its rules and verdicts give its tag."""

    label: str
    group: str | None = None
    threshold: float | None = None  # which has no effect until the label is learnt
    confirmed: NDArray[np.int64] | None = None  # as in `Head`
    denied: NDArray[np.int64] | None = None
    rules: Rules = NO_RULES


AnyHead: TypeAlias = Head | Shots | Unlearnt


class Rule(IntEnum):
    """What decided a tag in place of the model. The first four are in the order of strength."""

    ALWAYS = 1
    NEVER = 2
    NO = 3
    YES = 4
    CHILD = 5
    FALLBACK = 6


_RULE_NAMES = {x: x.name.lower() for x in (Rule.ALWAYS, Rule.NEVER, Rule.CHILD, Rule.FALLBACK)}


class Tag(NamedTuple):
    label: str
    score: float


@dataclass(frozen=True)
class Tagged:
    """An item's tags, best first; every label's score if asked for; whether the text was cut."""

    tags: list[Tag]
    scores: dict[str, float] | None = None
    truncated: bool = False
    unreadable: bool = False  # in a script that the encoder does not know
    rules: dict[str, str] = field(default_factory=dict)  # by tag: always, child or fallback

    def best(self, count: int) -> "Tagged":
        """Keep only so many tags."""
        tags = self.tags[:count]
        return replace(
            self, tags=tags, rules={x: self.rules[x] for x, _ in tags if x in self.rules}
        )


class _RuledTag(NamedTuple):
    label: str
    score: float
    rule: str | None = None


class EmittedTags(NamedTuple):
    """The tags of many items in a row, each item's best first."""

    columns: NDArray[np.intp]
    scores: NDArray[np.float32]
    spans: list[tuple[int, int]]  # for each item, where its tags start and end
    rules: dict[int, str]  # by a tag's place, the rule that gave it


@dataclass(frozen=True, eq=False)
class Decisions:
    """Every item's score for every label, and which are tags. Unpacks as the first three fields."""

    scores: NDArray[np.float32]  # (items, labels)
    emitted: NDArray[np.bool_]  # (items, labels)
    cut: list[bool]  # for each item, whether its end went unread
    rules: NDArray[np.int8] | None = None  # (items, labels): a `Rule`, or 0 for the model

    def __iter__(self) -> Iterator[Any]:
        return iter((self.scores, self.emitted, self.cut))

    def rule(self, row: int, column: int) -> str | None:
        """Name the rule that gave or withheld a tag, if one did."""
        return None if self.rules is None else _RULE_NAMES.get(self.rules[row, column])

    def emitted_tags(self) -> EmittedTags:
        """List the emitted tags, item by item and best first."""
        places = np.flatnonzero(self.emitted & (self.scores > 0))
        rows, columns = np.divmod(places, max(self.scores.shape[1], 1))
        scores = self.scores[rows, columns]
        # Positive floats are ordered like their bits, so one sort does for the row and the score.
        order = np.argsort((rows << 32) - scores.astype(np.float32).view(np.int32), kind="stable")
        bounds = np.searchsorted(rows, np.arange(len(self.cut) + 1))
        codes = np.empty(0) if self.rules is None else self.rules[rows, columns][order]
        ruled = (x for x in np.flatnonzero(codes).tolist() if codes[x] in _RULE_NAMES)
        rules = {place: _RULE_NAMES[codes[place]] for place in ruled}
        return EmittedTags(columns[order], scores[order], list(pairwise(bounds.tolist())), rules)

    def tagged(self, labels: Sequence[str], with_scores: bool) -> Iterator[Tagged]:
        """Yield a result for each item. `labels` name the columns."""
        for tags, every, cut in self.by_item(labels, with_scores, _RuledTag, np.ndarray.tolist):
            rules = {tag.label: tag.rule for tag in tags if tag.rule}
            yield Tagged([Tag(tag.label, tag.score) for tag in tags], every, cut, rules=rules)

    def by_item(
        self,
        labels: Sequence[str],
        with_scores: bool,
        as_tag: Callable[..., T],
        as_floats: Callable[[NDArray[np.float32]], list[float]],
    ) -> Iterator[tuple[list[T], dict[str, float] | None, bool]]:
        """Yield each item's tags, scores and truncation, converted to the caller's types.

        `as_tag` takes a label and a score, and as `rule` the name of a rule that gave the tag.
        """
        columns, scores, spans, rules = self.emitted_tags()
        names, floats = [labels[x] for x in columns.tolist()], as_floats(scores)
        tags = list(map(as_tag, names, floats))
        for place, rule in rules.items():
            tags[place] = as_tag(names[place], floats[place], rule=rule)
        for row, (start, end) in enumerate(spans):
            every = None
            if with_scores:
                every = dict(zip(labels, as_floats(self.scores[row]), strict=True))
            yield tags[start:end], every, self.cut[row]


class Reasons(NamedTuple):
    """What one score is made of. A table gives one of the two, if a model made it."""

    levels: dict[str, float] | None  # they add up to the score's logit
    factors: dict[str, float] | None  # they multiply to the score


class Table(Protocol):
    """A fixed set of heads, in the order of their `labels`."""

    labels: list[str]

    def decide(self, contents: Sequence[Content]) -> Decisions:
        """Score every item against every label, and choose the tags."""

    def threshold(self, column: int) -> float | None:
        """Give the least score at which a label is emitted, or None if competition decides."""

    def explain(self, content: Content, column: int) -> Reasons:
        """Break down the score that `decide` gives this item for this label."""


def columns_by_group(heads: Sequence[Head]) -> list[list[int]]:
    """List the indices of each group's heads."""
    columns = defaultdict(list)
    for column, head in enumerate(heads):
        if head.group is not None:
            columns[head.group].append(column)
    return list(columns.values())


def verdict_keys(contents: Sequence[Content]) -> NDArray[np.int64]:
    """Hash each content to 64 bits, quickly enough to do so for every item of a stream."""
    return np.frombuffer(b"".join(map(_verdict_key, contents)), "<i8")


def _verdict_key(content: Content) -> bytes:
    if isinstance(content, str):
        return hashlib.blake2b(content.strip().encode(), digest_size=8).digest()
    # An exact sum with irrational weights is the same for a vector's sparse and dense forms.
    indices, values = content if isinstance(content, Sparse) else (range(len(content)), content)
    return struct.pack("<d", math.fsum(map(operator.mul, map(_irrational, indices), values)))


@lru_cache(2**16)
def _irrational(index: int) -> float:
    return math.sqrt(index + math.pi) / 2**64  # so small that no sum overflows


class Verdicts:
    """What people have said of exact contents, which overrules the model."""

    def __init__(self, heads: Sequence[AnyHead]) -> None:
        """`heads` are in the order of a table's columns."""
        none = np.empty(0, np.int64)
        sides = [none if x is None else x for head in heads for x in (head.denied, head.confirmed)]
        keys = np.concatenate([none, *sides])
        order = np.argsort(keys)
        owners = np.repeat(np.arange(len(sides)), list(map(len, sides)))[order]
        self._keys, (self._columns, self._said) = keys[order], np.divmod(owners, 2)

    def find(self, contents: Sequence[Content]) -> Iterator[tuple[int, int, Rule]]:
        """Yield the row, the column and the yes or no of each verdict on these contents."""
        if not len(self._keys):
            return
        keys = verdict_keys(contents)
        starts, ends = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
        for row in np.flatnonzero(starts < ends).tolist():
            for place in range(starts[row], ends[row]):
                yield row, int(self._columns[place]), Rule.YES if self._said[place] else Rule.NO


def with_settings(head: AnyHead, name: str | None, threshold: float | None) -> AnyHead:
    """Give a head the name and the threshold that a person set. None keeps the model's own."""
    if name is not None:
        head = replace(head, label=name)
    return head if threshold is None else replace(head, threshold=threshold)
