"""Scoring a model through its own interface, for a kind that has no quicker method here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from sin.content import Content
from sin.evaluation.protocols import Task
from sin.evaluation.scores import Scores
from sin.labels import Evidence, capped
from sin.model import Model


class AnyModel:
    def __init__(self, model: Model, contents: Sequence[Content]) -> None:
        self._model, self._contents = model.with_text_cache(2 * len(contents)), contents

    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        return [self._scores(task) for task in tasks]

    def _scores(self, task: Task) -> Scores:
        heads = self._model.adapt([self._with_contents(lesson) for lesson in task.lessons])
        table = self._model.table(heads)
        columns = [table.labels.index(head.label) for head in heads]
        queries = [self._contents[row] for row in task.queries]
        values, emitted, _ = self._model.decisions(queries, table)
        return Scores(values[:, columns], emitted[:, columns])

    def _with_contents(self, lesson: Evidence[int]) -> Evidence[Content]:
        groups = lesson.positives, lesson.negatives, lesson.passed_over
        yes, no, passed_over = ([self._contents[row] for row in rows] for rows in groups)
        evidence = cast(Evidence[Content], lesson)
        evidence = replace(evidence, positives=yes, negatives=no, passed_over=passed_over)
        return capped(evidence, self._model.caps)
