"""Proposing labels for the items that no label covers. Start at `discover`.

The untagged items are clustered by Ward's method, and the tree is cut wherever a branch stands
apart. Each cluster is named by the words that set it apart from the stream.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from torch import Tensor
from torch.nn.functional import normalize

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
_AROUND = 3.0  # times a group's size: the items nearest to it, among which a label's tags count
_PART = 0.4  # of those, that a label tags if the group is the part that it misses
_DISMISSED = 0.7  # the cosine from which a group is one that was dismissed

_SMALLEST = 5  # items of a group
_NEIGHBOURS = 10
_LARGEST = 0.5  # of a group, as a share of the items
_PSEUDO_COUNT = 4.0  # imagined items whose neighbours are all outside the group
_ALIKE = 0.55  # the cosine from which two groups' means are one subject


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
    """A group of untagged items that could become a label."""

    name: str
    keywords: list[str]
    rows: NDArray[np.intp]  # the most typical first
    growth: float  # its share of the later half of the items, over that of the earlier half
    part_of: int | None  # the column of the label that should have tagged these


def discover(
    vectors: Tensor,
    tags: NDArray[np.bool_],
    texts: Sequence[str] | None = None,
    count: int = 20,
    dismissed: Tensor | None = None,
) -> list[Proposal]:
    """Propose labels from (items, width) unit vectors, oldest first, and (items, labels) tags.

    `dismissed` has the mean vector of each proposal that is to stay away. New subjects come first,
    and then the missed parts of labels.
    """
    vectors = vectors.cpu()
    centre = vectors.mean(0)
    centred = normalize(vectors - centre)
    unwanted = centred[:0] if dismissed is None else normalize(dismissed - centre)
    found: list[tuple[NDArray[np.intp], int | None]] = []
    for rows in islice(_groups(centred, np.flatnonzero(~tags.any(1))), 3 * count + len(unwanted)):
        if not (unwanted @ normalize(centred[rows[:TYPICAL]].mean(0), dim=0) > _DISMISSED).any():
            found.append((rows, _label_around(rows, centred, tags)))
    found = sorted(found, key=lambda each: each[1] is not None)[:count]
    words = Vocabulary(texts) if texts and found else None
    proposals: list[Proposal] = []
    for number, (rows, label) in enumerate(found, 1):
        keywords = words.keywords(rows.tolist()) if words else []
        name = (words and words.name(rows.tolist(), keywords)) or f"group {number}"
        if any(name == earlier.name for earlier in proposals):
            name = f"{name} {number}"
        later = int((rows >= len(vectors) / 2).sum())
        growth = (later + 1) / (len(rows) - later + 1)
        proposals.append(Proposal(name, keywords, rows, growth, label))
    return proposals


def _groups(vectors: Tensor, rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """Cluster these rows. Copies of an item count once in clustering, and all in a group's size."""
    mixer = torch.randn(vectors.shape[1], 4, generator=torch.Generator().manual_seed(0))
    _, firsts = np.unique((vectors @ mixer)[rows].numpy().round(3), axis=0, return_index=True)
    chosen = rows[np.sort(np.random.default_rng(0).permutation(firsts)[:_MOST_CLUSTERED])]
    if len(chosen) < _SMALLEST:
        return
    sample, rest = vectors[chosen], np.setdiff1d(rows, chosen)
    parts = torch.from_numpy(rest).split(_ROWS_A_PASS)
    nearest = torch.cat([(vectors[part] @ sample.T).argmax(1) for part in parts]).numpy()
    for members in _clusters(sample):
        yield np.concatenate([chosen[members], rest[np.isin(nearest, members)]])


def _label_around(rows: NDArray[np.intp], vectors: Tensor, tags: NDArray[np.bool_]) -> int | None:
    """Find the label that tags much of this group's surroundings, if there is one."""
    if not tags.shape[1]:
        return None
    cosines = vectors @ vectors[rows].mean(0)
    near = cosines.topk(min(round(_AROUND * len(rows)), len(vectors) // 3 + 1)).indices.numpy()
    shares = tags[near].mean(0)
    column = int(shares.argmax())
    return column if shares[column] >= max(_PART, 2 * tags[:, column].mean()) else None


def _clusters(vectors: Tensor) -> Iterator[NDArray[np.intp]]:
    """Yield disjoint groups of rows of centred unit vectors: best groups and typical rows first."""
    if len(vectors) < _SMALLEST:
        return
    neighbours = (vectors @ vectors.T).topk(min(_NEIGHBOURS + 1, len(vectors))).indices[:, 1:]
    smooth = normalize(vectors + vectors[neighbours].mean(1))
    distances = (smooth @ smooth.T).mul_(-2).add_(2).clamp_(min=0).sqrt_().numpy()
    tree = linkage(squareform(distances, checks=False), "ward")
    free, means = np.ones(len(vectors), bool), vectors[:0]
    for rows in _best_first(tree, vectors.numpy(), neighbours.numpy()):
        if free[rows].all():
            free[rows], mean = False, normalize(vectors[rows].mean(0), dim=0)
            if not (means @ mean > _ALIKE).any():
                means = torch.cat([means, mean[None]])
                yield rows[(vectors[rows] @ mean).argsort(descending=True, stable=True).numpy()]


def _best_first(tree: NDArray, vectors: NDArray, neighbours: NDArray) -> list[NDArray[np.intp]]:
    """Rank the tree's branches. A good one is tight, and holds its own items' neighbours."""
    branches = {row: (np.array([row]), vector) for row, vector in enumerate(vectors)}
    rated, inside = [], np.zeros(len(vectors), bool)
    for number, pair in enumerate(tree[:, :2].astype(int).tolist(), len(vectors)):
        (left, left_sum), (right, right_sum) = map(branches.pop, pair)
        rows, total = branches[number] = np.concatenate([left, right]), left_sum + right_sum
        if _SMALLEST <= (size := len(rows)) <= max(_LARGEST * len(vectors), 4 * _SMALLEST):
            inside[rows] = True
            closure = inside[neighbours[rows, : size - 1]].mean() * size / (size + _PSEUDO_COUNT)
            inside[rows] = False
            tightness = max(total @ total - size, 0) / (size * (size - 1))
            rated.append((closure * tightness, rows))
    return [rows for _, rows in sorted(rated, key=lambda each: -each[0])]
