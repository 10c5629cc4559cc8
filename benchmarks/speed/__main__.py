"""`make speed`: prints Markdown tables, and exits with 1 if a ratio is beyond its bound."""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.rig.worker import ROOT
from benchmarks.speed import command, scenarios, workloads
from benchmarks.speed.testbed import Testbed, open_testbed
from benchmarks.speed.workloads import Workload
from benchmarks.tables import Ratio, print_ratios
from sin.errors import SinError
from streamer.errors import one_line
from streamer.settings import load_settings

Comparison = Callable[[Testbed, Workload, ExitStack], list[Ratio]]

_PARTS: dict[str, tuple[Comparison, str]] = {
    "features": (scenarios.features, "delicious"),
    "arrays": (scenarios.arrays, "delicious"),
    "texts": (scenarios.texts, "cooking"),
    "tag": (command.tag_files, "cooking"),
    "many-labels": (scenarios.many_labels, "cooking"),
    "adapting-features": (scenarios.adapting, "delicious"),
    "adapting-texts": (scenarios.adapting, "cooking"),
    "tuning": (scenarios.tuning, "cooking"),
    "new-label": (scenarios.new_label, "cooking"),
    "quality-features": (scenarios.quality, "delicious"),
    "quality-texts": (scenarios.quality, "cooking"),
}
Part = StrEnum("Part", {name: name for name in _PARTS})  # type: ignore[misc]
_TEXT_LABELS = 100
_INSTRUCTIONS = "avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp"


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="Default: all.")] = None,
    cores: Annotated[int, typer.Option(min=1, help="That the contenders take turns on.")] = 1,
    rounds: Annotated[int, typer.Option(min=1, max=50)] = 5,
    seconds: Annotated[float, typer.Option(min=1, max=20, help="Of a round, roughly.")] = 5,
    delays: Annotated[bool, typer.Option(help="Measure them too, in as many rounds.")] = True,
    model: Annotated[
        Path | None, typer.Option(help="From `metatrain delicious`. Default: one is trained.")
    ] = None,
) -> None:
    """Time sin-streamer and its peers on one Kafka broker."""
    settings, chosen = load_settings(), [_PARTS[part] for part in parts or _PARTS]
    needed, loads = {data for _, data in chosen}, {}
    if "delicious" in needed:
        folder = model or _trained(settings.home / "speed-model")
        loads["delicious"] = workloads.delicious(settings.data_store, folder.resolve())
    if "cooking" in needed:
        loads["cooking"] = workloads.cooking(settings.data_store, _TEXT_LABELS)
    flags = Path("/proc/cpuinfo").read_text().split()
    print(f"Instructions: {', '.join(x for x in _INSTRUCTIONS if x in flags)}\n")
    ratios = []
    with (
        tempfile.TemporaryDirectory(prefix="sin-speed-") as scratch,
        open_testbed(settings.home, Path(scratch), cores, rounds, seconds, delays) as testbed,
    ):
        for scenario, data in chosen:
            with ExitStack() as stack:
                ratios += scenario(testbed, loads[data], stack)
    print_ratios(ratios)
    sys.exit(any(ratio.has_regressed for ratio in ratios))


def _trained(folder: Path) -> Path:
    if not folder.exists():
        metatrain = [sys.executable, str(ROOT / "cli.py"), "metatrain", "--out", str(folder)]
        if status := subprocess.run(metatrain, stdout=sys.stderr).returncode:
            sys.exit(status)
    return folder


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    try:
        typer.run(main)
    except SinError as error:
        sys.exit(one_line(error))
