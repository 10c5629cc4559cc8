"""Proposing labels for the items that no label covers. Start at `discover`.

All items are clustered, tagged or not, so that stray tags do not break a topic up. Each topic is
named by the words that set it apart from the stream.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from torch import Tensor
from torch.nn.functional import normalize

from sin.insight.clustering import SMALLEST, find_topics

_KEYWORDS = 5
_READ = 1000  # characters of a text
_WORD = r"(?u)\b[^\W\d_][\w+#]{1,29}(?<![+#]{3})"
_FILLERS = "don didn doesn isn hasn haven won ve ll did does just"
# scikit-learn's list holds some words that can be a subject.
_SUBJECTS = {"bill", "fire", "interest", "system", "call", "name", "amount", "empty", "twice"}
_STOP_WORDS = sorted(ENGLISH_STOP_WORDS.union(_FILLERS.split()) - _SUBJECTS)
_FREQUENT = 0.25  # of a group's texts, in which a second word of its name must be

TYPICAL = 12  # items that stand for a proposal
_MOST_CLUSTERED = 4000  # further items join the group of their nearest among these
_ROWS_A_PASS = 2000
_DISMISSED = 0.7  # the cosine from which a topic is one that was dismissed
_NEAR_COPY = 0.9  # the cosine from which an item says nothing more than another
_FAVOURED = 3.0  # a topic's label tags it at least this many times as often as other items
# The rest are shares of a topic's items.
_SAME = 0.8  # in clearer topics, from which it is one of those again
_UNTAGGED = 0.1  # without any tag, below which there is nothing to propose
_COVERED = 0.6  # with one label, from which it is that label's
_MISSED = 0.25  # without a tag, from which its label is too narrow
_WITHIN = 0.8  # a label with this share of its tags in one topic is that topic's too


class Vocabulary:
    """The words of a stream's texts, for naming groups of them."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = [text[:_READ] for text in texts]
        counter = CountVectorizer(binary=True, token_pattern=_WORD, stop_words=_STOP_WORDS)
        # One text with a word in it, since an empty vocabulary is an error.
        self._uses = counter.fit_transform([*self._texts, "word"])[:-1]
        self._words, self._split = counter.get_feature_names_out(), counter.build_analyzer()
        self._overall = self._uses.sum(0).A1

    def keywords(self, rows: Sequence[int]) -> list[str]:
        """List the words that set these rows apart from the rest, the most telling first."""
        own = self._uses[rows].sum(0).A1
        usual = (self._overall - own + 1) / (len(self._texts) - len(rows) + 2)
        worth = own * np.log((own + 1e-9) / len(rows) / usual) * (own > 1)
        best = np.argsort(-worth, kind="stable")[:_KEYWORDS]
        return [str(self._words[column]) for column in best if worth[column] > 0]

    def name(self, rows: Sequence[int], keywords: Sequence[str]) -> str:
        """Join the first keyword and the next that often goes with it, in their usual order."""
        texts = [self._split(self._texts[row]) for row in rows[:200]]
        for second in keywords[1:]:
            both = [words for words in texts if keywords[0] in words and second in words]
            if len(both) >= max(_FREQUENT * len(texts), 2):
                before = sum(x.index(second) < x.index(keywords[0]) for x in both) > len(both) / 2
                return f"{second} {keywords[0]}" if before else f"{keywords[0]} {second}"
        return keywords[0] if keywords else ""


class Proposal(NamedTuple):
    """A topic that could become a label, or the part of its own topic that a label misses."""

    name: str
    keywords: list[str]
    rows: NDArray[np.intp]  # the most typical first
    growth: float  # its share of the later half of the items, over that of the earlier half
    part_of: int | None  # the column of the label that should have tagged these
    rise: int | None  # its place among the topics that were given as `risen`


class _Group(NamedTuple):
    rows: NDArray[np.intp]
    worth: float
    part_of: int | None = None
    rise: int | None = None


