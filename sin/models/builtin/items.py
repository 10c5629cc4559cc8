"""Items as the learner reads them: their terms, their encodings, and their whitened vectors.

A term is the hash of a word or of a pair of words. A part is a few tokens of a text.
"""

import re
import unicodedata
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, sparray
from torch import Tensor

from sin.content import Content
from sin.device import product
from sin.encoders import Encoder, SentenceEncoder
from sin.encoders.base import as_text, stem
from sin.encoders.features import non_zeros
from sin.encoders.parts import Encodings, part_rows
from sin.encoders.words import WordCache
from sin.labels import label_id

Terms = NDArray[np.int32]  # sorted, each once
NO_TERMS: Terms = np.empty(0, np.int32)

_SPARSE = 0.25  # a vector with a larger share of non-zero entries has no terms
_MOST_ENTRIES = 256
_MOST_CHARS = 10_000  # about as many as the encoder reads
# `.NET`, `C++` and `C#` are not `net` and `c`.
_WORD = re.compile(r"(\.(?=[^\W\d_]))?([^\W_]+(?:(?:\+\+|#)(?!\w))?)")
_NEGATION = re.compile(r"not?|never|without|cannot|dont|\w+n['\u2019]t", re.IGNORECASE)
_NEGATED_WORDS, _NEGATED = 4, 0x2A5A5A5A  # the reach of a negation, and its mark on a hash
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def text_terms(texts: Sequence[str]) -> list[Terms]:
    """Hash each text's stemmed words and its pairs of words.

    `ASP.NET` holds `.net` and `net`, and `HttpClient` also holds `http` and `client`. The few words
    after a negation get other hashes, so "do not cancel" does not hold `cancel`.
    """
    read, normal = _RUNS.__getitem__, unicodedata.normalize
    runs = [[*filter(None, map(read, normal("NFKC", x[:_MOST_CHARS]).split()))] for x in texts]
    if not any(runs):
        return [NO_TERMS] * len(texts)
    within, firsts, seeds, scopes = zip(*chain.from_iterable(runs), strict=True)
    rows = np.repeat(np.arange(len(texts)), list(map(len, runs)))
    sizes = np.fromiter(map(len, within), np.int64) // NO_TERMS.itemsize
    marks = _NEGATED * _are_negated(np.array(scopes), rows)
    singles = np.frombuffer(b"".join(within), np.int32) ^ np.repeat(rows << 32 | marks, sizes)
    pairs = np.fromiter(map(zlib.crc32, firsts[1:], seeds), np.int64) >> 1 | rows[1:] << 32
    uses = np.sort(np.r_[singles, pairs[rows[1:] == rows[:-1]]])  # the row, and then the term
    uses = uses[np.r_[True, uses[1:] != uses[:-1]]]
    terms, bounds = uses.astype(np.int32), np.searchsorted(uses >> 32, np.arange(len(texts) + 1))
    return [terms[start:end] for start, end in pairwise(bounds.tolist())]


