"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from sin.defaults import BUILTIN_ENCODERS

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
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
