"""Contenders in turn on one workload."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from benchmarks.rig.usage import peak_megabytes
from benchmarks.speed.alone import Ceiling
from benchmarks.speed.contender import Contender, Delay, Round
from benchmarks.speed.report import number, show, spread
from benchmarks.speed.stage import Stage

log = logging.getLogger(__name__)

Runners = Sequence[Contender | Ceiling]

_HEADER = [
    *("items a second", "items a CPU-second"),
    *("delay at (items a second)", "median, ms", "p99, ms"),
    *("tags an item", "peak MB"),
]


@dataclass
class Figures:
    rounds: list[Round] = field(default_factory=list)
    delays: list[Delay] = field(default_factory=list)

    @property
    def rates(self) -> list[float]:
        return [each.items_a_second for each in self.rounds]

    @property
    def p99s(self) -> list[float]:
        return [each.p99 for each in self.delays]


def race(title: str, stage: Stage, runners: Runners, alike: Sequence[object] = ()) -> list[Figures]:
    """Delay is measured at half a runner's peak rate, or half the lowest among those `alike`."""
    figures = {runner: Figures() for runner in runners}
    for runner in runners:
        log.info("%s: warming up %s", title, runner.name)
        runner.warm_up()
    for turn in range(1, stage.rounds + 1):
        log.info("%s: throughput, round %d", title, turn)
        for runner in runners:
            figures[runner].rounds.append(runner.round())
    peaks = {runner: median(figures[runner].rates) for runner in runners}
    shared = [peak for runner, peak in peaks.items() if runner in alike]
    for turn in range(1, stage.rounds + 1):
        log.info("%s: delay, round %d", title, turn)
        for runner in runners:
            if isinstance(runner, Contender):
                peak = min(shared) if runner in alike else peaks[runner]
                figures[runner].delays.append(runner.delay(peak / 2))
    show(title, _HEADER, [_row(runner, figures[runner]) for runner in runners])
    return list(figures.values())


def _row(runner: Contender | Ceiling, figures: Figures) -> list[str]:
    delays = figures.delays
    return [
        runner.name,
        spread(figures.rates),
        spread([each.items_a_cpu_second for each in figures.rounds]),
        number(delays[0].items_a_second) if delays else "",
        spread([each.median for each in delays]),
        spread(figures.p99s),
        number(delays[0].tags_an_item) if delays else "",
        number(peak_megabytes(runner.process)),
    ]
