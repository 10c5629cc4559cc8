"""Tasks together with their truth, which no method sees: measuring, and tuning on validation."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice
from math import ceil
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from sin.datasets.catalogue import BENCHMARKS
from sin.errors import SinError
from sin.evaluation.protocols import (
    QUERIES_A_CLASS,
    QUERIES_A_LABEL,
    STREAM_PROTOCOLS,
    Method,
    Pool,
    Scores,
    Setting,
    Task,
    episodes,
    scored_labels,
)
from sin.metrics import accuracies, best_threshold, mean_average_precision, quality

Metrics: TypeAlias = dict[str, float]

TEST_EPISODES = 200
SINGLE_LABEL_EPISODES = 500
_TUNING_LESSONS = 100  # where validation labels are few, each is taught several times


@dataclass(frozen=True)
class TaskSet:
    """The tasks of one setting."""

    pool: Pool
    setting: Setting
    tasks: list[Task]

    @classmethod
    def draw(
        cls, pool: Pool, labels: Sequence[str], setting: Setting, seed: int, count: int
    ) -> "TaskSet":
        """Draw `count` episodes, or on a stream `count` sets of shots for all `labels`."""
        if setting.ways:
            asks = QUERIES_A_CLASS if setting.single else QUERIES_A_LABEL
            drawn = episodes(pool, labels, setting.ways, setting.shots, seed, asks)
            tasks = list(islice(drawn, count))
        else:
            draw = STREAM_PROTOCOLS[setting.protocol]
            tasks = [draw(pool, labels, setting.shots, seed + index) for index in range(count)]
        return cls(pool, setting, tasks)

    @classmethod
    def for_testing(
        cls, pool: Pool, labels: Sequence[str], setting: Setting, seed: int
    ) -> "TaskSet":
        count = SINGLE_LABEL_EPISODES if setting.single else TEST_EPISODES
        return cls.draw(pool, labels, setting, seed, count if setting.ways else 1)

    @classmethod
    def for_tuning(
        cls, pool: Pool, labels: Sequence[str], setting: Setting, seed: int
    ) -> "TaskSet":
        count = TEST_EPISODES // 4 if setting.ways else ceil(_TUNING_LESSONS / len(labels))
        return cls.draw(pool, labels, setting, seed, count)

    @cached_property
    def truths(self) -> list[NDArray[np.bool_]]:
        return [self.pool.truth(task.queries, task.labels) for task in self.tasks]

    def measure(self, results: Sequence[Scores]) -> Metrics:
        """Compute each metric's mean over the tasks."""
        rows = [self._measure(*pair) for pair in zip(results, self.truths, strict=True)]
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def tune(self, forms: Sequence[Method]) -> Method:
        """Pick the form that does best here. One with no threshold of its own gets the best."""
        if self.setting.single:
            return max(forms, key=lambda form: self.measure(form(self.tasks))["accuracy"])
        candidates = []
        truth = np.concatenate([truth.ravel() for truth in self.truths])
        for form in forms:
            results = form(self.tasks)
            threshold = best_threshold(np.concatenate([r.values.ravel() for r in results]), truth)
            figures = self.measure(_decided(results, threshold))
            merit = figures["micro_f1"] + figures["auc" if self.setting.ways else "map"]
            candidates.append((merit, form, threshold))
        _, best, threshold = max(candidates, key=lambda candidate: candidate[0])
        return lambda tasks: _decided(best(tasks), threshold)

    def _measure(self, result: Scores, truth: NDArray[np.bool_]) -> Metrics:
        if self.setting.single:
            figures = accuracies(result.values, result.emitted, truth)
            return {"accuracy": figures["accuracy"]} if self.setting.ways else figures
        values, emitted = result.values, result.decisions
        decided = quality(emitted, truth)
        if self.setting.ways:
            auc = 0.5 if truth.all() else roc_auc_score(truth.ravel(), values.ravel())
            return {"micro_f1": decided.micro_f1, "auc": float(auc)}
        return {
            "map": mean_average_precision(values, truth),
            **asdict(decided),
            "mean_score": float(values[emitted].sum() / max(emitted.sum(), 1)),
        }


def eligible(pool: Pool, labels: Sequence[str], setting: Setting) -> list[str]:
    """List the labels that `setting` can score. A benchmark's rare ones count only if all are."""
    usual = scored_labels(pool, labels, setting) if pool.name in BENCHMARKS else None
    return usual or scored_labels(pool, labels, setting, 0)


def usable(pool: Pool, labels: Sequence[str], setting: Setting, kind: str) -> list[str]:
    """List the eligible labels, or refuse if a task needs more. `kind` names them to the user."""
    found, needed = eligible(pool, labels, setting), setting.ways or 1
    if len(found) < needed:
        queries = QUERIES_A_LABEL if setting.ways and not setting.single else 1
        raise SinError(
            f"{len(found)} of the {len(labels)} {kind} labels of {pool.name} have {setting.shots} "
            f"items to teach with and {queries} to score, and {setting.protocol} needs {needed}: "
            f"label more items, or lower --shots{' or --ways' if setting.ways else ''}"
        )
    return found


def _decided(results: Sequence[Scores], threshold: float) -> list[Scores]:
    return [r._replace(emitted=r.values >= threshold) if r.emitted is None else r for r in results]
