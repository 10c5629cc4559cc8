"""The words of a text or a name, and their pairs, as numbers."""

import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sin.content import Content
from sin.encoders.features import entries
from sin.encoders.words import WordCache, stem

Terms = NDArray[np.int32]  # sorted, each once
NO_TERMS: Terms = np.empty(0, np.int32)

_SPARSE = 0.25  # the most entries that are not zero, as a share
_MOST_ENTRIES = 256
_MOST_CHARS = 10_000  # about as many as the encoder reads
# `.NET`, `C++` and `C#` are not `net` and `c`.
_WORD = re.compile(r"(\.(?=[^\W\d_]))?([^\W_]+(?:(?:\+\+|#)(?!\w))?)")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def text_terms(text: str) -> Terms:
    """`ASP.NET` holds `.net` and `net`, and `HttpClient` also holds `http` and `client`."""
    found: set[int] = set()
    before = None
    for run in unicodedata.normalize("NFKC", text[:_MOST_CHARS]).split():
        if read := _RUNS[run]:
            within, first, last = read
            found.update(within)
            if before is not None:
                found.add(zlib.crc32(first, before) >> 1)
            before = last
    return np.array(sorted(found), np.int32)


def _of_run(run: str) -> tuple[tuple[int, ...], bytes, int] | None:
    """Of a text without white space: its terms, its first word, and how a pair after it begins."""
    if not (found := list(_WORD.finditer(run))):
        return None
    words = [stem(x[2].casefold()) for x in found]
    dotted = (f".{word}" for word, x in zip(words, found, strict=True) if x[1])
    humps = (part for x in found if len(parts := _HUMP.split(x[2])) > 1 for part in parts)
    terms = *words, *_pairs(words), *dotted, *(stem(x.casefold()) for x in humps)
    return tuple(map(_hashed, terms)), words[0].encode(), zlib.crc32(f"{words[-1]} ".encode())


_RUNS = WordCache(_of_run)


def feature_terms(features: Content) -> Terms:
    """The strongest indices of a sparse vector, which serve as its words."""
    indices, values = entries(features)
    if not len(indices) or len(indices) > _SPARSE * indices[-1]:
        return NO_TERMS
    strongest = np.argsort(-np.abs(values), kind="stable")[:_MOST_ENTRIES]
    return np.sort(indices[strongest]).astype(np.int32)


def name_terms(name: str) -> Terms:
    """Of a `label_id`. Only a dot that begins a word belongs to it."""
    found = list(_WORD.finditer(name))
    words = [stem(x[2]) for x in found]
    dotted = (x[1] and not name[: x.start()][-1:].isalnum() for x in found)
    singles = ("." * bool(dot) + word for dot, word in zip(dotted, words, strict=True))
    return np.unique(np.array([*map(_hashed, [*singles, *_pairs(words)])], np.int32))


def _pairs(words: Sequence[str]) -> Iterator[str]:
    return map(" ".join, pairwise(words))


def _hashed(term: str) -> int:
    return zlib.crc32(term.encode()) >> 1
