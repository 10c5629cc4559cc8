"""The suite's sets, how each is drawn, and which weights may score it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sin.content import Content
from sin.data.benchmarks import sample_of
from sin.data.dataset import Dataset
from sin.data.sources import DataStore
from sin.labels import Evidence

# A set is scored with weights that were trained without its fold. The last fold is in no training.
FOLDS = {
    "a": ("cooking", "emotions", "hint3", "hint3-curekart", "hint3-sofmattress"),
    "b": ("clinc150", "liu54", "disasters", "corefx", "travel"),
    "c": ("huffpost", "robotics"),
    "builtin": ("tweets", "clothing"),
}
SETS = (
    *("cooking", "clinc150", "huffpost", "robotics", "travel", "disasters", "tweets", "emotions"),
    *("clothing", "hint3", "corefx"),
)
POOL, SCORED = 3000, 2500
_USES_IN_POOL, _USES_SCORED = 10, 8
_SHOTS = 5
_ANSWERED_LABELS = 20


def fold_of(name: str) -> str:
    return next(fold for fold, sets in FOLDS.items() if name in sets)


@dataclass(frozen=True)
class Draw:
    """One seed's pool and scored items, with the labels that are common enough, and their shots."""

    pool: Dataset
    scored: Dataset
    evidence: list[Evidence[Content]]

    @classmethod
    def of(cls, name: str, store: DataStore, seed: int) -> Self:
        data, rng = sample_of(name, store, POOL + SCORED), np.random.default_rng(seed)
        order = rng.permutation(len(data.contents))
        pool, scored = map(data.with_items, np.split(order, [len(order) * POOL // (POOL + SCORED)]))
        common = (pool.truth.sum(0) >= _USES_IN_POOL) & (scored.truth.sum(0) >= _USES_SCORED)
        labels = rng.permutation(np.array(data.labels)[common]).tolist()
        pool, scored = pool.with_labels(labels), scored.with_labels(labels)
        shots = (rng.choice(np.flatnonzero(uses), _SHOTS, replace=False) for uses in pool.truth.T)
        taught = zip(labels, shots, strict=True)
        return cls(
            pool, scored, [Evidence(x, pool.with_items(rows).contents) for x, rows in taught]
        )

    def to_answer(self) -> Self:
        """With only the labels that get answers."""
        evidence = self.evidence[:_ANSWERED_LABELS]
        pool, scored = (x.with_labels([e.name for e in evidence]) for x in (self.pool, self.scored))
        return replace(self, pool=pool, scored=scored, evidence=evidence)
