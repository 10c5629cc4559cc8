"""Learning from answers: a method picks items of a pool, and their true labels say yes or no."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sin.evaluation.pool import Rows
from sin.evaluation.protocols import Task, arrivals
from sin.evaluation.scores import Method
from sin.evaluation.task_set import TaskSet
from sin.labels import Evidence

ANSWERS = 20
POOL = 3000
_AT_A_TIME = 2

# From one label's scores and its threshold: the order in which to ask.
Queue: TypeAlias = Callable[[NDArray, float], NDArray[np.intp]]


def answered(
    method: Method, lessons: Sequence[Evidence[int]], pool: Rows, truth: NDArray, queue: Queue
) -> list[Evidence[int]]:
    """The lessons after `ANSWERS` answers each. `truth` is (pool, lessons)."""
    lessons = list(lessons)
    for _ in range(ANSWERS // _AT_A_TIME):
        (result,) = method([Task(lessons, pool)])
        for column, lesson in enumerate(lessons):
            scores, known = result.values[:, column], set(lesson.examples)
            threshold = scores[result.decisions[:, column]].min(initial=scores.max())
            fresh = (x for x in queue(scores, threshold) if pool[x] not in known)
            asked = [(int(pool[x]), truth[x, column]) for x in islice(fresh, _AT_A_TIME)]
            yes, no = ([row for row, said in asked if said == kind] for kind in (True, False))
            positives, negatives = [*lesson.positives, *yes], [*lesson.negatives, *no]
            lessons[column] = replace(lesson, positives=positives, negatives=negatives)
    return lessons


def with_answers(exam: TaskSet, method: Method, queue: Queue, seed: int) -> TaskSet:
    """The method asks about the first of the teaching items."""
    pool = arrivals(exam.pool, seed)[:POOL]
    tasks = [
        replace(
            x, lessons=answered(method, x.lessons, pool, exam.pool.truth(pool, x.labels), queue)
        )
        for x in exam.tasks
    ]
    return replace(exam, tasks=tasks)
