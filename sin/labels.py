"""A label's identity, and the evidence that its head is a function of."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

from sin.content import Content, identity

T = TypeVar("T")

# The most examples of each kind that a released model reads, and that its training covered.
MAX_POSITIVES = 128
MAX_NEGATIVES = 64
MAX_PASSED_OVER = 32
MAX_FORMER_NAMES = 8
MAX_EXCLUSIVE_SHOTS = 32  # positives, in exclusive mode
MAX_ANSWERS = 1000  # of teachers, that one label learns from
_LONG, _RUN = 1000, re.compile(r"([^\w\s]{64})[^\w\s]+")  # long runs of marks, which are cut
_WORDS = re.compile(r"\b[^\W\d_]+\w{0,5}\b")  # but for numbers and long codes
_EXAMPLES_A_LABEL = 32  # on average, in one pass of adaptation
_EXACT_UP_TO = 16
_STEPS_A_DOUBLING = 4
_REVIEWS_A_CHANGE = 8  # of a sample of passed-over items, at least


class Caps(NamedTuple):
    """The most examples of each kind that one adaptation reads."""

    positives: int = MAX_POSITIVES
    negatives: int = MAX_NEGATIVES
    passed_over: int = MAX_PASSED_OVER


WIDEST_CAPS = Caps(1024, 2048, 256)  # of any model


def label_id(name: str) -> str:
    """Normalise a label's name, so that its spellings are equal."""
    if len(name) > _LONG and not name.isascii():  # normalising a run takes quadratic time
        name = _RUN.sub(r"\1", name)
    folded = unicodedata.normalize("NFKC", name).casefold()
    return unicodedata.normalize("NFKC", folded).strip()


def ordered_former_names(original: str, later: Iterable[str], present: str) -> tuple[str, ...]:
    """List the former names that a model reads: the original, then the others in sorted order.

    All arguments are label ids. The order of the renames must not matter, since it would change
    the head. The present name is left out, and so are names beyond `MAX_FORMER_NAMES`.
    """
    names = dict.fromkeys([original, *sorted(later)])
    return tuple(name for name in names if name != present)[:MAX_FORMER_NAMES]


def example_rank(item_id: str) -> str:
    """Hash an item's id. A cap keeps the examples of the lowest rank, whenever they came."""
    return hashlib.sha256(item_id.encode()).hexdigest()[:32]


def rounded(count: int) -> int:
    """Round a count to geometric steps, so that one more review seldom changes a head."""
    if count <= _EXACT_UP_TO:
        return count
    return round(2 ** (round(math.log2(count) * _STEPS_A_DOUBLING) / _STEPS_A_DOUBLING))


@dataclass(frozen=True)
class Rules:
    """A label's place in the tree, its patterns, and whether it is a fallback."""

    key: str | None = None  # by which its descendants name it, if it has any
    ancestors: tuple[str, ...] = ()  # their keys, nearest first
    always: str = ""
    never: str = ""
    fallback: bool = False

    @property
    def depth(self) -> int:
        return len(self.ancestors)

    @property
    def give_tags(self) -> bool:
        """Whether the label can tag an item with nothing learnt."""
        return bool(self.key or self.always or self.fallback)

    @property
    def involve_others(self) -> bool:
        """Whether the label's tags depend on other labels' tags, in any model."""
        return bool(self.key or self.ancestors or self.fallback)

    def replace_name(self, description: str) -> bool:
        """Tell whether a label without examples goes by these rules, and not by its name."""
        return self.fallback or (bool(self.give_tags or self.never) and not description)


NO_RULES = Rules()


@dataclass(frozen=True)
class TeacherAnswer(Generic[T]):
    """What a teacher, such as a language model, said of an item. None means "cannot tell".

    `weight` is the log of the factor by which the answer moves the odds, as the teacher's
    examination showed. `source` tells teachers apart.
    """

    item: T
    yes: bool | None
    weight: float
    source: str = ""


