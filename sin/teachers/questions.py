"""What a teacher is asked, and putting many questions to it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np

from sin.content import Content
from sin.errors import SinError
from sin.labels import Evidence, copy_key, distinct

_SHOWN = 3  # of people's positives, and of their negatives
_FAILURES_IN_A_ROW = 8


@dataclass(frozen=True)
class Question:
    """Does `text` have this label? `positives` and `negatives` are a few of people's examples."""

    label: str
    description: str
    text: Content
    positives: Sequence[Content] = ()
    negatives: Sequence[Content] = ()

    @classmethod
    def about(cls, item: Content, label: str, evidence: Evidence[Content]) -> "Question":
        """Word the question for an item. Neither it nor a near copy is among the examples."""
        own = copy_key(item)

        def shown(examples: Sequence[Content]) -> list[Content]:
            return list(islice((x for x in distinct(examples) if copy_key(x) != own), _SHOWN))

        yes, no = shown(evidence.positives), shown(evidence.negatives or evidence.passed_over)
        return cls(label, evidence.description, item, yes, no)


# True is yes, False is no, and anything else is "cannot tell".
Teacher: TypeAlias = Callable[[Question], bool | None]


class Questioner:
    """Puts questions to a teacher, as many at a time as its attribute `concurrency` says.

    A question on which the teacher raises an error stays unanswered. After a few such in a row, the
    last error is the `failure`, and nothing more is asked.
    """

    def __init__(self, teacher: Teacher) -> None:
        if not callable(teacher):
            raise SinError("a teacher is a function of a question, such as a sin.ChatTeacher")
        self.calls = 0
        self.last_error: Exception | None = None
        self._teacher, self._concurrency = teacher, getattr(teacher, "concurrency", 1)
        self._failures, self._lock = 0, threading.Lock()

    @property
    def failure(self) -> Exception | None:
        return self.last_error if self._failures >= _FAILURES_IN_A_ROW else None

    def answers(self, questions: Sequence[Question]) -> Iterator[tuple[Question, bool | None]]:
        """Ask, and yield each question that got a reply, with its answer."""
        pool = ThreadPoolExecutor(self._concurrency, "teacher")
        each = pool.map if self._concurrency > 1 else map  # a plain function stays on this thread
        try:
            yield from filter(None, each(self._reply, questions))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _reply(self, question: Question) -> tuple[Question, bool | None] | None:
        with self._lock:
            if self.failure:
                return None
            self.calls += 1
        try:
            said = self._teacher(question)
        except Exception as error:
            with self._lock:
                self.last_error, self._failures = error, self._failures + 1
            return None
        with self._lock:
            self._failures = self._failures if self.failure else 0
        return question, bool(said) if isinstance(said, bool | np.bool_) else None
