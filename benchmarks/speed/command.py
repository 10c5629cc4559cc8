"""The `tag` command, from its start to its end."""

import csv
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.rig.worker import ROOT
from benchmarks.speed.testbed import Testbed
from benchmarks.speed.workloads import Workload
from benchmarks.tables import Ratio, median_and_range, print_table, ratios_of

_FEW_ROWS, _FEW_LABELS = 6, 3
_ROWS_A_SECOND = 10_000  # of a round, so that the command's start is a small part of its time


def tag_files(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Time `tag` on a few rows beside importing torch, and on many with one core and with two."""
    few = _tag_command(testbed.folder / "few", workload, _FEW_ROWS, _FEW_LABELS)
    rows = round(_ROWS_A_SECOND * testbed.seconds)
    many = _tag_command(testbed.folder / "many", workload, rows, len(workload.shots))
    cores = sorted(testbed.cores | testbed.spare_cores)
    one, two = cores[-1:], cores[-2:]
    starts = [
        (_seconds(few, one), _seconds([sys.executable, "-c", "import torch"], one))
        for _ in range(testbed.rounds)
    ]
    tagging, importing = zip(*starts, strict=True)
    alone, paired = _seconds(many, one), _seconds(many, two)
    lines = {
        "`import torch`": importing,
        f"`tag` on {_FEW_ROWS} rows": tagging,
        f"`tag` on {rows:,} rows, one core": [alone],
        f"`tag` on {rows:,} rows, two cores": [paired],
    }
    print_table(
        "A whole process", ["seconds"], ([x, median_and_range(y)] for x, y in lines.items())
    )
    return [
        Ratio(
            "time of `tag` on a few rows, against importing torch",
            ratios_of(tagging, importing),
            most=1.6,
        ),
        Ratio("`tag` on two cores, against one", [alone / paired], 1.6),
    ]


def _tag_command(folder: Path, workload: Workload, rows: int, labels: int) -> list[str]:
    folder.mkdir()
    shots = ((x["text"], name) for name, own in islice(workload.shots.items(), labels) for x in own)
    items = _csv(
        folder / "items.csv", ["text"], ([x["text"]] for x in islice(workload.stream(), rows))
    )
    examples = _csv(folder / "examples.csv", ["text", "labels"], shots)
    return [sys.executable, str(ROOT / "cli.py"), "tag", items, "--examples", examples]


def _csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return str(path)


def _seconds(command: list[str], cores: list[int]) -> float:
    began, pin = time.monotonic(), partial(os.sched_setaffinity, 0, cores)
    subprocess.run(command, capture_output=True, check=True, preexec_fn=pin)
    return time.monotonic() - began
