"""Asking a teacher in rounds, each of which puts the questions that the last has left open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count as counting
from itertools import islice, zip_longest
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sin.content import Content
from sin.errors import SinError
from sin.heads import AnyHead, with_settings
from sin.insight.review import review_order, unanswered
from sin.labels import MAX_ANSWERS, TeacherAnswer, capped, content_key
from sin.lessons import Taught
from sin.model import Model
from sin.progress import Track, untracked
from sin.teachers.exam import Answers, Exam, examine
from sin.teachers.questions import Question, Questioner, Teacher

MOST_ITEMS = 3000  # that a caller with an endless stream should offer
_A_ROUND, _MOST_ROUNDS = 18, 12  # questions, or more where they would take more rounds than this
_SLIPS_MARGIN = 1.2  # on the number of yeses that a teacher's mistakes would explain
_SETTLED, _SETTLED_ROUNDS = 0.02, 2  # the share of a label's tags that changes, so often in a row

Stop: TypeAlias = Literal["count", "settled", "exhausted", "full", "refused", "failed"]
# Takes a label's name and its new answers, as soon as they have come.
Keep: TypeAlias = Callable[[str, list[TeacherAnswer[Content]]], None]

_WHY: dict[Stop, str] = {
    "count": "",
    "settled": ", after which they no longer changed the label",
    "exhausted": ", and no item is left to ask about",
    "full": f", and has the {MAX_ANSWERS:,} answers that a label can hold",
    "failed": ", before the teacher failed",
}


@dataclass
class LabelReport:
    """What came of asking about one label. The counts are of the answers that were kept."""

    label: str
    exam: Exam | None = None
    yes: int = 0
    no: int = 0
    cannot_tell: int = 0
    stopped: Stop = "count"

    def __str__(self) -> str:
        if self.exam and self.stopped == "refused":
            rival = "our own head" if self.exam.beats_guessing else "a guess might"
            return (
                f"the teacher is refused for {self.label!r}, as it does no better than {rival}: "
                f"{self.exam}. Describe the label better, or use a stronger teacher"
            )
        answers = f"{self.yes} yes, {self.no} no and {self.cannot_tell} cannot tell"
        return f"{self.label!r} got {answers}{_WHY[self.stopped]}"


@dataclass
class Report:
    """What came of asking, what it used, and the error on which the teacher stopped, if it did."""

    labels: list[LabelReport]
    requests: int
    tokens: int
    failure: Exception | None = None


def ask(
    model: Model,
    lessons: Sequence[Taught],
    others: Sequence[AnyHead],
    items: Sequence[Content],
    teacher: Teacher,
    source: str,
    count: int,
    keep: Keep,
    track: Track = untracked,
) -> Report:
    """Examine the teacher for each label, and put up to `count` questions, the exam's included.

    The labels are scored beside the `others`' heads. `model` should cache the items' encodings.
    """
    if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_ANSWERS):
        raise SinError(f"count is {count!r:.40}: ask 1 to {MAX_ANSWERS} questions a label")
    questioner, items = Questioner(teacher), list(filter(model.can_learn_from, items))
    if not items:
        raise SinError("there is no item to ask about: give some that are not blank")
    before = [getattr(teacher, name, 0) for name in ("requests", "tokens")]
    labels = [_Interview(model, x, items, questioner, source, count, keep) for x in lessons]
    for _ in track(counting(), "Asking the teacher, round"):
        if not (active := [x for x in labels if x.is_active]):
            break
        table = model.table([*others, *(x.head() for x in labels)])
        scores, tagged, _ = model.decisions(items, table)
        for each in active:
            column = table.labels.index(each.report.label)
            each.next_round(scores[:, column], tagged[:, column], table.threshold(column))
    requests = getattr(teacher, "requests", questioner.calls) - before[0]
    tokens, reports = getattr(teacher, "tokens", 0) - before[1], [x.report for x in labels]
    has_failed = any(x.stopped == "failed" for x in reports)
    return Report(reports, requests, tokens, questioner.last_error if has_failed else None)


@dataclass
class _Interview:
    """The questions about one label."""

    model: Model
    lesson: Taught
    items: Sequence[Content]
    questioner: Questioner
    source: str
    left: int
    keep: Keep
    is_active: bool = True
    _head: AnyHead | None = None
    _tagged: NDArray[np.bool_] | None = None
    _quiet_rounds: int = 0
    _found_nothing: bool = False  # whether untagged items last got no more yeses than slips give
    _unkept: list[Content] = field(default_factory=list)  # which were put to the teacher

    def __post_init__(self) -> None:
        self.report = LabelReport(self.lesson.shown)
        self._evidence = capped(self.lesson.evidence, self.model.caps)
        self.left = min(self.left, MAX_ANSWERS - len(self._evidence.answers))
        if self.left <= 0:
            self._stop("full")
        self._size = max(_A_ROUND, self.left // _MOST_ROUNDS)
        self._asked = [x.item for x in self._evidence.answers]
        own = (x for x in self._evidence.answers if x.source == self.source)
        self._said = {content_key(x.item): x.yes for x in own}

    def head(self) -> AnyHead:
        """Return the head of the answers so far. It is learnt even for a label of rules."""
        if self._head is None:
            (learnt,) = self.model.adapt([replace(self._evidence, learn=True)])
            self._head = with_settings(learnt, self.lesson.shown, self.lesson.threshold)
        return self._head

    def next_round(self, scores: NDArray, tagged: NDArray, threshold: float | None) -> None:
        """Ask what the items' present scores leave open. The first round is the exam."""
        if self.report.exam is None:
            return self._examine(scores)
        if self._tagged is not None:
            changed = (tagged != self._tagged).sum() > _SETTLED * tagged.sum() or not tagged.any()
            self._quiet_rounds = 0 if changed else self._quiet_rounds + 1
        if self._quiet_rounds == _SETTLED_ROUNDS:
            return self._stop("settled")
        self._tagged, order = tagged, review_order(self.model, scores, threshold)
        # Half are tagged items. Else nearly all would be noes, among which a wrong yes does harm.
        size = min(self._size, self.left)
        above, below = (self._open(order[tagged[order] == side], size) for side in (True, False))
        if below and not above and self._found_nothing:
            return self._stop("settled")
        in_turns = (x for pair in zip_longest(above, below) for x in pair if x is not None)
        if not (chosen := list(islice(in_turns, size))):
            return self._stop("exhausted")
        try:
            said = self._put(chosen)
            yeses = [said.get(content_key(x)) for x in below if x in chosen]
            by_mistake = self.report.exam.no.likely_error * _SLIPS_MARGIN * len(yeses)
            self._found_nothing = yeses.count(True) <= by_mistake
        finally:
            self._keep_answers(self.report.exam)

    def _examine(self, scores: NDArray) -> None:
        if not (ranked := self._open(np.argsort(-scores, kind="stable"))):
            return self._stop("exhausted")
        exam = examine(self.model, self._evidence, ranked, self._put, self.left)
        if not exam.passed:
            has_failed = any(content_key(x) not in self._said for x in self._unkept)
            self.report.exam = None if has_failed else exam
            return self._stop("failed" if has_failed else "refused")
        self.report.exam = exam
        self._keep_answers(exam)

    def _open(self, order: NDArray, most: int | None = None) -> list[Content]:
        """List the items in this order on which neither a person nor a teacher has been heard."""
        rows = unanswered(order, self.items, [*self._evidence.examples, *self._asked])
        return [self.items[row] for row in islice(rows, most)]

    def _put(self, items: Sequence[Content]) -> Answers:
        """Ask about those of the items that are new to this teacher. Return all its answers."""
        known = self._said.keys() | set(map(content_key, self._unkept))
        new = list({key: x for x in items if (key := content_key(x)) not in known}.values())
        self._unkept += new
        self._asked += new
        self.left -= len(new)
        questions = [Question.about(x, self.lesson.shown, self._evidence) for x in new]
        for question, said in self.questioner.answers(questions):
            self._said[content_key(question.text)] = said
        return self._said

    def _keep_answers(self, exam: Exam) -> None:
        said = [(x, self._said[key]) for x in self._unkept if (key := content_key(x)) in self._said]
        new = [TeacherAnswer(item, yes, exam.weight(yes), self.source) for item, yes in said]
        self._evidence = replace(self._evidence, answers=[*self._evidence.answers, *new])
        self._unkept, self._head = [], None
        if new:
            self.keep(self.lesson.shown, new)
        self.report.yes += sum(x.yes is True for x in new)
        self.report.no += sum(x.yes is False for x in new)
        self.report.cannot_tell += sum(x.yes is None for x in new)
        if self.questioner.failure:
            self._stop("failed")
        elif self.left <= 0:
            self._stop("count" if len(self._evidence.answers) < MAX_ANSWERS else "full")

    def _stop(self, reason: Stop) -> None:
        self.is_active, self.report.stopped = False, reason
