"""Fitting a model to the texts or the vectors in a user's file."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO

from sin import calibration
from sin.content import Content, Sparse
from sin.data.labelled import VectorWidth
from sin.encoders.cache import EncodingCache
from sin.errors import ContentError, SinError
from sin.model import Model
from sin.models.builtin.model import KIND
from sin.progress import Track
from streamer.actions.files.reading import ExampleFile, ExampleRow, ItemRow, checked_items
from streamer.settings import Settings
from topics import messages

log = logging.getLogger(__name__)

_FEW_ITEMS = 2 * calibration.FEWEST_ITEMS  # below which the examples join the background
_CACHED_ENCODINGS = 4 * calibration.MOST_ITEMS


class SpooledItems:
    """Items that wait in a temporary file, so that they can be read again in bounded memory.

    Reading stops at a bad row. Iterating gives the items before it, and then raises its `error`.
    """

    def __init__(self, items: Iterable[messages.Item], file: IO[bytes]) -> None:
        self.error: SinError | None = None
        self._file, self._count = file, 0
        try:
            for item in items:
                file.write(item.encode() + b"\n")
                self._count += 1
        except SinError as error:
            self.error = error

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[messages.Item]:
        yield from self.good()
        if self.error:
            raise self.error

    def good(self) -> Iterator[messages.Item]:
        """Give the items before any bad row."""
        self._file.seek(0)
        return map(messages.Item.model_validate_json, self._file)


def calibrated_on_texts(
    model: Model, items: SpooledItems, examples: ExampleFile, track: Track
) -> Model:
    """Calibrate a model on the texts of the items and the examples, and keep their encodings."""
    contents = chain(items.good(), (x.annotation.item for x in examples.rows if x.annotation.item))
    texts = chain((content.text or "" for content in contents), examples.unlabelled)
    cached = model.with_text_cache(_CACHED_ENCODINGS + len(examples.rows))
    try:
        fitted = calibration.calibrate(cached, texts, 0, track)
    except SinError as error:
        if model.config.method == KIND:
            raise
        log.info("This kind of model is used as it is, since %s", error)
        return model
    if isinstance(cached.encoder, EncodingCache):
        cached.encoder.pin()  # or a long file would push the sample out before its rows come
    log.info("Calibrated on these files (%s)", fitted.fingerprint)
    return fitted.with_cache_of(cached)


def peek_for_vectors(rows: Iterator[ItemRow]) -> tuple[bool, Iterator[ItemRow]]:
    """Return whether the first item has only features, and all the rows, still unread."""
    first = list(islice(rows, 1))
    return any(row.item.text is None for row in first), chain(first, rows)


class OwnVectors:
    """A reader of vectors that all have one width: `width`, or else what the items show."""

    def __init__(self, base: str, settings: Settings, width: int | None = None) -> None:
        self._base, self._settings, self._given = base, settings, width
        self._width = VectorWidth(stated=width or 0)

    def check(self, content: messages.Content, stated: object = None) -> None:
        """Raise `ContentError` unless the vector fits those seen so far."""
        vector = _vector(content)
        if self._given and not isinstance(vector, Sparse) and len(vector) != self._given:
            raise ContentError(f"features: --width is {self._given}, and this has {len(vector)}")
        self._width.add(vector, stated)
        if self._given and self._width.least > self._given:
            raise ContentError(f"features: this needs a --width of {self._width.least} or more")

    def read(self, source: str, rows: Iterable[ItemRow]) -> Iterator[messages.Item]:
        """Yield the rows' items, and check each vector."""
        return checked_items(source, rows, lambda row: self.check(row.item, row.width))

    def calibrated(self, items: Iterable[messages.Content], seed: int, track: Track) -> Model:
        """Calibrate the base model on these vectors."""
        device, exclusive = self._settings.device, self._settings.exclusive
        return calibration.calibrate_vectors(
            map(_vector, items),
            seed,
            track,
            width=self._width,
            base=self._base,
            device=device,
            exclusive=exclusive,
        )

    def for_tagging(
        self, items: SpooledItems, examples: Sequence[ExampleRow], track: Track
    ) -> Model:
        """Calibrate the base model on all of a file's items."""
        if items.error:
            raise items.error
        self._width.stated = self._width.least  # no other item will come
        few = len(items) < _FEW_ITEMS
        more = (row.annotation.item for row in examples if few and row.annotation.item)
        model = self.calibrated(chain(items, more), 0, track)
        log.info(
            "The items hold vectors and no model is named, so builtin was calibrated on them "
            "(%s). For a worker, or to tag other files alike, run `calibrate ITEMS --out DIR`.",
            model.fingerprint,
        )
        return model


def _vector(content: messages.Content) -> Content:
    if (features := content.features) is None:
        raise ContentError("has only text, and the items hold features; keep one kind")
    return features if isinstance(features, list) else Sparse(features.indices, features.values)
