"""An encoder that does not encode the same item twice."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor

from sin.content import Content, identity
from sin.encoders.base import Encoder


class Remembering:
    """Keeps the `count` encodings last used. For one thread."""

    def __init__(self, encoder: Encoder, count: int) -> None:
        self.width = encoder.width
        self._encoder, self._count = encoder, count
        self._kept: OrderedDict[bytes, tuple[Tensor, bool]] = OrderedDict()

    def check(self, content: Content) -> None:
        self._encoder.check(content)

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        if not contents:
            return self._encoder.encode(contents)
        keys = [hashlib.sha256(identity(content)).digest() for content in contents]
        if new := {key: x for key, x in zip(keys, contents, strict=True) if key not in self._kept}:
            for key, vector, cut in zip(new, *self._encoder.encode([*new.values()]), strict=True):
                self._kept[key] = vector.clone(), cut  # a view would keep its whole batch alive
        found = [self._kept[key] for key in keys]
        for key in keys:
            self._kept.move_to_end(key)
        while len(self._kept) > self._count:
            self._kept.popitem(last=False)
        return torch.stack([vector for vector, _ in found]), [cut for _, cut in found]
