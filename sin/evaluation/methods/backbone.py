"""The paper's frozen extractor, whose features all the episodic methods share."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.protocols import Task
from sin.models.paper.episode import Episode
from sin.models.past_labels.extractor import Extractor


@dataclass(frozen=True)
class Backbone:
    features: Tensor  # (items, width)
    label_vectors: dict[str, Tensor]
    past: dict[str, int]  # label -> its row in `past_vectors`
    past_vectors: Tensor

    @classmethod
    def of(
        cls, items: EncodedDataset, extractor: Extractor, vectors: Tensor, past: Sequence[str]
    ) -> "Backbone":
        """`vectors` has a row for each of the items' labels."""
        return cls(
            extractor.features(items.inputs),
            dict(zip(items.label_columns, vectors, strict=True)),
            {label: row for row, label in enumerate(past)},
            extractor.past_vectors,
        )

    def episode(self, task: Task) -> Episode:
        """The support is all the lessons' examples. One that a label lacks counts as a no."""
        groups = (g for x in task.lessons for g in (x.positives, x.negatives, x.passed_over))
        support = sorted({row for group in groups for row in group})
        positives = [set(lesson.positives) for lesson in task.lessons]
        visible = self.features.new_ones(len(self.past))
        visible[[self.past[label] for label in task.labels if label in self.past]] = 0
        return Episode(
            self.features[support],
            self.features.new_tensor([[row in rows for rows in positives] for row in support]),
            self.features[task.queries],
            torch.stack([self.label_vectors[label] for label in task.labels]),
            visible,
        )
