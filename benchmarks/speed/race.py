"""Contenders in turn on one workload."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from benchmarks.rig.usage import peak_megabytes
from benchmarks.speed.alone import ModelAlone
from benchmarks.speed.contender import Contender, Delay, Round
from benchmarks.speed.testbed import Testbed
from benchmarks.tables import median_and_range, number, print_table

log = logging.getLogger(__name__)

Runners = Sequence[Contender | ModelAlone]

_HEADER = [
    *("items a second", "items a CPU-second"),
    *("delay at (items a second)", "median, ms", "p99, ms"),
    *("tags an item", "peak MB"),
]


@dataclass
class Timings:
    """One runner's measurements, round by round."""

    rounds: list[Round] = field(default_factory=list)
    delays: list[Delay] = field(default_factory=list)

    @property
    def rates(self) -> list[float]:
        return [each.items_a_second for each in self.rounds]

    @property
    def p99s(self) -> list[float]:
        return [each.p99 for each in self.delays]


def race(
    title: str, testbed: Testbed, runners: Runners, alike: Sequence[object] = ()
) -> list[Timings]:
    """Measure each runner's throughput and delay in turn, and print the table.

    Delay is measured at half a runner's peak rate, or half the lowest among those `alike`. Runners
    that are `alike` are compared by it, so it is then measured whatever the testbed says.
    """
    figures = {runner: Timings() for runner in runners}
    for runner in runners:
        log.info("%s: warming up %s", title, runner.name)
        runner.warm_up()
    for turn in range(1, testbed.rounds + 1):
        log.info("%s: throughput, round %d", title, turn)
        for runner in runners:
            figures[runner].rounds.append(runner.round())
    peaks = {runner: median(figures[runner].rates) for runner in runners}
    shared = [peak for runner, peak in peaks.items() if runner in alike]
    for turn in range(1, testbed.rounds + 1) if testbed.delays or alike else ():
        log.info("%s: delay, round %d", title, turn)
        for runner in runners:
            if isinstance(runner, Contender):
                peak = min(shared) if runner in alike else peaks[runner]
                figures[runner].delays.append(runner.delay(peak / 2))
    print_table(title, _HEADER, [_row(runner, figures[runner]) for runner in runners])
    return list(figures.values())


def _row(runner: Contender | ModelAlone, figures: Timings) -> list[str]:
    delays = figures.delays
    return [
        runner.name,
        median_and_range(figures.rates),
        median_and_range([each.items_a_cpu_second for each in figures.rounds]),
        number(delays[0].items_a_second) if delays else "",
        median_and_range([each.median for each in delays]),
        median_and_range(figures.p99s),
        number(delays[0].tags_an_item) if delays else "",
        number(peak_megabytes(runner.process)),
    ]
