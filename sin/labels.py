"""A label's identity, and the evidence that its head is a function of."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

from sin.content import Content, identity, is_blank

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


_EXAMPLES_A_LABEL = 32


def content_key(content: Content) -> bytes:
    """Equal for equal contents. Where examples are capped, those of the lowest keys are kept."""
    return hashlib.sha256(identity(content)).digest()


def distinct(contents: Iterable[Content]) -> list[Content]:
    """As a set, so that neither order nor repeats matter."""
    by_key = {content_key(content): content for content in contents}
    return [by_key[key] for key in sorted(by_key)]


def capped(evidence: Evidence[Content], caps: Caps) -> Evidence[Content]:
    """With the counts of the positives and the negatives, if a cap leaves some of them out."""

    def kept(examples: Sequence[Content], cap: int) -> Sequence[Content]:
        return examples if len(examples) <= cap else sorted(examples, key=content_key)[:cap]

    def given(examples: Sequence[Content], cap: int, counted: int) -> int:
        return max(counted, rounded(len(examples)) if len(examples) > cap else 0)

    return replace(
        evidence,
        positives=kept(evidence.positives, caps.positives),
        negatives=kept(evidence.negatives, caps.negatives),
        passed_over=kept(evidence.passed_over, caps.passed_over),
        all_positives=given(evidence.positives, caps.positives, evidence.all_positives),
        all_negatives=given(evidence.negatives, caps.negatives, evidence.all_negatives),
    )


def in_order(evidence: Evidence[Content]) -> Evidence[Content]:
    """For a learner that deals positives into folds. Neither their order nor copies may matter."""
    return replace(evidence, positives=distinct(evidence.positives))


def passes(evidence: Sequence[Evidence[Content]], most: int) -> Iterator[list[Evidence[Content]]]:
    """Runs of at most this many labels, and of fewer where they have many examples."""
    run: list[Evidence[Content]] = []
    for each in evidence:
        run.append(each)
        if len(run) == most or sum(len(x.examples) for x in run) >= most * _EXAMPLES_A_LABEL:
            yield run
            run = []
    if run:
        yield run


def unasked(
    order: Iterable[int], items: Sequence[Content], known: Iterable[bytes], count: int
) -> list[int]:
    """The first `count` indices in `order` whose items are not blank, repeated or `known`."""
    seen = set(known)
    found: list[int] = []
    for index in order:
        if len(found) == count:
            break
        if not is_blank(items[index]) and (key := content_key(items[index])) not in seen:
            seen.add(key)
            found.append(int(index))
    return found
