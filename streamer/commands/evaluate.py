"""The `evaluate` command."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sin.data.layout import Layout
from sin.evaluation.methods.names import GROUPS, METHODS
from sin.evaluation.request import PROTOCOLS, Request
from streamer.commands.layout import with_layout
from streamer.commands.opening import open_model
from streamer.commands.options import Data, Device, EncoderOption, Json
from streamer.commands.output import print_json, print_results, track
from streamer.errors import UserError
from streamer.settings import load_settings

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
            help="Score this model folder, or builtin. Default: train one for each label split.",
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
) -> None:
    """Score methods on labels that they were not trained on, with baselines beside them."""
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
        _check_writable(report, data)
    from sin.data.benchmarks import load_data
    from sin.evaluation.run import Evaluator

    benchmark = load_data(data, settings.data_store, layout)
    loaded = open_model(settings) if model else None
    evaluator = Evaluator(request, settings.home / "evaluate", loaded, settings.device, track)
    results, answers = evaluator.run(data, benchmark)
    if as_json:
        print_json(results)
    else:
        print_results(results)
    if report:
        from sin.evaluation.report.page import render

        report.write_text(render(results, answers), encoding="utf-8", errors="replace")
        log.info("Wrote %s", report)


def _check_writable(report: Path, data: str) -> None:
    """Fail before a long training rather than after it."""
    if report.is_dir() or report.resolve() == Path(data).resolve():
        raise UserError(f"--report would overwrite {report}: name a file such as report.html")
    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=report.parent).close()
    except OSError as error:
        raise UserError(f"cannot write the report to {report}: {error.strerror}") from None
