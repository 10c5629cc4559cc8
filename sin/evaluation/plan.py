"""The splits and settings of an evaluation. Too little data fails here, before any training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sin.data.dataset import LabelSplit, split_labels
from sin.datasets.catalogue import BENCHMARKS
from sin.errors import SinError
from sin.evaluation.protocols import Pool, Setting
from sin.evaluation.request import SEEDS, Request
from sin.evaluation.studies import CURVE
from sin.evaluation.task_set import TaskSet, eligible, usable
from sin.labels import label_id
from sin.model import Model

USUAL_SHOTS = 5
_PAPER_WAYS, _PAPER_SHOTS = (5, 10), (1, 5)


class TaskSets(NamedTuple):
    """One setting's tasks: those that tune a method, and those that test it."""

    tuning: TaskSet
    testing: TaskSet


@dataclass(frozen=True)
class Plan:
    """One seed's label split, and its tasks for the tables and for the curve against shots."""

    seed: int
    split: LabelSplit
    tables: list[TaskSets]
    curve: list[TaskSets]


def plan(pool: Pool, request: Request, model: Model | None) -> list[Plan]:
    """Split the labels and draw the tasks, for each seed of the request."""
    splits = _splits(pool, request, model)
    if request.validation:
        splits = {seed: x.model_copy(update={"new": x.validation}) for seed, x in splits.items()}
    tuning = pool.without_queries()
    if request.single:
        return [_single_label(pool, tuning, request, *each) for each in splits.items()]

    def feasible(settings: Sequence[Setting]) -> list[Setting]:
        """Keep the default settings that the data allow, or else the first, to be refused."""
        sets = [(pool, split.new) for split in splits.values()]
        sets += [(tuning, split.validation) for split in splits.values()]
        return [
            setting
            for setting in settings
            if all(len(eligible(x, y, setting)) >= (setting.ways or 1) for x, y in sets)
        ] or list(settings[:1])

    protocol = request.protocol
    if protocol == "episodes":
        shots = sorted({*request.shots} or _PAPER_SHOTS)
        largest = [Setting(protocol, shots[-1], k) for k in sorted({*request.ways} or _PAPER_WAYS)]
        largest = largest if request.ways else feasible(largest)
        tables = [setting._replace(shots=count) for setting in largest for count in shots]
    else:
        tables = [Setting(protocol, shots) for shots in sorted({*request.shots} or {USUAL_SHOTS})]
    curve = feasible([Setting(protocol, shots) for shots in CURVE]) if request.studies else []

    def pairs(settings: list[Setting], split: LabelSplit, seed: int) -> list[TaskSets]:
        """Draw each setting's tasks, all on the labels that have enough items for the largest."""
        if not settings:
            return []
        most = max(settings, key=lambda setting: (setting.shots, setting.ways))
        new = usable(pool, split.new, most, "new")
        if not most.ways:
            most = _affordable(tuning, split.validation, most)
        validation = usable(tuning, split.validation, most, "validation")
        return [
            TaskSets(
                TaskSet.for_tuning(
                    tuning, validation, x._replace(shots=min(x.shots, most.shots)), seed
                ),
                TaskSet.for_testing(pool, new, x, seed),
            )
            for x in settings
        ]

    return [
        Plan(seed, split, pairs(tables, split, seed), pairs(curve, split, seed))
        for seed, split in splits.items()
    ]


def _single_label(pool: Pool, tuning: Pool, request: Request, seed: int, split: LabelSplit) -> Plan:
    """Plan for single-label data. `gfsl` teaches every label, whichever split it is in."""
    shots, labels = sorted({*request.shots} or {USUAL_SHOTS}), split.new
    sizes: Sequence[int | None] = [None]
    if request.protocol == "episodes":
        found = len(eligible(pool, labels, Setting("episodes", shots[-1], single=True)))
        sizes = sorted({*request.ways} or {k for k in _PAPER_WAYS if k <= found} or _PAPER_WAYS[:1])
    else:
        labels = [*split.past, *split.validation, *([] if request.validation else split.new)]
    labels = usable(pool, labels, Setting(request.protocol, shots[-1], sizes[-1], True), "new")

    # Choosing takes two labels, and a split of a few leaves fewer for validation.
    spare = split.validation if len(split.validation) > 1 else split.past + split.validation
    tuned = _affordable(tuning, spare, Setting("gfsl", shots[-1], single=True))
    validation = usable(tuning, spare, tuned, "validation")
    task_set = TaskSet.for_tuning(tuning, validation, tuned, seed)
    settings = (Setting(request.protocol, count, k, True) for k in sizes for count in shots)
    return Plan(
        seed,
        split,
        [TaskSets(task_set, TaskSet.for_testing(pool, labels, x, seed)) for x in settings],
        [],
    )


def _affordable(tuning: Pool, labels: Sequence[str], setting: Setting) -> Setting:
    """Lower the shots until tuning, which sees only part of the items, has enough labels."""
    fewer = (setting._replace(shots=count) for count in range(setting.shots, 0, -1))
    enough = min(2, len(labels)) if setting.single else 1
    return next((x for x in fewer if len(eligible(tuning, labels, x)) >= enough), setting)


def _splits(pool: Pool, request: Request, model: Model | None) -> dict[int, LabelSplit]:
    """Choose each seed's past, validation and new labels. A model's past labels are never new."""
    name, labels, seeds = pool.name, pool.data.labels, request.seeds or SEEDS
    if not model:
        return {seed: split_labels(name, pool.data, seed) for seed in seeds}
    stored = model.split
    if stored and {*stored.past, *stored.validation, *stored.new} == set(labels):
        return dict.fromkeys(request.seeds or [stored.seed], stored)

    # A model from elsewhere: of a benchmark, half of the unseen labels tune the baselines.
    past = [label for label in labels if label_id(label) in model.past_labels]
    unseen = [label for label in labels if label_id(label) not in model.past_labels]
    if request.single and not past:  # the same episodes as for the methods that train
        return {seed: split_labels(name, pool.data, seed) for seed in seeds}
    if len(unseen) < 2:
        raise SinError(
            f"{name} has {len(unseen)} labels that are new to the model, and 2 are needed: "
            "use --model builtin; or evaluate without --model, which holds labels out"
        )
    if name not in BENCHMARKS:  # all are scored. The baselines tune on other items of them
        split = LabelSplit(data=name, seed=0, past=past, validation=unseen, new=unseen)
        return {seed: split.model_copy(update={"seed": seed}) for seed in seeds}
    splits = {}
    for seed in seeds:
        halves = np.split(np.random.default_rng(seed).permutation(len(unseen)), [len(unseen) // 2])
        validation, new = ([unseen[i] for i in sorted(half)] for half in halves)
        splits[seed] = LabelSplit(data=name, seed=seed, past=past, validation=validation, new=new)
    return splits
