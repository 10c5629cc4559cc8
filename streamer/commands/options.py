"""Options that several commands share, among them the flags for reading a file."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from sin.data.layout import FORMATS, Layout
from sin.defaults import BUILTIN_ENCODERS

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="DIR",
        help=f"A model folder, or one of {', '.join(BUILTIN_ENCODERS)}. Default: "
        "SIN_MODEL, else models/default, else builtin.",
    ),
]
Device = Annotated[
    str | None, typer.Option(help="auto, cpu or cuda. Default: SIN_DEVICE, else auto.")
]
Calibrate = Annotated[
    bool, typer.Option(help="Fit a built-in model to the items. Without, each row is scored alone.")
]
Timeout = Annotated[
    float, typer.Option(min=0, help="Seconds to wait for a worker that makes no progress.")
]
LabelArgument = Annotated[str, typer.Argument(metavar="LABEL", help="By any of its names.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, help="The most to show.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write a page with the mistakes.")
]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where to write the model.")]
Data = Annotated[
    str,
    typer.Argument(
        help="A file of labelled items, or a benchmark: delicious, mirflickr, cooking, clinc150, "
        "liu54, huffpost or stackfaq."
    ),
]
EncoderOption = Annotated[
    str | None,
    typer.Option(
        "--encoder",
        metavar="NAME",
        help="A text encoder on the model hub, or its folder. Default: all-MiniLM-L6-v2; for "
        "MGIMN, BERT-Tiny.",
    ),
]


def _flag(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


def _layout_from_flags(
    text_columns: Annotated[
        list[str] | None,
        _flag("--text-column", "NAME", "The text's column or field. Repeat it to join several."),
    ] = None,
    label_column: Annotated[
        list[str] | None,
        _flag("--label-column", "NAME", "Default: labels or label. Repeat it for 0/1 columns."),
    ] = None,
    id_column: Annotated[
        str | None, _flag("--id-column", "NAME", "The ids' column. Default: id.")
    ] = None,
    label_separator: Annotated[
        str | None,
        _flag("--label-separator", "TEXT", "Between labels, or none. Default: any of , ; and |"),
    ] = None,
    delimiter: Annotated[
        str | None, _flag("--delimiter", "CHAR", "Between cells. Default: as in the header.")
    ] = None,
    encoding: Annotated[
        str | None, _flag("--encoding", "NAME", "Of a file that is not UTF-8, such as cp1252.")
    ] = None,
    sheet: Annotated[
        str | None, _flag("--sheet", "NAME", "Of a workbook with several tables.")
    ] = None,
    label_xml: Annotated[
        str | None,
        _flag("--label-xml", "FILE", "An ARFF file's list of labels. Default: the one beside it."),
    ] = None,
    file_format: Annotated[
        str | None,
        _flag("--format", "FORM", f"{', '.join(FORMATS)}. Default: by name and content."),
    ] = None,
) -> Layout:
    if label_separator is not None and label_separator.lower() == "none":
        label_separator = ""
    first, *more = [label_column] if isinstance(label_column, str) else label_column or [""]
    return Layout(
        text_columns=tuple(text_columns or ()),
        label_column=first or None,
        more_label_columns=tuple(more),
        id_column=id_column,
        label_separator=label_separator,
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        encoding=encoding,
        sheet=sheet,
        label_xml=label_xml,
        format=file_format and file_format.lower(),
    )


def with_layout(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `layout` parameter by the flags that describe a file."""
    flags = inspect.signature(_layout_from_flags).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "layout"]
    parameters = [*own, *(flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags.values())]

    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        given = {name: options.pop(name) for name in flags if name in options}
        command(*arguments, **{"layout": _layout_from_flags(**given), **options})

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
