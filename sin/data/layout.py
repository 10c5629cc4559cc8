"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass

from sin.errors import SinError

FORMATS = ("jsonl", "csv", "tsv", "xlsx", "parquet", "fasttext", "arff", "text")


@dataclass(frozen=True)
class Layout:
    """The options for reading a file, one for each flag such as `--text-column`.

    None means the default, or what the file shows. A column's name can also be a path into JSON.
    Several `text_columns` are joined into one text. A `label_separator` of "" splits nothing.
    """

    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    id_column: str | None = None
    label_separator: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    label_xml: str | None = None
    format: str | None = None
    more_label_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise SinError(f"unknown --format {self.format!r}: use {', '.join(FORMATS)}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n '):
            raise SinError(f"--delimiter cannot be {self.delimiter!r}: use one such as ';' or tab")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise SinError(
                f"unknown --encoding {self.encoding!r}: use a name such as cp1252 or utf-16"
            ) from None
