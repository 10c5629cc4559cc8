"""An encoder that does not encode the same item twice."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

from torch import Tensor

from sin.content import Content, identity
from sin.encoders.base import Encoder
from sin.encoders.parts import Encodings

_PARTS_AN_ITEM = 24  # on average; longer texts leave room for fewer items


class EncodingCache:
    """Keeps the `count` encodings last used. Threads that share it take turns."""

    def __init__(self, encoder: Encoder, count: int) -> None:
        self.width = encoder.width
        self._encoder, self._count = encoder, count
        self._kept: OrderedDict[bytes, Encodings] = OrderedDict()
        self._parts = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Encoder, int]]:
        """A copy starts empty."""
        return type(self), (self._encoder, self._count)

    def make_room(self, count: int) -> None:
        """From now on, keep at least this many."""
        self._count = max(self._count, count)

    def check(self, content: Content) -> None:
        self._encoder.check(content)

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        def without_parts(contents: Sequence[Content]) -> Encodings:
            vectors, _, counts, cut = Encodings.whole(*self._encoder.encode(contents))
            return Encodings(vectors, vectors[:0], counts * 0, cut)

        with self._lock:
            found = self._recall(contents, without_parts, b"whole")
        return found.vectors, found.cut

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        with self._lock:
            return self._recall(contents, self._encoder.encode_parts, b"parts")

    def efforts(self, contents: Sequence[Content]) -> list[int]:
        return self._encoder.efforts(contents)

    def _recall(
        self,
        contents: Sequence[Content],
        read: Callable[[Sequence[Content]], Encodings],
        way: bytes,
    ) -> Encodings:
        if not contents:
            return read(contents)
        keys = [hashlib.sha256(way + identity(content)).digest() for content in contents]
        if new := {key: x for key, x in zip(keys, contents, strict=True) if key not in self._kept}:
            fresh = read([*new.values()])
            self._kept.update(zip(new, fresh.apart(), strict=True))
            self._parts += len(fresh.parts)
        found = Encodings.joined([self._kept[key] for key in keys])
        for key in keys:
            self._kept.move_to_end(key)
        while len(self._kept) > self._count or self._parts > self._count * _PARTS_AN_ITEM:
            self._parts -= len(self._kept.popitem(last=False)[1].parts)
        return found
