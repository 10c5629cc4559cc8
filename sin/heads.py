"""A label's head, a `Table` of heads, and the tags that a table gives items."""

import hashlib
import math
import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, starmap
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from sin.content import Content, Sparse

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


class EmittedTags(NamedTuple):
    """The tags of many items in a row, each item's best first."""

    columns: NDArray[np.intp]
    scores: NDArray[np.float32]
    spans: list[tuple[int, int]]  # for each item, where its tags start and end


class Decisions(NamedTuple):
    """Every item's score for every label, and which of them are emitted as tags."""

    scores: NDArray[np.float32]  # (items, labels)
    emitted: NDArray[np.bool_]  # (items, labels)
    cut: list[bool]  # for each item, whether its end went unread

    def emitted_tags(self) -> EmittedTags:
        """List the emitted tags, item by item and best first."""
        places = np.flatnonzero(self.emitted & (self.scores > 0))
        rows, columns = np.divmod(places, max(self.scores.shape[1], 1))
        scores = self.scores[rows, columns]
        # Positive floats are ordered like their bits, so one sort does for the row and the score.
        order = np.argsort((rows << 32) - scores.astype(np.float32).view(np.int32), kind="stable")
        bounds = np.searchsorted(rows, np.arange(len(self.cut) + 1))
        return EmittedTags(columns[order], scores[order], list(pairwise(bounds.tolist())))

    def tagged(self, labels: Sequence[str], with_scores: bool) -> Iterator[Tagged]:
        """Yield a result for each item. `labels` name the columns."""
        return starmap(Tagged, self.by_item(labels, with_scores, Tag, np.ndarray.tolist))

    def by_item(
        self,
        labels: Sequence[str],
        with_scores: bool,
        as_tag: Callable[[str, float], T],
        as_floats: Callable[[NDArray[np.float32]], list[float]],
    ) -> Iterator[tuple[list[T], dict[str, float] | None, bool]]:
        """Yield each item's tags, scores and truncation, converted to the caller's types."""
        columns, scores, spans = self.emitted_tags()
        tags = list(map(as_tag, map(labels.__getitem__, columns.tolist()), as_floats(scores)))
        for row, (start, end) in enumerate(spans):
            every = None
            if with_scores:
                every = dict(zip(labels, as_floats(self.scores[row]), strict=True))
            yield tags[start:end], every, self.cut[row]


class Reasons(NamedTuple):
    """What one score is made of. A table gives one of the two."""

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
    return math.sqrt(index + math.pi)


class Verdicts:
    """What people have said of exact contents, which overrules the model."""

    def __init__(self, heads: Sequence[Head | Shots], exclusive: bool) -> None:
        """`heads` are in the order of a table's columns. If `exclusive`, they are one group."""
        none = np.empty(0, np.int64)
        sides = [none if x is None else x for head in heads for x in (head.denied, head.confirmed)]
        keys = np.concatenate([none, *sides])
        order = np.argsort(keys)
        owners = np.repeat(np.arange(len(sides)), list(map(len, sides)))[order]
        self._keys, (self._columns, self._said) = keys[order], np.divmod(owners, 2)
        self._groups = np.array(["" if exclusive else getattr(x, "group", "") for x in heads])

    def apply(self, contents: Sequence[Content], decisions: Decisions) -> None:
        """Give each known content its verdicts, in place. A confirmed tag fills its group."""
        if not len(self._keys):
            return
        keys = verdict_keys(contents)
        starts, ends = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
        for row in np.flatnonzero(starts < ends):
            found = slice(starts[row], ends[row])
            columns, said = self._columns[found], self._said[found]
            for group in set(self._groups[columns[said > 0]]) - {None}:
                decisions.emitted[row, self._groups == group] = False
            decisions.scores[row, columns] = decisions.emitted[row, columns] = said


def with_settings(head: Head | Shots, name: str | None, threshold: float | None) -> Head | Shots:
    """Give a head the name and the threshold that a person set. None keeps the model's own."""
    if name is not None:
        head = replace(head, label=name)
    return head if threshold is None else replace(head, threshold=threshold)


def with_muted(table: Table, muted: Collection[str]) -> Table:
    """Keep the labels of these names from being emitted. They are still scored, and compete."""
    return _MutedTable(table, muted) if muted else table


class _MutedTable:
    def __init__(self, table: Table, muted: Collection[str]) -> None:
        self.labels, self._table = table.labels, table
        self._live = np.array([label not in muted for label in table.labels], bool)

    def decide(self, contents: Sequence[Content]) -> Decisions:
        decisions = self._table.decide(contents)
        return decisions._replace(emitted=decisions.emitted & self._live)

    def threshold(self, column: int) -> float | None:
        return self._table.threshold(column)

    def explain(self, content: Content, column: int) -> Reasons:
        return self._table.explain(content, column)
