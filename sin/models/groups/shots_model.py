"""The base of the exclusive models, whose heads are their labels' encoded shots."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from sin.content import Content
from sin.encoders import SentenceEncoder
from sin.folder import Config
from sin.heads import Decisions, Reasons, Shots, Table
from sin.labels import Evidence, label_id
from sin.model import Model
from sin.models.groups.classes import Classes, unrelated_cosine

T = TypeVar("T")
# Contents -> (items, width) unit vectors, (items, classes) logits, and whose ends went unread.
Reader: TypeAlias = Callable[[Sequence[Content]], tuple[Tensor, Tensor, list[bool]]]


class ShotsModel(Model[Shots]):
    """Gives an item at most one tag. A subclass says how it ranks the classes."""

    exclusive = True

    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        super().__init__(config, tensors, text_encoder)
        self._unrelated = unrelated_cosine(tensors["background"])

    def past_heads(self) -> list[Shots]:
        return self.make_heads([Evidence(name) for name in self.config.past_labels])

    def stack(self, heads: Sequence[Shots]) -> Table:
        if not heads:
            return _NoLabels()
        heads = sorted(heads, key=lambda head: label_id(head.label))
        classes = Classes(heads, self._unrelated, self.device)
        return _ShotsTable(heads, classes, self._reader(heads, classes))

    @abstractmethod
    def _reader(self, heads: Sequence[Shots], classes: Classes) -> Reader:
        """Make the function that encodes items and scores them against these classes."""

    def _by_past_label(self, shots: Sequence[T]) -> dict[str, T]:
        """Key the stored shots, which are in the order of the past labels, by label."""
        if len(shots) != len(self.past_labels):
            raise RuntimeError("the configuration does not describe these weights")
        return dict(zip(self.past_labels, shots, strict=True))


class _ShotsTable:
    def __init__(self, heads: Sequence[Shots], classes: Classes, read: Reader) -> None:
        self.labels = [head.label for head in heads]
        self._thresholds = [head.threshold for head in heads]
        self._classes, self._read = classes, read

    @torch.no_grad()
    def decide(self, contents: Sequence[Content]) -> Decisions:
        items, logits, cut = self._read(contents)
        return Decisions(*self._classes.choose(items, logits), cut)

    def threshold(self, column: int) -> float | None:
        return self._thresholds[column]

    @torch.no_grad()
    def explain(self, content: Content, column: int) -> Reasons:
        items, logits, _ = self._read([content])
        weighing = self._classes.weigh(items, logits)
        choice, scope = float(weighing.choice[0, column]), float(weighing.scope[0, 0])
        return Reasons(None, {"choice": choice, "scope": scope})


class _NoLabels:
    """The table of a model that has no labels yet."""

    def __init__(self) -> None:
        self.labels: list[str] = []

    def decide(self, contents: Sequence[Content]) -> Decisions:
        scores = np.empty((len(contents), 0), np.float32)
        return Decisions(scores, scores > 0, [False] * len(contents))

    def threshold(self, column: int) -> float | None:
        raise IndexError(column)

    def explain(self, content: Content, column: int) -> Reasons:
        raise IndexError(column)
