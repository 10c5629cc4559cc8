"""Changes to a stream's evidence, whose effect on quality is measured."""

from dataclasses import replace

import numpy as np

from sin.evaluation.protocols import Task, arrivals
from sin.evaluation.scores import Method
from sin.evaluation.task_set import TaskSet

CORRECTIONS = 10
CURVE = (1, 5, 20, 100)


def corrected(exam: TaskSet, method: Method, seed: int) -> TaskSet:
    """Each label also has, as negatives, its first ten false tags on the teaching items."""
    (task,), stream = exam.tasks, arrivals(exam.pool, seed)
    (result,) = method([Task(task.lessons, stream)])
    false = result.decisions & ~exam.pool.truth(stream, task.labels)
    lessons = []
    for lesson, wrong in zip(task.lessons, false.T, strict=True):
        negatives = stream[wrong][:CORRECTIONS].tolist()
        others = [row for row in lesson.passed_over if row not in negatives]
        lessons.append(replace(lesson, negatives=negatives, passed_over=others))
    return replace(exam, tasks=[replace(task, lessons=lessons)])


def mistaught(exam: TaskSet, seed: int) -> TaskSet:
    """Each label's last shot is replaced by a random item that lacks the label."""
    (task,), pool = exam.tasks, exam.pool
    rng, lessons = np.random.default_rng(seed), []
    for lesson, applies in zip(task.lessons, pool.truth(pool.teachers, task.labels).T, strict=True):
        wrong = rng.permutation(pool.teachers[~applies])[:1].tolist() or lesson.positives[-1:]
        lessons.append(replace(lesson, positives=[*lesson.positives[:-1], *wrong]))
    return replace(exam, tasks=[replace(task, lessons=lessons)])
