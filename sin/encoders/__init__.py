"""Frozen encoders that turn an item's content into a unit vector.

Start at `load_encoder`, and at the interfaces in `base`. `text` runs a sentence encoder, with the
help of `hub`, `config`, `networks` and `compiled`. `static` sums token vectors, and `features`
encodes the user's own vectors.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import torch
from torch import Tensor

from sin.content import Content
from sin.defaults import PINNED_ENCODERS, STATIC
from sin.device import Arithmetic
from sin.encoders.base import Encoder, NoText, SentenceEncoder
from sin.encoders.features import FeatureEncoder
from sin.encoders.hub import EncoderFiles
from sin.encoders.static import StaticEncoder, is_model2vec
from sin.encoders.text import TextEncoder
from sin.errors import SinError
from sin.progress import Track

__all__ = [
    "Encoder",
    "SentenceEncoder",
    "encode_items",
    "item_encoder",
    "load_encoder",
    "quick_encoder",
]

_CHUNK = 1024


def load_encoder(
    source: str,
    device: torch.device,
    *,
    compiled: bool = True,
    revision: str | None = None,
    digest: str | None = None,
    arithmetic: Arithmetic | None = None,
) -> SentenceEncoder:
    """Load a text encoder from a name on the model hub, or from a folder.

    Compiling pays only if many texts are to be encoded. Pass the `revision` and `digest` that a
    model records to get exactly the encoder that it was made with. `arithmetic` overrules
    `SIN_ARITHMETIC`.
    """
    if not source:
        return NoText(device)
    if source.startswith(STATIC):
        return StaticEncoder.distilled(source.removeprefix(STATIC), revision, device)
    files = None if source in PINNED_ENCODERS else _files(source, revision, digest)
    if files and is_model2vec(files):
        return StaticEncoder.from_model2vec(files, device)
    return TextEncoder(
        source,
        device,
        only_names=not compiled,
        revision=revision,
        digest=digest,
        arithmetic=arithmetic,
    )


def quick_encoder(encoder: SentenceEncoder) -> SentenceEncoder:
    """Return a rough stand-in for an encoder, in which no network runs."""
    is_network = isinstance(encoder, TextEncoder)
    return _distilled(encoder.source, encoder.revision) if is_network else encoder


@lru_cache(1)
def _distilled(source: str, revision: str | None) -> StaticEncoder:
    return StaticEncoder.distilled(source, revision, torch.device("cpu"))


def _files(source: str, revision: str | None, digest: str | None) -> EncoderFiles | None:
    """Find an encoder's files. One that has been loaded before needs no network."""
    with suppress(SinError):  # `TextEncoder` says what is wrong
        held = next(EncoderFiles.local_copies(source, revision), None) if digest else None
        fits = held and revision in (None, held.revision)
        return held if fits else EncoderFiles.find(source, revision)
    return None


def item_encoder(features: int | None, text_encoder: SentenceEncoder) -> Encoder:
    """Return an encoder of this many features, or `text_encoder` if `features` is None."""
    return text_encoder if features is None else FeatureEncoder(features, text_encoder.device)


def encode_items(contents: Sequence[Content], encoder: Encoder, track: Track) -> Tensor:
    """Encode any number of items, in chunks, as (items, width) vectors."""
    starts = track(range(0, len(contents) or 1, _CHUNK), "Encoding items")
    return torch.cat([encoder.encode(contents[start : start + _CHUNK])[0] for start in starts])
