"""The interfaces of encoders, and how a label's name becomes text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from tokenizers.models import WordPiece
from torch import Tensor, nn

from sin.content import Content
from sin.data.markup import visible_text
from sin.encoders.noise import Speller, may_be_noise, without_blobs
from sin.encoders.parts import Encodings
from sin.encoders.words import WordCache
from sin.errors import ContentError, SinError
from sin.labels import label_id

MAX_WIDTH = 1536  # the most dimensions of a vector, so that a label's examples fit in one record
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ies|es|e|y|(?<!s)s)$")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOKENS_PER_PASS = 2048
_CHECKED_CHARS = 10_000  # word by word for noise. A longer text is searched as a whole


class Encoder(Protocol):
    """An encoder of one kind of item: texts, or feature vectors."""

    width: int

    def check(self, content: Content) -> None:
        """Raise `ContentError` unless `encode` can read the content."""

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        """Return (items, width) vectors, and for each item whether it was truncated."""

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        """Encode the items, and also return the states of each item's parts."""

    def token_counts(self, contents: Sequence[Content]) -> list[int]:
        """Count the tokens that a transformer would have to read for each item."""


class SentenceEncoder(ABC):
    """An `Encoder` of texts, and so of label names. Every model has one.

    A subclass sets the four attributes and writes `encode`.
    """

    source: str  # from which `load_encoder` opens it again, in any working directory
    digest: str  # changes with anything that can change a vector, and is part of a fingerprint
    width: int
    device: torch.device
    revision: str | None = None  # of `source`, if that is on the model hub
    is_static = False  # whether no network runs, so that encoding is quicker than a cache

    @abstractmethod
    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        """Return (texts, width) unit vectors, and for each text whether it was truncated.

        The vectors are on `device`, and each depends on no other text. Several threads may call
        this at once.
        """

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        """Encode the texts. Without token states, each text is its own single part."""
        return Encodings.whole(*self.encode(contents))

    def token_counts(self, contents: Sequence[Content]) -> list[int]:
        return [0] * len(contents)

    def can_read(self, text: str) -> bool:
        """Tell whether the vocabulary covers most of this text's characters."""
        return True

    def cleaned(self, text: str) -> str:
        """Strip a text of HTML before it is encoded. An unreadable text becomes blank."""
        return text if self.can_read(text := visible_text(text)) else ""

    def denoised(self, text: str) -> str:
        """Leave out encoded blobs and the tracking parts of links, and mend misspelt words."""
        if len(text) <= _CHECKED_CHARS and all(map(self._plain_words.__getitem__, text.split())):
            return text
        text = without_blobs(text)
        return self._speller.mended(text) if self._speller else text

    def knows_language(self, texts: Sequence[str]) -> bool:
        """Tell whether a sample of texts is mostly in a language that the vocabulary is for."""
        return not self._speller or self._speller.knows_language(texts)

    @cached_property
    def _plain_words(self) -> WordCache[bool]:
        """Tell for each word whether it gives `denoised` nothing to do."""
        mends = self._speller.mends if self._speller else lambda _: False
        return WordCache(lambda word: not (may_be_noise(word) or mends(word)))

    @cached_property
    def _speller(self) -> Speller | None:
        """Make a speller from the subclass's `_tokenizer`, if its vocabulary lists whole words."""
        tokenizer = getattr(self, "_tokenizer", None)
        if tokenizer and isinstance(tokenizer.model, WordPiece):
            return Speller(tokenizer.get_vocab())
        return None

    def check(self, content: Content) -> None:
        """Raise `ContentError` unless the content is Unicode text."""
        if not isinstance(content, str):
            if isinstance(content, bytes | Mapping) or not hasattr(content, "__len__"):
                raise ContentError(f'text: got {content!r:.40}; give a string, and "" for no text')
            raise ContentError(
                "features: this model reads text, not features; make one for your vectors with "
                "`calibrate ITEMS --model builtin --out DIR`, and set SIN_MODEL or pass --model"
            )
        if _SURROGATE.search(content):
            raise ContentError("text: holds half of a surrogate pair, which is not Unicode text")

    def _set_width(self, width: int) -> None:
        if width > MAX_WIDTH:
            raise SinError(f"{self.source} is {width} wide: name an encoder of {MAX_WIDTH} or less")
        self.width = width

    def encode_names(self, names: Sequence[str], descriptions: Sequence[str] = ()) -> Tensor:
        """Encode labels as (names, width). Every spelling of a label gives the same vector."""
        described = zip(names, descriptions or [""] * len(names), strict=True)
        return self.encode([as_text(*label) for label in described])[0]


class NoText(SentenceEncoder):
    """A placeholder for models of the user's own vectors, which cannot use label names."""

    def __init__(self, device: torch.device) -> None:
        self.source, self.digest, self.width, self.device = "", "", 1, device

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        return torch.zeros(len(contents), 1, device=self.device), [False] * len(contents)


class TokenStates(NamedTuple):
    """The token states of a padded batch of texts."""

    states: Tensor  # (texts, length, width), zero for padding
    present: Tensor  # (texts, length), false for padding


class TokenEncoder(SentenceEncoder):
    """A text encoder that also gives a state for each token, as MGIMN needs.

    A deep copy has a `network` of its own, which may be tuned.
    """

    network: nn.Module

    @abstractmethod
    def tokens(self, contents: Sequence[Content], limit: int) -> tuple[list[list[int]], list[bool]]:
        """Return each text's first `limit` token ids, and whether it was truncated."""

    @abstractmethod
    def states(self, windows: Sequence[Sequence[int]]) -> TokenStates:
        """Run `network` on these windows of token ids."""

    @abstractmethod
    def pool(self, texts: TokenStates) -> Tensor:
        """Pool token states into (texts, width) vectors, each scaled by its text's length."""


def by_length(
    windows: Sequence[Sequence[int]], tokens: int = _TOKENS_PER_PASS
) -> Iterator[list[int]]:
    """Group the windows' indices by length, so that little of a batch is padding."""
    order = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
    start = 0
    while start < len(order):
        size = max(tokens // len(windows[order[start]]), 1)
        yield order[start : start + size]
        start += size


def as_text(name: str, description: str = "") -> str:
    """Spell a label's name and description as the text to encode."""
    words = re.sub(r"[-_]+", " ", label_id(name))
    return f"{words}: {description}" if description else words


def stem(word: str) -> str:
    """Strip a common English ending from a word."""
    return _ENDING.sub("", word)
