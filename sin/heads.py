"""What a model makes of a label, and what it says of an item."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sin.content import Content


@dataclass(frozen=True, eq=False)
class Head:
    """All that SIN needs to tag with one label."""

    label: str
    weights: NDArray[np.float32]
    bias: float
    mention: float
    threshold: float


@dataclass(frozen=True, eq=False)
class Shots:
    """A label's head in exclusive mode, where labels compete: (rows, width) unit vectors."""

    label: str
    names: NDArray[np.float32]  # one row, or none
    positives: NDArray[np.float32]
    negatives: NDArray[np.float32]
    tokens: Sequence[Sequence[int]] = ()  # of the texts that MGIMN matches against
    threshold: float | None = None  # the least score of a tag, in place of the measured bar


class Tag(NamedTuple):
    label: str
    score: float


@dataclass(frozen=True)
class Tagged:
    """An item's tags, best first; every label's score if asked for; whether the text was cut."""

    tags: list[Tag]
    scores: dict[str, float] | None = None
    truncated: bool = False


class Decisions(NamedTuple):
    scores: NDArray[np.float32]  # (items, labels)
    emitted: NDArray[np.bool_]  # (items, labels)
    cut: list[bool]  # for each item, whether its end went unread

    def tagged(self, labels: Sequence[str], with_scores: bool) -> Iterator[Tagged]:
        for scores, emitted, cut in zip(*self, strict=True):
            columns = np.flatnonzero(emitted & (scores > 0))
            columns = columns[np.argsort(-scores[columns], kind="stable")]
            tags = [Tag(labels[column], float(scores[column])) for column in columns.tolist()]
            every = dict(zip(labels, scores.tolist(), strict=True)) if with_scores else None
            yield Tagged(tags, every, cut)


class Reasons(NamedTuple):
    """What one score is made of. A table gives one of the two."""

    levels: dict[str, float] | None  # they add up to the score's logit
    factors: dict[str, float] | None  # they multiply to the score


class Table(Protocol):
    """A fixed set of heads, in the order of their `labels`."""

    labels: list[str]

    def decide(self, contents: Sequence[Content]) -> Decisions: ...

    def threshold(self, column: int) -> float | None:
        """The least score at which this label is emitted, or None if a bar decides instead."""

    def explain(self, content: Content, column: int) -> Reasons:
        """The parts of the score that `decide` gives this item for this label."""