@dataclass(frozen=True)
class Evidence(Generic[T]):
    """What people have said of one label. An example is an item's content, or its row number.

    `negatives` were rejected for this label by name. `passed_over` were checked for every label
    and did not get this one. `reviewed` counts all items checked that way since the label's
    first example and `reviewed_positives` those that got it: together they reveal its rate.
    `all_positives` and `all_negatives` count those given, `rounded`, if a cap has left some out.

    A teacher's `answers` are kept apart, and are no `examples`. `Model.with_answers` weighs them.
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
    rules: Rules = NO_RULES
    learn: bool = True  # or else only rules tag, and the examples are mere verdicts
    answers: Sequence[TeacherAnswer[T]] = ()

    @property
    def examples(self) -> list[T]:
        return [*self.positives, *self.negatives, *self.passed_over]

    def mapped(self, change: Callable[[Sequence[T]], Sequence[Any]]) -> "Evidence[Any]":
        """Apply a function to each of the three lists of examples."""
        yes, no, others = map(change, (self.positives, self.negatives, self.passed_over))
        return replace(self, positives=yes, negatives=no, passed_over=others)


def content_key(content: Content) -> bytes:
    """Hash a content. A cap keeps the examples with the lowest keys."""
    return hashlib.sha256(identity(content)).digest()


def copy_key(content: Content) -> bytes:
    """Hash a content so that near copies are equal: texts that differ in case, marks or numbers.

    In a text of few words, such as "Error 404", the number is kept.
    """
    if isinstance(content, str) and len(words := _WORDS.findall(content.casefold())) > 2:
        content = " ".join(words)
    return content_key(content)


def distinct(contents: Iterable[Content]) -> list[Content]:
    """Drop repeats and sort by content key, so that neither order nor repeats matter."""
    by_key = {content_key(content): content for content in contents}
    return [by_key[key] for key in sorted(by_key)]


def one_of_each_copy(contents: Iterable[Content]) -> list[Content]:
    """As `distinct`, but of near copies only one is kept."""
    return list({copy_key(content): content for content in distinct(contents)}.values())


def capped(evidence: Evidence[Content], caps: Caps) -> Evidence[Content]:
    """Cut the examples to the caps, and record how many there were where some are left out."""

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


def with_positives(evidence: Evidence[Content], more: Iterable[Content]) -> Evidence[Content]:
    """Add positives to the evidence. They overrule what it holds against the same contents."""
    own = set(map(content_key, evidence.positives))
    if not (new := {key: x for x in more if (key := content_key(x)) not in own}):
        return evidence
    return replace(
        evidence,
        positives=distinct([*evidence.positives, *new.values()]),
        negatives=[x for x in evidence.negatives if content_key(x) not in new],
        passed_over=[x for x in evidence.passed_over if content_key(x) not in new],
        learn=True,
    )


def standing_answers(evidence: Evidence[Content]) -> list[TeacherAnswer[Content]]:
    """List the teachers' yeses and noes on contents that no person has judged, by content key."""
    judged = set(map(content_key, evidence.examples))
    weighed = (x for x in evidence.answers if x.weight and x.yes is not None)
    by_key = {content_key(x.item): x for x in sorted(weighed, key=lambda x: (x.weight, x.yes))}
    return [by_key[key] for key in sorted(by_key.keys() - judged)[:MAX_ANSWERS]]


def with_examples(
    evidence: Evidence[Content], yes: Sequence[Content], no: Sequence[Content], caps: Caps
) -> Evidence[Content]:
    """Add examples after the label's own, as far as the caps leave room."""
    return replace(
        evidence,
        positives=[*evidence.positives, *yes[: max(caps.positives - len(evidence.positives), 0)]],
        negatives=[*evidence.negatives, *no[: max(caps.negatives - len(evidence.negatives), 0)]],
    )


def in_order(evidence: Evidence[Content]) -> Evidence[Content]:
    """Sort the positives and drop repeats, for a learner that deals them into folds."""
    return replace(evidence, positives=distinct(evidence.positives))


def passes(evidence: Sequence[Evidence[Content]], most: int) -> Iterator[list[Evidence[Content]]]:
    """Split labels into batches of at most `most`, or fewer where they have many examples."""
    run: list[Evidence[Content]] = []
    for each in evidence:
        run.append(each)
        if len(run) == most or sum(len(x.examples) for x in run) >= most * _EXAMPLES_A_LABEL:
            yield run
            run = []
    if run:
        yield run


def passed_over_sample_size(passed_over: int) -> int:
    """Return how many of the reviews that left a label out become its examples.

    It doubles with their number, and stays so small a share that few reviews change it.
    """
    size = MAX_PASSED_OVER
    while size < WIDEST_CAPS.passed_over and 2 * size * _REVIEWS_A_CHANGE <= passed_over:
        size *= 2
    return size
