"""The size of a run, and which fault strikes which worker when."""

import random
from dataclasses import dataclass
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal[
    "kill", "freeze", "wipe", "add", "kill adapter", "freeze adapter", "stop broker", "kill broker"
]

ADAPTER = "adapter"
_SESSION_TIMEOUT = 10


@dataclass(frozen=True)
class Form:
    """`workers` run from the start, beside the adapter. The seed picks one of each `faults`.

    `join_window` is short, so that `join` is trimmed among the faults. An item and its first
    annotation are sent within about two seconds of each other, so they must still meet.
    """

    items: int
    labels: int
    workers: int
    faults: list[list[Kind]]
    join_window: str = "20s"


FULL = Form(
    items=100_000,
    labels=210,
    workers=3,
    faults=[
        ["kill"],
        ["freeze"],
        ["kill", "freeze"],
        ["add"],
        ["kill adapter"],
        ["freeze adapter"],
        ["stop broker", "kill broker"],
        ["wipe"],
    ],
)
SHORT = Form(15_000, 30, workers=2, faults=[["freeze"], ["add"], ["stop broker"], ["wipe"]])


@dataclass(frozen=True)
class Fault:
    """It strikes once `share` of its wave's items are tagged. A freeze lasts `seconds`."""

    kind: Kind
    victim: str | None
    share: float
    seconds: float


def worker_name(number: int) -> str:
    return f"worker-{number}"


def schedule(form: Form, seed: int) -> list[Fault]:
    rng = random.Random(f"schedule {seed}")
    kinds = [rng.choice(choices) for choices in form.faults]
    rng.shuffle(kinds)
    # A wipe comes in the second half, when there are compacted topics to recover from.
    if "wipe" in kinds:
        kinds.remove("wipe")
        kinds.insert(rng.randint((len(kinds) + 1) // 2, len(kinds)), "wipe")
    faults, workers = [], form.workers
    for kind in kinds:
        victim: str | None = worker_name(rng.randrange(workers))
        if kind == "add":
            victim, workers = worker_name(workers), workers + 1
        elif " " in kind:
            victim = ADAPTER if kind.endswith(ADAPTER) else None
        seconds = _SESSION_TIMEOUT + rng.uniform(2, 6)
        faults.append(Fault(kind, victim, rng.uniform(0.05, 0.4), seconds))
    return faults
