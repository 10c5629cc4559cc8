"""Caches: in memory of encodings, and on disk of derived weights."""

import hashlib
import logging
import os
import threading
from collections import ChainMap, OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from sin.content import Content, identity
from sin.encoders.base import Encoder
from sin.encoders.parts import Encodings

log = logging.getLogger(__name__)

_PARTS_PER_ITEM = 24  # on average; longer texts leave room for fewer items


class EncodingCache:
    """An `Encoder` that keeps the `count` most recently used encodings. It is thread-safe."""

    def __init__(self, encoder: Encoder, count: int) -> None:
        self.width = encoder.width
        self._encoder, self._count = encoder, count
        self._entries: OrderedDict[bytes, Encodings] = OrderedDict()
        self._pinned: dict[bytes, Encodings] = {}
        self._parts = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Encoder, int]]:
        """Copy or pickle the cache without its entries."""
        return type(self), (self._encoder, self._count)

    def is_of(self, encoder: Encoder) -> bool:
        """Tell whether this cache is in front of that very encoder."""
        return self._encoder is encoder

    def pin(self) -> None:
        """Keep the present entries for good, beside the `count` that come later."""
        with self._lock:
            self._pinned.update(self._entries)
            self._entries, self._parts = OrderedDict(), 0

    def make_room(self, count: int) -> None:
        """Raise the cache's size to at least `count` items."""
        self._count = max(self._count, count)

    def check(self, content: Content) -> None:
        self._encoder.check(content)

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        def without_parts(contents: Sequence[Content]) -> Encodings:
            vectors, _, counts, cut = Encodings.whole(*self._encoder.encode(contents))
            return Encodings(vectors, vectors[:0], counts * 0, cut)

        with self._lock:
            found = self._cached(contents, without_parts, b"whole")
        return found.vectors, found.cut

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        with self._lock:
            return self._cached(contents, self._encoder.encode_parts, b"parts")

    def token_counts(self, contents: Sequence[Content]) -> list[int]:
        return self._encoder.token_counts(contents)

    def _cached(
        self,
        contents: Sequence[Content],
        read: Callable[[Sequence[Content]], Encodings],
        way: bytes,
    ) -> Encodings:
        if not contents:
            return read(contents)
        keys = [hashlib.sha256(way + identity(content)).digest() for content in contents]
        held = ChainMap(self._entries, self._pinned)
        if new := {key: x for key, x in zip(keys, contents, strict=True) if key not in held}:
            fresh = read([*new.values()])
            self._entries.update(zip(new, fresh.apart(), strict=True))
            self._parts += len(fresh.parts)
        found = Encodings.joined([held[key] for key in keys])
        for key in filter(self._entries.__contains__, keys):
            self._entries.move_to_end(key)
        while len(self._entries) > self._count or self._parts > self._count * _PARTS_PER_ITEM:
            self._parts -= len(self._entries.popitem(last=False)[1].parts)
        return found


def cached_on_disk(
    key: str, what: str, compute: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Load tensors from Hugging Face's cache, or compute them and try to store them there.

    `key` must cover everything that the result depends on.
    """
    path = Path(constants.HF_ASSETS_CACHE, "sin-streamer/static/default", f"{key}.safetensors")
    with suppress(OSError, SafetensorError):
        return load_file(path)
    log.info("Computing %s, to keep in %s", what, path.parent)
    tensors = compute()
    with suppress(OSError, SafetensorError):  # without the cache, the next load is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(tensors, partial := path.with_suffix(f".{os.getpid()}"))
        partial.replace(path)
    return tensors
