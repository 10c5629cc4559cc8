"""The exam that a teacher must pass for a label, and the weight that its answers earn."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from sin.content import Content
from sin.labels import Evidence, content_key, distinct
from sin.model import Model

MOST_QUESTIONS = 20
_FEWEST_POSITIVES, _LIKELY = 3, 8  # with fewer of people's, so many of the head's best fill in
_BY_CHANCE = 0.075  # the most often that answers which ignore the item may look as good
_LEAST_ACCURACY = 0.73  # as the mean of both sides
_MOST_FALSE_ALARMS, _FEW_FALSE_ALARMS = 0.4, 0.2
_CLEAR_LEAD = 3  # examples
_FOLDS = 3
_USUAL_ERROR, _PRIOR_SIZE = 0.1, 8  # of a teacher that passes, and that guess's worth in answers

Answers: TypeAlias = Mapping[bytes, bool | None]  # by content key


class Tally(NamedTuple):
    """How many of some items got the expected answer, and how many the other."""

    right: int
    wrong: int
    asked: int

    @classmethod
    def of(cls, items: Sequence[Content], expected: bool, answers: Answers) -> "Tally":
        said = [answers[key] for key in map(content_key, items) if key in answers]
        return cls(said.count(expected), said.count(not expected), len(said))

    @property
    def error(self) -> float:
        return self.wrong / max(self.right + self.wrong, 1)

    @property
    def likely_error(self) -> float:
        """The rate of errors to expect on review questions, which are harder than the exam's."""
        usual = (self.wrong + _USUAL_ERROR * _PRIOR_SIZE) / (self.right + self.wrong + _PRIOR_SIZE)
        return max(usual, _USUAL_ERROR)


@dataclass(frozen=True)
class Exam:
    """A teacher's results on items that should get a `yes`, and on those that should get a `no`.

    Unless it is `verified` by people's positives, the first are only the head's likeliest items.
    Of `examples` that people judged, the `teacher` and our own `head` each got so many right.
    """

    yes: Tally
    no: Tally
    verified: bool
    examples: int = 0
    teacher: int = 0
    head: int | None = None

    @property
    def beats_guessing(self) -> bool:
        yes, no = self.yes, self.no
        if not (yes.right and no.right) or no.error > _MOST_FALSE_ALARMS:
            return False
        is_clear = _chance_of(yes, no) <= _BY_CHANCE
        if self.verified:
            return is_clear and 1 - (yes.error + no.error) / 2 >= _LEAST_ACCURACY
        is_careful = no.right >= MOST_QUESTIONS // 2 and no.error <= _FEW_FALSE_ALARMS
        return is_clear or (is_careful and 1 - yes.error > no.error)

    @property
    def passed(self) -> bool:
        return self.beats_guessing and (self.head or 0) - self.teacher < _CLEAR_LEAD

    def weight(self, yes: bool | None) -> float:
        """Give the log of the factor by which an answer moves the odds."""
        false_alarms = self.no.likely_error
        misses = self.yes.likely_error if self.verified else false_alarms
        factor = (1 - misses) / false_alarms if yes else (1 - false_alarms) / misses
        return 0.0 if yes is None else round(max(math.log(factor), 0.1), 2)

    def __str__(self) -> str:
        kind = "examples" if self.verified else "likely items"
        text = (
            f"it said yes to {self.yes.right} of {self.yes.asked} {kind}, "
            f"and no to {self.no.right} of {self.no.asked} other items"
        )
        if unsure := sum(x.asked - x.right - x.wrong for x in (self.yes, self.no)):
            text += f", and gave no plain yes or no for {unsure}"
        if self.head is not None:
            text += (
                f". Of {self.examples} examples by people it got {self.teacher} right, "
                f"and our own head {self.head}"
            )
        return text


def examine(
    model: Model,
    evidence: Evidence[Content],
    ranked: Sequence[Content],
    ask: Callable[[Sequence[Content]], Answers],
    count: int,
) -> Exam:
    """Examine a teacher in at most `count` questions, or in half as many if it makes no mistake.

    `ranked` are unjudged items, from the head's likeliest down. Where people have given too few
    negatives, the last of them fill in.
    """
    count, half = min(count, MOST_QUESTIONS), len(ranked) // 2
    positives = distinct(evidence.positives)
    negatives = [*distinct(evidence.negatives), *distinct(evidence.passed_over)]
    verified = len(positives) >= _FEWEST_POSITIVES
    yes = positives if verified else [*positives, *ranked[:half]][:_LIKELY]
    no = [*negatives, *reversed(ranked[half:])]
    for size in min(count, MOST_QUESTIONS // 2), count:
        first = yes[: size // 2]
        answers = ask([*first, *no[: size - len(first)]])
        exam = Exam(Tally.of(yes, True, answers), Tally.of(no[:size], False, answers), verified)
        if exam.passed and all(x.right == x.asked for x in (exam.yes, exam.no)):
            return exam
    sides = (positives, True), (negatives, False)
    judged = [(x, said) for side, said in sides for x in side if content_key(x) in answers]
    if not verified:
        return exam
    right = sum(answers[content_key(x)] is said for x, said in judged)
    ours = _right_when_held_out(model, evidence, judged)
    return replace(exam, examples=len(judged), teacher=right, head=ours)


def _chance_of(yes: Tally, no: Tally) -> float:
    """Give the chance that as many yeses, dealt out blindly, hit as often: Fisher's exact test."""
    wanted, others, yeses = yes.right + yes.wrong, no.right + no.wrong, yes.right + no.wrong
    ways = (
        math.comb(wanted, x) * math.comb(others, yeses - x) for x in range(yes.right, yeses + 1)
    )
    return sum(ways) / math.comb(wanted + others, yeses)


def _right_when_held_out(
    model: Model, evidence: Evidence[Content], judged: Sequence[tuple[Content, bool]]
) -> int:
    """Count the `judged` examples that a head gets right if people had not given them."""
    right = 0
    for fold in filter(None, (judged[start::_FOLDS] for start in range(_FOLDS))):
        hidden = {content_key(item) for item, _ in fold}
        yes, no, passed_over = (
            [x for x in side if content_key(x) not in hidden]
            for side in (evidence.positives, evidence.negatives, evidence.passed_over)
        )
        rest = replace(evidence, positives=yes, negatives=no, passed_over=passed_over, answers=())
        margins = model.margins(rest, [item for item, _ in fold])
        right += sum((x >= 0) == said for x, (_, said) in zip(margins.tolist(), fold, strict=True))
    return right
