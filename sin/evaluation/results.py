"""What an evaluation found. `--json` prints a `Results` as it is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

from sin.evaluation.protocols import Scores
from sin.evaluation.published import published
from sin.evaluation.request import GIVE_PROBABILITIES
from sin.evaluation.task_set import Metrics, TaskSet


@dataclass(frozen=True)
class MeanAndSpread:
    """The mean over the seeds, half the width of its 95% interval, and each seed's value."""

    mean: float
    interval: float | None
    values: list[float]

    @classmethod
    def of(cls, values: Sequence[float]) -> "MeanAndSpread":
        count, interval = len(values), None
        if count > 1:
            interval = float(student.ppf(0.975, count - 1) * np.std(values, ddof=1) / count**0.5)
        return cls(float(np.mean(values)), interval, list(values))


class SeedMetrics(NamedTuple):
    """One seed's tasks, and each method's metrics on them."""

    task_set: TaskSet
    figures: dict[str, Metrics]


class SeedScores(NamedTuple):
    """One seed's tasks, and each method's scores on them."""

    task_set: TaskSet
    scores: dict[str, list[Scores]]


@dataclass(frozen=True)
class ResultTable:
    """One setting's metrics, by method, over all seeds."""

    shots: int
    ways: int | None
    single: bool  # whether each query was given one label
    labels: list[int]  # how many were scored, for each seed
    true_tags_per_item: float
    methods: dict[str, dict[str, MeanAndSpread]]
    published: dict[str, dict[str, float]] | None

    @classmethod
    def of(cls, measured: Sequence[SeedMetrics]) -> "ResultTable":
        task_sets = [each.task_set for each in measured]
        setting = task_sets[0].setting
        methods = {
            name: {
                figure: MeanAndSpread.of([each.figures[name][figure] for each in measured])
                for figure in figures
                if figure != "mean_score" or name in GIVE_PROBABILITIES
            }
            for name, figures in measured[0].figures.items()
        }
        return cls(
            shots=setting.shots,
            ways=setting.ways,
            single=setting.single,
            labels=[
                len({x for task in task_set.tasks for x in task.labels}) for task_set in task_sets
            ],
            true_tags_per_item=float(
                np.mean([y.sum(1).mean() for e in task_sets for y in e.truths])
            ),
            methods=methods,
            published=published(task_sets[0].pool.name, setting) or None,
        )


@dataclass(frozen=True)
class Results:
    """All tables of an evaluation.

    `corrected` and `mistaught` repeat the table at `headline` with changed evidence.
    """

    data: str
    protocol: str
    scored: str  # `new` labels on test items, or `validation` labels on held-out training items
    seeds: list[int]
    models: list[str]  # SIN's fingerprints
    tables: list[ResultTable]
    headline: int
    curve: list[ResultTable] | None = None
    corrected: ResultTable | None = None
    mistaught: ResultTable | None = None
    notes: list[str] = field(default_factory=list)
