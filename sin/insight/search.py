"""Finding items by meaning."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sin.content import Content
from sin.labels import label_id
from sin.model import Model

_WORDS_WEIGHT = 0.25  # added to the cosine of a text that holds every word of the query
_CLOSE = 0.45  # with the built-in encoders, nonsense seldom comes so near to any item


class Ranking(NamedTuple):
    rows: NDArray[np.intp]  # of all items, best first
    cosines: NDArray  # by row
    close: bool  # whether the best is more than the nearest of unrelated items


def search(model: Model, query: Content, items: Sequence[Content]) -> Ranking:
    """Rank items by likeness to the query.

    A text that holds the query's words ranks higher, so that codes and names are found as spelt.
    """
    vectors = model.embed([query, *items])
    cosines = rank = (vectors[1:] @ vectors[0]).cpu().numpy()
    if isinstance(query, str) and (asked := _words(query)):
        shares = [len(asked & _words(str(item))) / len(asked) for item in items]
        rank = cosines + _WORDS_WEIGHT * np.square(shares)
    return Ranking(np.argsort(-rank, kind="stable"), cosines, bool((rank >= _CLOSE).any()))


def _words(text: str) -> set[str]:
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", label_id(text)))
    return set(re.findall(r"\w+", bare))
