"""Finding items by meaning."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sin.content import Content
from sin.labels import label_id
from sin.model import Model

_WORDS_WEIGHT = 0.25  # added to the cosine of a text that holds every word of the query


def search(
    model: Model, query: Content, items: Sequence[Content]
) -> tuple[NDArray[np.intp], NDArray]:
    """Rank items by likeness to the query. Return all indices, best first, and each item's cosine.

    A text that holds the query's words ranks higher, so that codes and names are found as spelt.
    """
    vectors = model.embed([query, *items])
    cosines = rank = (vectors[1:] @ vectors[0]).cpu().numpy()
    if isinstance(query, str) and (asked := _words(query)):
        shares = [len(asked & _words(str(item))) / len(asked) for item in items]
        rank = cosines + _WORDS_WEIGHT * np.square(shares)
    return np.argsort(-rank, kind="stable"), cosines


def _words(text: str) -> set[str]:
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", label_id(text)))
    return set(re.findall(r"\w+", bare))
