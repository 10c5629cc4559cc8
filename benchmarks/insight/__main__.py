"""`python -m benchmarks.insight`. benchmarks/README.md has the methods."""

from typing import Annotated

import typer

from benchmarks.insight import audits, changes, proposals
from benchmarks.suite.sets import ITEMS, SETS, Draw
from benchmarks.tables import Row, print_means
from sin.datasets.catalogue import sample_of
from sin.models.loading import load_model
from streamer.commands.output import track
from streamer.settings import load_settings

_TOPICAL = ("clinc150", "huffpost", "cooking")


def main(
    sets: Annotated[list[str] | None, typer.Argument(help=f"Default: {' '.join(SETS)}.")] = None,
    seed: int = 0,
    audit: Annotated[bool, typer.Option(help="Also simulate audits, the slowest part.")] = True,
) -> None:
    """Measure how far the product's own figures, proposals and alerts can be trusted."""
    settings, trials = load_settings(), []
    proposed: list[Row] = []
    drifted: list[Row] = []
    for name in track(sets or SETS, "Simulating"):
        plain = load_model("builtin", settings.device).with_encoding_cache(5 * ITEMS)
        draw = Draw.of(sample_of(name, settings.data_store, ITEMS), seed)
        fitted = draw.calibrated(plain)
        if audit:
            trials += audits.simulate(plain, draw, draw.lessons[:12:2], seed)
            trials += audits.simulate(fitted, draw, draw.lessons[1:12:2], seed)
        if name in _TOPICAL:
            proposed += proposals.measure(name, {"": plain, ", calibrated": fitted}, draw, seed)
            whole = sample_of(name, settings.data_store, 5 * ITEMS)
            drifted.append((name, changes.measure(fitted, draw, whole, seed)))
    for rows in (*(audits.summaries(trials) if audit else ()), proposed, drifted):
        print_means(rows)
    print_means(proposals.speed(plain.embed(draw.data.contents), draw))


if __name__ == "__main__":
    typer.run(main)
