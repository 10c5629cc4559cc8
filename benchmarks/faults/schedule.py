"""The size of a run, and which fault strikes which worker when."""

import random
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal[
    "kill",
    "freeze",
    "wipe",
    "add",
    "kill adapter",
    "freeze adapter",
    "stop leader",
    "kill leader",
    "freeze leader",
    "more partitions",
    "an audit",
    "a calibration",
    "a self-calibration",
    "a revert",
    "a load",
    "a forget",
    "upgrade",
    "upgrade adapter",
]

# Each is struck halfway, by killing its command, a worker and perhaps the adapter.
INTERRUPTED: tuple[Kind, ...] = "a self-calibration", "a revert", "a load", "a forget"
ADAPTER = "adapter"
_SESSION_TIMEOUT = 10


@dataclass(frozen=True)
class Scenario:
    """The size of a run, and its kinds of fault.

    `workers` run from the start, beside the adapter. The seed picks one of each list in `faults`.

    `join_window` is short, so that `join` is trimmed among the faults. An item and its first
    annotation are sent within about two seconds of each other, so they must still meet.
    """

    items: int
    labels: int
    workers: int
    faults: list[list[Kind]]
    join_window: str = "20s"
    nodes: int = 1
    text_model: str | None = None  # a built-in one, in place of the toy model


FULL = Scenario(
    items=40_000,
    labels=120,
    workers=3,
    faults=[
        ["kill"],
        ["freeze"],
        ["add"],
        ["kill adapter", "freeze adapter"],
        ["kill leader"],
        ["freeze leader"],
        ["more partitions"],
        ["an audit"],
        ["a calibration"],
        ["wipe"],
    ],
    join_window="90s",
    nodes=3,
)
SHORT = Scenario(15_000, 30, workers=2, faults=[["freeze"], ["add"], ["stop leader"], ["wipe"]])
TEXT = replace(
    FULL,
    items=3000,
    labels=24,
    workers=2,
    faults=[["kill"], ["kill leader"], ["an audit"], ["a calibration"]],
    text_model="builtin",
)
CHANGES = replace(
    TEXT,
    faults=[["kill leader"], *([kind] for kind in INTERRUPTED)],
    join_window="180s",
    text_model="builtin-fast",
)
UPGRADE = replace(TEXT, faults=[["upgrade"], ["upgrade"], ["upgrade adapter"]], nodes=1)


@dataclass(frozen=True)
class Fault:
    """A fault to inject once `share` of its wave is tagged. A freeze or outage lasts `seconds`."""

    kind: Kind
    victim: str | None
    share: float
    seconds: float


def worker_name(number: int) -> str:
    return f"worker-{number}"


def schedule(scenario: Scenario, seed: int) -> list[Fault]:
    """Pick one seed's faults, their order and their victims."""
    rng = random.Random(f"schedule {seed}")
    kinds = [rng.choice(choices) for choices in scenario.faults]
    rng.shuffle(kinds)
    # These come in the second half, when there are labels, and compacted topics to recover from.
    for late in [kind for kind in kinds if kind in ("wipe", "an audit")]:
        kinds.remove(late)
        kinds.insert(rng.randint((len(kinds) + 1) // 2, len(kinds)), late)
    if {"a forget", "a self-calibration"} <= {*kinds}:  # so that the model holds what is forgotten
        first, second = sorted([kinds.index("a forget"), kinds.index("a self-calibration")])
        kinds[first], kinds[second] = "a self-calibration", "a forget"
    faults: list[Fault] = []
    workers = scenario.workers
    for kind in kinds:
        victim: str | None = worker_name(rng.randrange(workers))
        if kind == "add":
            victim, workers = worker_name(workers), workers + 1
        elif kind == "upgrade":
            victim = worker_name(kinds[: len(faults)].count(kind))
        elif " " in kind and kind not in INTERRUPTED:
            victim = ADAPTER if kind.endswith(ADAPTER) else None
        seconds = _SESSION_TIMEOUT + rng.uniform(2, 6)
        faults.append(Fault(kind, victim, rng.uniform(0.05, 0.4), seconds))
    return faults
