"""Changes to a task's evidence whose effect is measured: corrections, a wrong example, answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sin.evaluation.protocols import Method, Rows, Task, arrival_order
from sin.evaluation.task_set import TaskSet
from sin.labels import Evidence

CORRECTIONS = 10
CURVE = (1, 5, 20, 100)  # shots
ANSWERS = 20
_ITEMS_TO_ASK_ABOUT = 3000
_AT_A_TIME = 2

# From one label's scores and its threshold: the order in which to ask.
QuestionOrder: TypeAlias = Callable[[NDArray, float], NDArray[np.intp]]


def corrected(task_set: TaskSet, method: Method, seed: int) -> TaskSet:
    """Give each label, as negatives, its first ten false tags on the training items."""
    (task,), stream = task_set.tasks, arrival_order(task_set.pool, seed)
    (result,) = method([Task(task.lessons, stream)])
    false = result.decisions & ~task_set.pool.truth(stream, task.labels)
    lessons = []
    for lesson, wrong in zip(task.lessons, false.T, strict=True):
        negatives = stream[wrong][:CORRECTIONS].tolist()
        others = [row for row in lesson.passed_over if row not in negatives]
        lessons.append(replace(lesson, negatives=negatives, passed_over=others))
    return replace(task_set, tasks=[replace(task, lessons=lessons)])


def mistaught(task_set: TaskSet, seed: int) -> TaskSet:
    """Replace each label's last shot by a random item that lacks the label."""
    (task,), pool = task_set.tasks, task_set.pool
    rng, lessons = np.random.default_rng(seed), []
    for lesson, applies in zip(
        task.lessons, pool.truth(pool.train_rows, task.labels).T, strict=True
    ):
        wrong = rng.permutation(pool.train_rows[~applies])[:1].tolist() or lesson.positives[-1:]
        lessons.append(replace(lesson, positives=[*lesson.positives[:-1], *wrong]))
    return replace(task_set, tasks=[replace(task, lessons=lessons)])


def answered(
    method: Method,
    lessons: Sequence[Evidence[int]],
    pool: Rows,
    truth: NDArray,
    order: QuestionOrder,
    answers: int = ANSWERS,
    at_a_time: int = _AT_A_TIME,
) -> list[Evidence[int]]:
    """Let the method ask questions about each label, and add the answers to the evidence.

    It asks about the rows in `pool`, whose `truth` is (pool, lessons).
    """
    lessons = list(lessons)
    for _ in range(answers // at_a_time):
        (result,) = method([Task(lessons, pool)])
        for column, lesson in enumerate(lessons):
            scores, known = result.values[:, column], set(lesson.examples)
            threshold = scores[result.decisions[:, column]].min(initial=scores.max())
            fresh = (x for x in order(scores, threshold) if pool[x] not in known)
            asked = [(int(pool[x]), truth[x, column]) for x in islice(fresh, at_a_time)]
            yes, no = ([row for row, said in asked if said == kind] for kind in (True, False))
            positives, negatives = [*lesson.positives, *yes], [*lesson.negatives, *no]
            lessons[column] = replace(lesson, positives=positives, negatives=negatives)
    return lessons


def with_answers(task_set: TaskSet, method: Method, order: QuestionOrder, seed: int) -> TaskSet:
    """Add to every task the answers to the method's questions on the first training items."""
    pool = arrival_order(task_set.pool, seed)[:_ITEMS_TO_ASK_ABOUT]
    tasks = [
        replace(
            x, lessons=answered(method, x.lessons, pool, task_set.pool.truth(pool, x.labels), order)
        )
        for x in task_set.tasks
    ]
    return replace(task_set, tasks=tasks)