def discover(
    vectors: Tensor,
    tags: NDArray[np.bool_],
    texts: Sequence[str] | None = None,
    count: int = 20,
    dismissed: Tensor | None = None,
    risen: Sequence[Sequence[int]] = (),
) -> list[Proposal]:
    """Propose labels from (items, width) unit vectors, oldest first, and (items, labels) tags.

    `dismissed` has the mean vector of each proposal that is to stay away, and `risen` the rows of
    each topic that drift has found. Those come first, then other topics, then labels' missed parts.
    """
    vectors = vectors.cpu()
    centre = vectors.mean(0)
    rising = [_Group(np.array(rows), math.inf, rise=x) for x, rows in enumerate(risen)]
    others = []
    for rows, quality in _topics(normalize(vectors - centre)):
        if own := next((x for x in rising if _belongs(rows, risen[x.rise or 0])), None):
            more = rows[~np.isin(rows, own.rows)]
            rising[own.rise or 0] = own._replace(rows=np.concatenate([own.rows, more]))
        elif group := _uncovered(rows, quality, tags):
            others.append(group)
    others.sort(key=lambda group: (group.part_of is not None, -group.worth))
    wanted = (x for x in others if not is_dismissed(vectors[x.rows[:TYPICAL]], centre, dismissed))
    found = list(islice(chain(rising, wanted), count))
    words = Vocabulary(texts) if texts and found else None
    proposals: list[Proposal] = []
    for number, (rows, _, label, rise) in enumerate(found, 1):
        keywords = words.keywords(rows.tolist()) if words else []
        name = (words and words.name(rows.tolist(), keywords)) or f"group {number}"
        if any(name == earlier.name for earlier in proposals):
            name = f"{name} {number}"
        later = int((rows >= len(vectors) / 2).sum())
        growth = (later + 1) / (len(rows) - later + 1)
        proposals.append(
            Proposal(name, keywords, _varied(rows, vectors, centre), growth, label, rise)
        )
    return proposals


def is_dismissed(typical: Tensor, centre: Tensor, dismissed: Tensor | None) -> bool:
    """Tell whether these items lie where a dismissed proposal's did, as seen from `centre`."""
    if dismissed is None:
        return False
    own = normalize(typical.mean(0) - centre, dim=0)
    return bool((normalize(dismissed - centre) @ own > _DISMISSED).any())


def _varied(rows: NDArray[np.intp], vectors: Tensor, centre: Tensor) -> NDArray[np.intp]:
    """Move near copies back from among the typical rows, since they would teach a narrow label."""
    first = normalize(vectors[rows[: 8 * TYPICAL]] - centre)
    is_copy = (first @ first.T > _NEAR_COPY).tril(-1).any(1).numpy()
    return np.concatenate(
        [rows[: len(first)][np.argsort(is_copy, kind="stable")], rows[len(first) :]]
    )


def _topics(vectors: Tensor) -> Iterator[tuple[NDArray[np.intp], float]]:
    """Yield each topic once, with its quality. Copies count once in clustering, and all in rows."""
    mixer = torch.randn(vectors.shape[1], 4, generator=torch.Generator().manual_seed(0))
    _, firsts = np.unique((vectors @ mixer).numpy().round(3), axis=0, return_index=True)
    chosen = np.sort(np.random.default_rng(0).permutation(firsts)[:_MOST_CLUSTERED])
    sample, rest = vectors[chosen], np.setdiff1d(np.arange(len(vectors)), chosen)
    parts = torch.from_numpy(rest).split(_ROWS_A_PASS)
    nearest = torch.cat([(vectors[part] @ sample.T).argmax(1) for part in parts]).numpy()
    taken = np.zeros(len(sample), bool)
    for rows, core, quality, _ in find_topics(sample):
        if taken[core].mean() < _SAME and taken[rows].mean() < _SAME:
            taken[rows] = True
            yield np.concatenate([chosen[rows], rest[np.isin(nearest, rows)]]), quality


def _belongs(rows: NDArray[np.intp], risen: Sequence[int]) -> bool:
    """Tell whether most of the rows since a topic's rise are of that topic."""
    since = rows[rows >= min(risen)]
    return 2 * np.isin(since, risen).sum() > len(since)


def _uncovered(rows: NDArray[np.intp], quality: float, tags: NDArray[np.bool_]) -> _Group | None:
    """Return what there is to propose of a topic: all of it, what its label misses, or nothing.

    Stray tags of several labels do not cover a topic, but they lower its worth.
    """
    own, typical = tags[rows], tags[rows[: max(TYPICAL, len(rows) // 2)]]
    if (~own.any(1)).sum() < max(SMALLEST, _UNTAGGED * len(rows)):
        return None
    shares = typical.mean(0)
    worth = quality * (1.02 - shares.max(initial=0)) * (1.2 - typical.any(1).mean())
    inside, total = own.sum(0), tags.sum(0)
    favours = shares >= _FAVOURED * (total - inside) / max(len(tags) - len(rows), 1)
    lies_within = inside >= np.maximum(SMALLEST, _WITHIN * total)
    if not (owners := favours & ((shares >= _COVERED) | lies_within)).any():
        return _Group(rows, worth)
    column = int((shares * owners).argmax())
    missed = rows[~own.any(1)]
    return _Group(missed, worth, column) if len(missed) >= _MISSED * len(rows) else None