def _are_negated(scopes: NDArray[np.int64], rows: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Tell for each run whether the last run with a scope, in the same row, reaches it."""
    places = np.arange(len(scopes))
    last = np.r_[0, np.maximum.accumulate(places * (scopes >= 0))[:-1]]
    return (last < places) & (places - last <= scopes[last]) & (rows[last] == rows)


def _of_run(run: str) -> tuple[bytes, bytes, int, int] | None:
    """Read a run without white space: its terms, its first word, and a next pair's hash seed.

    Last comes how many words it negates: none if it ends a clause, and -1 if it does neither.
    """
    if not (found := list(_WORD.finditer(run))):
        return None
    words = [stem(x[2].casefold()) for x in found]
    dotted = (f".{word}" for word, x in zip(words, found, strict=True) if x[1])
    humps = (part for x in found if len(parts := _HUMP.split(x[2])) > 1 for part in parts)
    terms = *words, *_pairs(words), *dotted, *(stem(x.casefold()) for x in humps)
    scope = 0 if run[-1] in ".,;:!?" else _NEGATED_WORDS if _NEGATION.fullmatch(run) else -1
    seed = zlib.crc32(f"{words[-1]} ".encode())
    return array("i", map(_hashed, terms)).tobytes(), words[0].encode(), seed, scope


_RUNS = WordCache(_of_run)


def feature_terms(features: Content) -> Terms:
    """Pick the strongest indices of a sparse vector, to serve as its words."""
    indices, values = non_zeros(features)
    if not len(indices) or len(indices) > _SPARSE * indices[-1]:
        return NO_TERMS
    strongest = np.argsort(-np.abs(values), kind="stable")[:_MOST_ENTRIES]
    return np.sort(indices[strongest]).astype(np.int32)


def name_terms(name: str) -> Terms:
    """Hash the words of a `label_id`. Only a dot that begins a word belongs to it."""
    found = list(_WORD.finditer(name))
    words = [stem(x[2]) for x in found]
    dotted = (x[1] and not name[: x.start()][-1:].isalnum() for x in found)
    singles = ("." * bool(dot) + word for dot, word in zip(dotted, words, strict=True))
    reach = next(
        (x + 1 for x, word in enumerate(found) if _NEGATION.fullmatch(word[2])), len(words)
    )
    marked = (_hashed(word) ^ _NEGATED * (x >= reach) for x, word in enumerate(singles))
    return np.unique(np.array([*marked, *map(_hashed, _pairs(words))], np.int32))


def _pairs(words: Sequence[str]) -> Iterator[str]:
    return map(" ".join, pairwise(words))


def _hashed(term: str) -> int:
    return zlib.crc32(term.encode()) >> 1


class EncodedItems(NamedTuple):
    """Items as the encoder gives them, with their terms."""

    encodings: Encodings
    terms: Sequence[Terms]

    @classmethod
    def joined(cls, groups: Sequence["EncodedItems"]) -> "EncodedItems":
        terms = [each for group in groups for each in group.terms]
        return cls(Encodings.joined([group.encodings for group in groups]), terms)

    def take(self, rows: Iterable[int]) -> "EncodedItems":
        rows = list(rows)
        return EncodedItems(self.encodings.take(rows), [self.terms[row] for row in rows])


def read_items(encoder: Encoder, contents: Sequence[Content]) -> EncodedItems:
    """Encode items of one kind, each in one piece, and find their terms."""
    are_texts = bool(contents) and isinstance(contents[0], str)
    terms = text_terms(cast(list[str], contents)) if are_texts else [*map(feature_terms, contents)]
    return EncodedItems(encoder.encode_parts(contents), terms)


def read_names(
    encoder: SentenceEncoder, names: Sequence[str], descriptions: Sequence[str] = ()
) -> EncodedItems:
    """Encode label names with their descriptions. Every spelling of a label reads alike."""
    described = zip(names, descriptions or [""] * len(names), strict=True)
    terms = [name_terms(label_id(name)) for name in names]
    return EncodedItems(encoder.encode_parts([as_text(*label) for label in described]), terms)


def nameless(count: int, width: int, device: torch.device) -> EncodedItems:
    """Make zero vectors in place of names, for items that share no space with names."""
    vectors = torch.zeros(count, width, device=device)
    return EncodedItems(Encodings.whole(vectors, [False] * count), [NO_TERMS] * count)


@dataclass(frozen=True, eq=False)
class WhitenedItems:
    """Items measured against a background. `counts` has each item's number of parts."""

    vectors: Tensor  # (items, 2 * width): the item, and its neighbourhood in the background
    parts: Tensor  # (all items' parts in a row, width), of unit length
    counts: Tensor  # (items,)
    terms: Sequence[Terms]

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        """Concatenate batches."""
        tensors = zip(*((x.vectors, x.parts, x.counts) for x in groups), strict=True)
        vectors, parts, counts = map(torch.cat, tensors)
        return cls(vectors, parts, counts, [terms for x in groups for terms in x.terms])

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def whitened(self) -> Tensor:
        """The items' own (items, width) unit vectors, without their neighbourhoods."""
        return self.vectors[:, : self.parts.shape[1]]

    def take(self, rows: Sequence[int]) -> Self:
        places = torch.tensor(rows, dtype=torch.long, device=self.counts.device)
        parts, terms = self.parts[part_rows(self.counts, places)], [self.terms[x] for x in rows]
        return type(self)(self.vectors[places], parts, self.counts[places], terms)

    def span(self, start: int, end: int) -> Self:
        """Take a range of items without copying them."""
        first, last = (int(self.counts[:row].sum()) for row in (start, end))
        rows = slice(start, end)
        parts = self.parts[first:last]
        return type(self)(self.vectors[rows], parts, self.counts[rows], self.terms[rows])

    def best_parts(self, probes: Tensor) -> Tensor:
        """Score each item by its best part for each of (probes, width): (items, probes)."""
        return best_of(product(self.parts, probes), self.counts)

    def term_matrix(self, terms: Terms) -> sparray:
        """As `term_matrix`, but the items' terms are sorted only once."""
        return _matrix(*self._uses, len(self), terms)

    @cached_property
    def _uses(self) -> tuple[Terms, NDArray[np.intp]]:
        return _sorted_uses(self.terms)


def term_matrix(items: Sequence[Terms], terms: Terms) -> sparray:
    """Build the sparse (items, terms) matrix that is one where an item holds a term."""
    return _matrix(*_sorted_uses(items), len(items), terms)


def _sorted_uses(items: Sequence[Terms]) -> tuple[Terms, NDArray[np.intp]]:
    """List every use of a term, sorted, and the item of each."""
    rows = np.repeat(np.arange(len(items)), list(map(len, items)))
    uses = np.sort(np.concatenate([NO_TERMS, *items], dtype=np.int64) << 32 | rows)
    return (uses >> 32).astype(np.int32), uses & 0xFFFFFFFF


def _matrix(held: Terms, rows: NDArray[np.intp], count: int, terms: Terms) -> sparray:
    if len(held) < len(terms):  # search for the fewer among the more
        columns = np.searchsorted(terms, held).clip(max=len(terms) - 1)
        found = terms[columns] == held
        cells = np.ones(found.sum(), np.float32), (rows[found], columns[found])
        return csr_array(cells, shape=(count, len(terms)))
    starts, ends = np.searchsorted(held, terms), np.searchsorted(held, terms, "right")
    bounds = np.r_[0, (ends - starts).cumsum()]
    places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], ends - starts)
    by_term = np.ones(len(places), np.float32), rows[places], bounds
    return csr_array(by_term, shape=(len(terms), count)).T


def best_of(scores: Tensor, counts: Tensor) -> Tensor:
    """Take each item's maximum over its `counts` rows: (parts, columns) -> (items, columns)."""
    if len(scores) == len(counts) or not scores.shape[1]:
        return scores[: len(counts)]
    owners = torch.repeat_interleave(counts)[:, None].expand_as(scores)
    best = scores.new_empty(len(counts), scores.shape[1])
    return best.scatter_reduce_(0, owners, scores.contiguous(), "amax", include_self=False)
