"""What the rest of the package knows of an encoder."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import torch
from torch import Tensor

from sin.content import Content
from sin.data.markup import visible_text
from sin.encoders.parts import Encodings
from sin.errors import ContentError
from sin.labels import label_id

WIDEST = 1536  # of a vector, so that a label's shots fit in one record
_SURROGATE = re.compile("[\ud800-\udfff]")


class Encoder(Protocol):
    """Reads one kind of item: texts, or feature vectors."""

    width: int

    def check(self, content: Content) -> None:
        """Raise `ContentError` unless `encode` can read the content."""

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        """(items, width) vectors, and for each item whether its end went unread."""

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        """As `encode`, with the states of each item's parts."""

    def efforts(self, contents: Sequence[Content]) -> list[int]:
        """For each item, how many tokens a transformer would have to read."""


class SentenceEncoder(ABC):
    """An `Encoder` of texts, and so of label names. Every model has one.

    A subclass sets the four attributes and writes `encode`.
    """

    source: str  # from which `load_encoder` opens it again, in any working directory
    digest: str  # changes with anything that can change a vector, and is part of a fingerprint
    width: int
    device: torch.device
    revision: str | None = None  # of `source`, if that is on the model hub

    @abstractmethod
    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        """(texts, width) unit vectors on `device`, and for each text whether its end went unread.

        A vector depends on no other text. Several threads may call this at once.
        """

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        """As `encode`. An encoder that has no states of tokens gives each text as one part."""
        return Encodings.whole(*self.encode(contents))

    def efforts(self, contents: Sequence[Content]) -> list[int]:
        return [0] * len(contents)

    def can_read(self, text: str) -> bool:
        """Whether it knows the characters of most of this text."""
        return True

    def cleaned(self, text: str) -> str:
        """As a model of format 4 reads it: without markup, and blank if it is unreadable."""
        return text if self.can_read(text := visible_text(text)) else ""

    def check(self, content: Content) -> None:
        if not isinstance(content, str):
            if isinstance(content, bytes | Mapping) or not hasattr(content, "__len__"):
                raise ContentError(f'text: got {content!r:.40}; give a string, and "" for no text')
            raise ContentError(
                "features: this model reads text, not features; make one for your vectors with "
                "`calibrate ITEMS --model builtin --out DIR`, and set SIN_MODEL or pass --model"
            )
        if _SURROGATE.search(content):
            raise ContentError("text: holds half of a surrogate pair, which is not Unicode text")

    def encode_names(self, names: Sequence[str], descriptions: Sequence[str] = ()) -> Tensor:
        """(names, width). Every spelling of a label gives the same vector."""
        described = zip(names, descriptions or [""] * len(names), strict=True)
        return self.encode([as_text(*label) for label in described])[0]


class NoText(SentenceEncoder):
    """For a model of the user's own vectors, which share no space with label names."""

    def __init__(self, device: torch.device) -> None:
        self.source, self.digest, self.width, self.device = "", "", 1, device

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        return torch.zeros(len(contents), 1, device=self.device), [False] * len(contents)


def as_text(name: str, description: str = "") -> str:
    """A label as the encoder reads it."""
    words = re.sub(r"[-_]+", " ", label_id(name))
    return f"{words}: {description}" if description else words
