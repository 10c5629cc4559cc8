"""A label's identity, and the evidence that its head is a function of."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

# The most examples of each kind that a released model reads, and that its training covered.
MAX_POSITIVES = 128
MAX_NEGATIVES = 64
MAX_PASSED_OVER = 32
MAX_FORMER_NAMES = 8
MAX_EXCLUSIVE_SHOTS = 32  # positives, in exclusive mode
_LONG, _RUN = 1000, re.compile(r"([^\w\s]{64})[^\w\s]+")  # of combining marks, among others
_EXACT_UP_TO = 16
_STEPS_A_DOUBLING = 4


class Caps(NamedTuple):
    """The most examples of each kind that one adaptation reads."""

    positives: int = MAX_POSITIVES
    negatives: int = MAX_NEGATIVES
    passed_over: int = MAX_PASSED_OVER


WIDEST_CAPS = Caps(1024, 2048, 256)  # of any model


def label_id(name: str) -> str:
    """The form in which two spellings of a label are equal."""
    if len(name) > _LONG and not name.isascii():  # normalising takes time in a run's square
        name = _RUN.sub(r"\1", name)
    folded = unicodedata.normalize("NFKC", name).casefold()
    return unicodedata.normalize("NFKC", folded).strip()


def example_rank(item_id: str) -> str:
    """Where examples are capped, those of the lowest rank are kept, whenever they came."""
    return hashlib.sha256(item_id.encode()).hexdigest()[:32]


def rounded(count: int) -> int:
    """Reviews are counted in geometric steps, so that one more seldom changes a head."""
    if count <= _EXACT_UP_TO:
        return count
    return round(2 ** (round(math.log2(count) * _STEPS_A_DOUBLING) / _STEPS_A_DOUBLING))


@dataclass(frozen=True)
class Evidence(Generic[T]):
    """What people have said of one label. An example is an item's content, or its row number.

    `negatives` were rejected for this label by name. `passed_over` were checked for every label
    and did not get this one. `reviewed` counts all items checked that way since the label's
    first example and `reviewed_positives` those that got it: together they reveal its rate.
    `all_positives` and `all_negatives` count those given, `rounded`, if a cap has left some out.
    """

    name: str
    positives: Sequence[T] = ()
    negatives: Sequence[T] = ()
    passed_over: Sequence[T] = ()
    reviewed: int = 0
    reviewed_positives: int = 0
    description: str = ""
    former_names: Sequence[str] = ()
    all_positives: int = 0
    all_negatives: int = 0
    group: str | None = None  # in which it competes

    @property
    def examples(self) -> list[T]:
        return [*self.positives, *self.negatives, *self.passed_over]
