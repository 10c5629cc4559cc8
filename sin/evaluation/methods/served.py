"""SIN as served: the worker's own model code, on items that are represented once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import torch
from torch import Tensor

from sin.device import in_passes
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.protocols import Task
from sin.evaluation.scores import Scores
from sin.labels import MAX_PASSED_OVER, Evidence, content_key
from sin.models.past_labels.model import PastLabelsModel
from sin.models.past_labels.tensors import Examples, Linear, Support


class ServedSin:
    def __init__(self, model: PastLabelsModel, items: EncodedDataset) -> None:
        self._model = model
        self._items = items
        self._represented = model.space.represent(items.inputs)

    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        lessons = [lesson for task in tasks for lesson in task.lessons]
        learnt: list[tuple[Linear, Tensor]] = []
        for answered, run in groupby(lessons, self._has_answers):
            if answered:
                learnt += map(self._answered, run)
            else:
                learnt += in_passes(self._few_shot, list(run), self._model.labels_a_pass)
        sizes = [len(task.lessons) for task in tasks]
        parts = zip(*((*heads, thresholds) for heads, thresholds in learnt), strict=True)
        by_task = zip(tasks, *(torch.cat(part).split(sizes) for part in parts), strict=True)
        results = []
        for task, weights, bias, mention, thresholds in by_task:
            mentions = self._items.mentions[task.queries][:, self._items.columns(task.labels)]
            logits = Linear(weights, bias, mention).logits(
                self._represented[task.queries], mentions
            )
            values = logits.sigmoid().cpu().masked_fill(self._items.blank[task.queries, None], 0)
            emitted = (values >= thresholds.cpu()).numpy()
            results.append(Scores(values.numpy(), emitted))
        return results

    def _has_answers(self, lesson: Evidence[int]) -> bool:
        return bool(lesson.negatives) and self._model.learns_from_answers(lesson)

    def _answered(self, lesson: Evidence[int]) -> tuple[Linear, Tensor]:
        by_key = {content_key(self._items.contents[row]): row for row in lesson.positives}
        lesson = replace(lesson, positives=[by_key[key] for key in sorted(by_key)])
        examples = self._examples([lesson.name], [lesson.examples])
        return self._model.learn_answered(lesson, self._items.names([lesson.name])[0], examples)

    def _few_shot(self, lessons: Sequence[Evidence[int]]) -> tuple[Linear, Tensor]:
        # An episode can hold more than a worker would keep. Row order is as blind as a hash.
        lessons = [replace(x, passed_over=sorted(x.passed_over)[:MAX_PASSED_OVER]) for x in lessons]
        labels = [lesson.name for lesson in lessons]
        examples = partial(self._examples, labels)
        return self._model.learn(Support.of(lessons, self._items.names(labels), examples))

    def _examples(self, labels: Sequence[str], groups: Sequence[Sequence[int]]) -> Examples:
        pairs = zip(groups, self._items.columns(labels), strict=True)
        mentions = [self._items.mentions[list(rows), column] for rows, column in pairs]
        return Examples.padded(self._represented[[i for rows in groups for i in rows]], mentions)
