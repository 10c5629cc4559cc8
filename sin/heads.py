"""A label's head, a `Table` of heads, and the tags that a table gives items."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from sin.content import Content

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
    threshold: float
    probes: NDArray[np.float32] | None = None  # all in a row
    probe_weights: NDArray[np.float32] | None = None
    terms: NDArray[np.int32] | None = None
    term_weights: NDArray[np.float32] | None = None
    called: str | None = None  # the name whose mention counts, if not `label`
    group: str | None = None  # an item gets at most one tag of a group
    # What a model for any domain needs of a label in a group. Each holds its rows end to end.
    shots: NDArray[np.float32] | None = None  # the name, then positives
    rejected: NDArray[np.float32] | None = None
    standing: NDArray[np.float32] | None = None  # how far the group can trust this head
    bar: float | None = None  # the logit of the model's own threshold


@dataclass(frozen=True, eq=False)
class Shots:
    """A label's head in exclusive mode, where labels compete: (rows, width) unit vectors."""

    label: str
    names: NDArray[np.float32]  # one row, or none
    positives: NDArray[np.float32]
    negatives: NDArray[np.float32]
    tokens: Sequence[Sequence[int]] = ()  # of the texts that MGIMN matches against
    threshold: float | None = None  # the least score of a tag, if a person has set one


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
