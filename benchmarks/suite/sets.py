"""The suite's sets, how each is drawn, and which weights may score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sin.calibration import calibrate
from sin.data.dataset import Dataset
from sin.evaluation.protocols import Pool, Rows, arrival_order, taught
from sin.labels import Evidence
from sin.model import Model
from sin.models.kinds import train
from sin.models.training_plan import TrainingPlan
from sin.progress import untracked
from streamer.settings import load_settings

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
ITEMS, _POOL = 5500, 3000  # a smaller set is split in the same proportion
_USES_IN_POOL, _USES_SCORED = 10, 8
_SHOTS = 5
SEEDS = (0, 1, 2)


def fold_of(name: str) -> str:
    return next(fold for fold, sets in FOLDS.items() if name in sets)


def fold_model(fold: str, models: Path) -> str:
    """Return the folder of a fold's model. Train it if need be, as `metatrain --without` does."""
    if fold == "builtin":
        return fold
    if not (models / fold / "config.json").exists():
        settings = load_settings()
        plan = TrainingPlan.of("builtin", settings.data_store, 0, FOLDS[fold])
        train(plan, "sin", None, settings.device, untracked).save(models / fold)
    return str(models / fold)


@dataclass(frozen=True)
class Draw:
    """One seed's pool and scored items, with the labels that are common enough, and their shots."""

    data: Dataset
    pool: Rows
    scored: Rows
    lessons: list[Evidence[int]]

    @classmethod
    def of(cls, data: Dataset, seed: int) -> Self:
        """Split the items at random, and draw five shots of each common label."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(data.contents))
        pool, scored = np.split(order, [len(order) * _POOL // ITEMS])
        uses = data.truth[pool].sum(0), data.truth[scored].sum(0)
        common = (uses[0] >= _USES_IN_POOL) & (uses[1] >= _USES_SCORED)
        data = data.with_labels(rng.permutation(np.array(data.labels)[common]).tolist())
        shots = (rng.choice(pool[x], _SHOTS, replace=False).tolist() for x in data.truth[pool].T)
        return cls(data, pool, scored, list(map(Evidence[int], data.labels, shots)))

    @classmethod
    def of_split(cls, split: Pool, labels: Sequence[str], seed: int) -> Self:
        """Draw from data that has test items of its own. The pool is a sample of the others."""
        pool = arrival_order(split, seed)[:_POOL]
        lessons = taught(split, labels, _SHOTS, seed).lessons
        return cls(split.data.with_labels(labels), pool, split.queries, lessons)

    def calibrated(self, model: Model) -> Model:
        """Calibrate the model on the pool. The result shares the model's encoding cache."""
        return calibrate(model, [self.data.contents[row] for row in self.pool]).with_cache_of(model)
