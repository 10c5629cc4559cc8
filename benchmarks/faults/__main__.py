"""The fault run's command line."""

import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import sin
from benchmarks.faults.run import Outcome, run_in_scratch_folder
from benchmarks.faults.schedule import CHANGES, FULL, SHORT, TEXT, UPGRADE
from benchmarks.rig.deployment import Setup
from benchmarks.rig.toy import toy_model
from benchmarks.rig.worker import APP, ROOT
from sin.errors import SinError
from streamer.commands.output import print_json
from streamer.settings import load_settings


def summary(outcomes: list[Outcome]) -> dict[str, Any]:
    """Add up the outcomes of all seeds."""
    verdicts = [outcome.verdict for outcome in outcomes if outcome.verdict]
    faults = [fault for outcome in outcomes for fault in outcome.faults]
    items, repeats = sum(v.items for v in verdicts), sum(v.repeated_predictions for v in verdicts)
    return {
        "seeds": len(outcomes),
        "failed": [outcome.seed for outcome in outcomes if outcome.problems],
        "items": items,
        "annotations": sum(v.annotations for v in verdicts),
        "annotations_taken_back": sum(v.annotations_taken_back for v in verdicts),
        "faults": dict(Counter(fault.kind for fault in faults)),
        "faults_with_nothing_in_flight": sum(not fault.in_flight for fault in faults),
        "exits": dict(Counter(each.cause for outcome in outcomes for each in outcome.exits)),
        "duplicate_rate": repeats / max(items, 1),
        "largest_score_gap": max((v.largest_score_gap for v in verdicts), default=None),
    }


def main(
    seed: Annotated[int, typer.Option(help="Fixes the workload and the faults.")] = 0,
    seeds: Annotated[int, typer.Option(min=1, help="Run this many, from --seed on.")] = 1,
    jobs: Annotated[int, typer.Option(min=1, help="Seeds at a time, each on its own broker.")] = 1,
    short: Annotated[bool, typer.Option("--short", help="The short run, as in CI.")] = False,
    text: Annotated[bool, typer.Option("--text", help="A short run of the text model.")] = False,
    changes: Annotated[
        bool, typer.Option("--changes", help="Strike a revert, a load, a forget and a calibration.")
    ] = False,
    upgrade_from: Annotated[
        Path | None, typer.Option(help="A release's checkout, whose workers are replaced in turn.")
    ] = None,
    early_ack: Annotated[
        bool, typer.Option("--early-ack", help="Use broken workers that commit too early.")
    ] = False,
    keep: Annotated[
        Path | None, typer.Option(help="Keep here the logs and topics of seeds that went wrong.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="A line of JSON for each seed, and one for the totals.")
    ] = False,
) -> None:
    """Run workers on real Kafka through faults. Exits with 1 if the checker finds a problem."""
    home = load_settings().home
    asked = (upgrade_from, UPGRADE), (changes, CHANGES), (text, TEXT), (short, SHORT)
    scenario = next((scenario for flag, scenario in asked if flag), FULL)
    app = "benchmarks.faults.early_ack" if early_ack else APP
    builtin = scenario.text_model
    model = Path(sin.__file__).with_name(builtin) if builtin else toy_model(home)
    setup = Setup(home, model, app, root=(upgrade_from or ROOT).resolve())
    one = partial(run_in_scratch_folder, setup, scenario, keep)
    outcomes = []
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for outcome in pool.map(one, range(seed, seed + seeds)):
            outcomes.append(outcome)
            if as_json:
                print_json(asdict(outcome))
            else:
                said = "; ".join(outcome.problems) or "nothing lost, identical labels"
                print(f"seed {outcome.seed}, {outcome.seconds:.0f} s: {said}", flush=True)
    totals = summary(outcomes)
    if as_json:
        print_json(totals)
    else:
        print("\n".join(f"{name.replace('_', ' ')}: {value}" for name, value in totals.items()))
    raise typer.Exit(bool(totals["failed"]))


if __name__ == "__main__":
    try:
        typer.run(main)
    except SinError as error:
        raise SystemExit(str(error)) from None
