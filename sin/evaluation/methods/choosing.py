"""Methods that choose one of a task's labels, on the worker's own code."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from sin.content import Content
from sin.encoders.base import as_text
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.protocols import Task
from sin.evaluation.scores import Scores
from sin.heads import Shots
from sin.labels import MAX_EXCLUSIVE_SHOTS
from sin.models.groups.classes import Classes, unrelated_cosine
from sin.models.groups.kernel import KernelClassifier
from sin.models.mgimn.matcher import Matcher, as_shots
from sin.models.mgimn.rtc import Bm25, Reranker

# (each class's texts, the queries) -> (queries, classes)
Retriever = Callable[[list[list[str]], list[str]], Tensor]


class Exclusive:
    """A SIN model's exclusive mode for text."""

    def __init__(self, items: EncodedDataset, background: Tensor) -> None:
        self._items, self._unrelated = items, unrelated_cosine(background)
        self._inputs = items.inputs.cpu().numpy()

    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        return [self._scores(task) for task in tasks]

    def _scores(self, task: Task) -> Scores:
        names, inputs = self._items.names(task.labels).cpu().numpy(), self._inputs
        heads = [
            Shots(x.name, name[None], inputs[list(x.positives[:MAX_EXCLUSIVE_SHOTS])], inputs[:0])
            for x, name in zip(task.lessons, names, strict=True)
        ]
        queries = self._items.inputs[task.queries]
        classes = Classes(heads, self._unrelated, queries.device)
        values, emitted = classes.choose(queries, KernelClassifier(classes).logits(queries))
        return Scores(values, emitted & ~self._items.blank[task.queries, None].numpy())


class Matched:
    """Every query against every shot."""

    def __init__(self, matcher: Matcher, contents: Sequence[Content]) -> None:
        self._matcher, self._texts = matcher, cast(Sequence[str], contents)

    @torch.no_grad()
    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        return [
            self._scores(
                task.labels,
                [[self._texts[row] for row in lesson.positives] for lesson in task.lessons],
                [self._texts[row] for row in task.queries],
            )
            for task in tasks
        ]

    def _scores(self, labels: list[str], classes: list[list[str]], queries: list[str]) -> Scores:
        shots = [self._matcher.tokens(texts)[0] for texts in classes]
        return Scores(
            self._matcher(shots, self._matcher.tokens(queries)[0]).softmax(1).cpu().numpy()
        )


class Retrieved(Matched):
    """Retrieval-then-classify. Without a `retriever` it is as served, and may choose no label."""

    def __init__(
        self,
        matcher: Matcher,
        contents: Sequence[Content],
        background: Tensor,
        retriever: Retriever | None = None,
    ) -> None:
        super().__init__(matcher, contents)
        self._unrelated, self._retriever = unrelated_cosine(background), retriever

    def _scores(self, labels: list[str], classes: list[list[str]], queries: list[str]) -> Scores:
        matcher, device = self._matcher, self._matcher.encoder.device
        names, *shots = (matcher.tokens(x)[0] for x in (list(map(as_text, labels)), *classes))
        known = Classes(
            as_shots(matcher, labels, names, shots, [()] * len(labels)), self._unrelated, device
        )
        ranking = self._retriever(classes, queries) if self._retriever else None
        reranker = Reranker(matcher, shots, known.prototypes)
        logits, vectors = reranker.logits(matcher.tokens(queries)[0], ranking)
        if self._retriever:
            return Scores(logits.softmax(1).cpu().numpy())
        values, emitted = known.choose(vectors, logits)
        return Scores(values, emitted & np.array([[bool(text.strip())] for text in queries]))


def by_words(classes: list[list[str]], queries: list[str]) -> Tensor:
    return Bm25(classes).scores(queries)


def by_encoder(matcher: Matcher) -> Retriever:
    """The cosine to the mean of each class's shots, under this matcher's encoder."""

    def retrieve(classes: list[list[str]], queries: list[str]) -> Tensor:
        sums = torch.stack([matcher.embed_texts(texts).sum(0) for texts in classes])
        return matcher.embed_texts(queries) @ torch.nn.functional.normalize(sums, dim=1).T

    return retrieve
