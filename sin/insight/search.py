"""Finding items by their words and their meaning.

`rank` asks the model, which is slow. Among many items, `Sketches` first make a shortlist for it.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sin.content import Content
from sin.encoders import quick_encoder
from sin.labels import label_id
from sin.model import Model

_WORDS_WEIGHT = 0.25  # added to the cosine of a text that holds every word of the query
_RARITY_WEIGHT = 0.5  # added too, shared among such texts
_CLOSE = 0.45  # with the built-in encoders, nonsense seldom comes so near to any item
_MOST_WORDS = 16  # of a query
_WIDEST = 512  # of a sketch
_ROWS_A_PASS = 1024
_ACCENT = re.compile("[\u0300-\u036f]")


class Ranking(NamedTuple):
    rows: NDArray[np.intp]  # of all items, best first
    cosines: NDArray  # by row
    close: bool  # whether the best is more than the nearest of unrelated items


def rank(model: Model, query: Content, items: Sequence[Content]) -> Ranking:
    """Rank items by likeness to the query.

    A text that holds the query's words ranks higher, so that codes and names are found as spelt.
    """
    vectors = model.embed([query, *items])
    cosines = (vectors[1:] @ vectors[0]).cpu().numpy()
    shares = _word_shares(query, list(map(_folded, items)))
    whole = shares == 1
    score = cosines + _WORDS_WEIGHT * shares**2 + _RARITY_WEIGHT * whole / max(whole.sum(), 1)
    return Ranking(np.argsort(-score, kind="stable"), cosines, bool((score >= _CLOSE).any()))


class Sketches(NamedTuple):
    """Items in a form that is quick to make and to scan, with no network run."""

    vectors: NDArray[np.int8]  # (items, width)
    scales: NDArray[np.float32]  # (items,), which bring those back to their lengths
    texts: list[str]

    @classmethod
    def of(cls, model: Model, items: Sequence[Content]) -> "Sketches":
        """Sketch one or more items that the model can read."""
        encoder = model.encoder if model.config.features else quick_encoder(model.text_encoder)
        parts = (items[x : x + _ROWS_A_PASS] for x in range(0, len(items), _ROWS_A_PASS))
        vectors = np.vstack([_narrowed(encoder.encode(model.cleaned(part))[0]) for part in parts])
        scales = np.abs(vectors).max(1).clip(min=1e-9) / 127
        vectors /= scales[:, None]
        return cls(vectors.round().astype(np.int8), scales, list(map(_folded, items)))

    def likeness(self, query: "Sketches") -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Guess each item's score in `rank`, and tell whether it holds all of the query's words."""
        cosines = self.vectors @ (query.vectors[0] * query.scales[0]) * self.scales
        shares = _word_shares(query.texts[0], self.texts)
        return cosines + _WORDS_WEIGHT * shares**2, shares == 1


def _narrowed(vectors: torch.Tensor) -> NDArray[np.float32]:
    """Fold wide vectors into fewer columns, which keeps their cosines roughly."""
    rows = vectors.cpu().numpy()
    return rows if rows.shape[1] <= _WIDEST else rows @ _folding(rows.shape[1])


@cache
def _folding(width: int) -> csr_array:
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), width)
    return csr_array((signs, (np.arange(width), np.arange(width) % _WIDEST)))


def _word_shares(query: Content, texts: Sequence[str]) -> NDArray[np.float32]:
    """Measure the share of the query's words that each folded text holds."""
    words = list(dict.fromkeys(re.findall(r"\w+", _folded(query))))[:_MOST_WORDS]
    counts = np.zeros(len(texts), np.float32)
    for word in words:
        # Only Latin letters and digits must not touch it: other scripts may write no spaces.
        find = re.compile(rf"{word}(?<![a-z0-9]{word})(?![a-z0-9])").search
        counts[[row for row, text in enumerate(texts) if word in text and find(text)]] += 1
    counts /= max(len(words), 1)
    return counts


def _folded(content: Content) -> str:
    """Return a text without case or accents. Features have no words."""
    if not isinstance(content, str):
        return ""
    if content.isascii():
        return content.lower()
    return _ACCENT.sub("", unicodedata.normalize("NFD", label_id(content)))
