"""`python -m benchmarks.uses`. benchmarks/README.md has the methods."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.suite.sets import fold_model, fold_of
from benchmarks.tables import print_means
from benchmarks.uses import groups, inputs, long_texts, taxonomy

Models = Annotated[Path, typer.Option(help="For the folds' models. One that it lacks is trained.")]
_MODELS = Path("models/suite")

app = typer.Typer(add_completion=False)


@app.command()
def vectors(
    train: Annotated[Path | None, typer.Argument(help="Default: Delicious.")] = None,
    test: Annotated[Path | None, typer.Argument(help="Its labelled test items.")] = None,
) -> None:
    """A user's own vectors, calibrated and never trained on."""
    if bool(train) != bool(test):
        raise typer.BadParameter("give both files, or none")
    print_means(inputs.of_files(train, test) if train and test else inputs.of_delicious())


@app.command()
def encoder(name: str, models: Models = _MODELS) -> None:
    """Another text encoder."""
    sets = "clinc150", "corefx", "travel"
    print_means(inputs.of_encoder(name, {x: fold_model(fold_of(x), models) for x in sets}))


@app.command()
def faster(names: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None) -> None:
    """`builtin` and `builtin-fast` on the suite."""
    print_means(inputs.of_built_in(names or ["builtin", "builtin-fast"]))


@app.command()
def languages() -> None:
    """Tweets in four languages."""
    print_means(inputs.of_languages())


@app.command("groups")
def in_groups(models: Models = _MODELS) -> None:
    """Some intents of CLINC150 as a group, and all of them."""
    for rows in groups.measure(fold_model(fold_of("clinc150"), models)):
        print_means(rows)


@app.command()
def tuning(model: str = "builtin", seeds: int = 1) -> None:
    """All intents of CLINC150 from five shots, with and without tuning."""
    print_means(groups.with_tuning(model, seeds))


@app.command()
def long(model: str = "builtin") -> None:
    """One sentence of CLINC150 in a long text about films."""
    print_means(long_texts.measure(model))


@app.command()
def trees(model: str = "builtin") -> None:
    """Parents and children in a tree, and taught apart."""
    print_means(taxonomy.of_trees(model))


@app.command()
def patterns(model: str = "builtin", items: int = 512) -> None:
    """The tagging rate with 1,000 patterns, and with none."""
    print_means(taxonomy.of_patterns(model, items))


if __name__ == "__main__":
    app()
