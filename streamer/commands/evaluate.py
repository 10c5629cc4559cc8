"""The `evaluate` command."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sin.data.layout import Layout
from sin.evaluation.request import GROUPS, METHODS, PROTOCOLS, Request
from streamer.commands.audit import print_scores
from streamer.commands.opening import check_report, open_files, open_model
from streamer.commands.options import Data, Device, EncoderOption, Json, with_layout
from streamer.commands.output import print_json, print_results, track
from streamer.errors import UserError
from streamer.settings import Settings, load_settings

if TYPE_CHECKING:
    from sin.evaluation.gold import GoldScores

log = logging.getLogger(__name__)


@with_layout
def evaluate(
    data: Data,
    protocol: Annotated[str, typer.Option(help=f"{', '.join(PROTOCOLS)}.")] = "taught",
    method: Annotated[
        list[str] | None,
        typer.Option(
            help=f"Repeatable; the plain baselines always run. Default: sin. {', '.join(METHODS)}; "
            f"or a group: {', '.join(GROUPS)}."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="Score this folder or built-in model. Default: train one for each label split.",
        ),
    ] = None,
    calibrate: Annotated[
        bool,
        typer.Option("--calibrate", help="First fit --model to the training items, unlabelled."),
    ] = False,
    encoder: EncoderOption = None,
    shots: Annotated[
        list[int] | None,
        typer.Option(help="Repeatable. Default: SIN_SHOTS; for multi-label episodes, 1 and 5."),
    ] = None,
    ways: Annotated[
        list[int] | None, typer.Option(help="Labels an episode. Repeatable. Default: 5 and 10.")
    ] = None,
    seed: Annotated[
        list[int] | None,
        typer.Option(help="Seeds a label split and its shots. Repeatable. Default: 0, 1 and 2."),
    ] = None,
    studies: Annotated[
        bool,
        typer.Option("--studies", help="Also measure more shots, corrections and a wrong example."),
    ] = False,
    validation: Annotated[
        bool,
        typer.Option("--validation", help="For tuning: score validation labels, on no test item."),
    ] = False,
    label_vectors: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A GloVe or word2vec text file, for the paper's methods."
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page with plots. Implies --studies."),
    ] = None,
    device: Device = None,
    as_json: Json = False,
    layout: Layout = Layout(),
    examples: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Score the labels as this file teaches them, on all DATA."
        ),
    ] = None,
) -> None:
    """Score methods on labels that they were not trained on, with baselines beside them."""
    if examples is not None:
        others = method, encoder, shots, ways, seed, studies, validation, label_vectors
        if any(others) or protocol != "taught":
            raise UserError(
                "--examples scores labels as they are taught: leave out the other flags"
            )
        if report:
            check_report(report, data)
            check_report(report, examples)
        scores = _as_taught(
            data, examples, load_settings(model=model, device=device), calibrate, layout
        )
        return print_scores(scores, data, report, as_json)
    settings = load_settings(model=model, device=device, exclusive=False)
    request = Request(
        protocol=protocol,
        methods=method or (),
        shots=shots or (() if protocol == "episodes" else [settings.shots]),
        ways=ways or (),
        seeds=list(dict.fromkeys(seed or ())),
        studies=studies or bool(report and protocol in ("taught", "reviewed")),
        validation=validation,
        label_vectors=label_vectors,
        encoder=encoder,
        calibrate=calibrate,
    )
    if report:
        check_report(report, data)
    from sin.datasets.catalogue import load_data
    from sin.evaluation.run import Evaluator
    from sin.models.training_data import FEWEST_LABELS

    benchmark = load_data(data, settings.data_store, layout)
    few = len(benchmark.train.labels) < FEWEST_LABELS and not benchmark.train.width
    if few and not (model or method or encoder) and protocol not in ("gfsl", "episodes"):
        log.info("%s has too few labels to train on, so the built-in model is scored", data)
        settings.model = model = "builtin"
    loaded = open_model(settings) if model else None
    evaluator = Evaluator(request, settings.home / "evaluate", loaded, settings.device, track)
    results, runs = evaluator.run(data, benchmark)
    if as_json:
        print_json(results)
    else:
        print_results(results)
    if report:
        from sin.evaluation.report.page import render

        report.write_text(render(results, runs), encoding="utf-8", errors="replace")
        log.info("Wrote %s", report)


def _as_taught(
    data: str, examples: str, settings: Settings, calibrate: bool, layout: Layout
) -> "GoldScores":
    """Learn the labels from `examples`, as `tag` does, and score them on all of `data`."""
    from sin import calibration
    from streamer.actions.files.fitting import SpooledItems
    from streamer.actions.files.offline import learn
    from streamer.actions.labels.gold import of_table
    from streamer.inputs.decoding import model_input

    if data == "-":
        raise UserError("with --examples, DATA is read twice: give it as a file")
    with open_files(settings, data, [examples], None, layout) as (model, ledger, items):
        if calibrate and not isinstance(items, SpooledItems):  # which it has been fitted to
            model = calibration.calibrate(model, (model_input(x, model) for x in items), 0, track)
    return of_table(model, learn(model, ledger, True, track), ledger, data, layout, track)
