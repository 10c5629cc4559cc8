"""Items as the encoder reads them, and as heads read them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, sparray
from torch import Tensor
from torch.nn.functional import embedding_bag

from sin.content import Content
from sin.encoders import Encoder, SentenceEncoder
from sin.encoders.base import as_text
from sin.encoders.parts import Encodings, part_rows
from sin.labels import label_id
from sin.models.builtin.terms import NO_TERMS, Terms, feature_terms, name_terms, text_terms


class EncodedItems(NamedTuple):
    """Items as the encoder gives them, and their words."""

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
    terms = [text_terms(x) if isinstance(x, str) else feature_terms(x) for x in contents]
    return EncodedItems(encoder.encode_parts(contents), terms)


def read_names(
    encoder: SentenceEncoder, names: Sequence[str], descriptions: Sequence[str] = ()
) -> EncodedItems:
    """Every spelling of a label reads alike."""
    described = zip(names, descriptions or [""] * len(names), strict=True)
    terms = [name_terms(label_id(name)) for name in names]
    return EncodedItems(encoder.encode_parts([as_text(*label) for label in described]), terms)


def nameless(count: int, width: int, device: torch.device) -> EncodedItems:
    """In place of names, for items that share no space with them."""
    vectors = torch.zeros(count, width, device=device)
    return EncodedItems(Encodings.whole(vectors, [False] * count), [NO_TERMS] * count)


@dataclass(frozen=True, eq=False)
class WhitenedItems:
    """Items measured against a background."""

    vectors: Tensor  # (items, 2 * width): the item, and its neighbourhood in the background
    parts: Tensor  # (all items' parts in a row, width), of unit length
    counts: Tensor  # (items,)
    terms: Sequence[Terms]

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def own(self) -> Tensor:
        """(items, width) unit vectors."""
        return self.vectors[:, : self.parts.shape[1]]

    def take(self, rows: Sequence[int]) -> Self:
        places = torch.tensor(rows, dtype=torch.long, device=self.counts.device)
        parts, terms = self.parts[part_rows(self.counts, places)], [self.terms[x] for x in rows]
        return type(self)(self.vectors[places], parts, self.counts[places], terms)

    def span(self, start: int, end: int) -> Self:
        """As `take` of a range, but it copies nothing."""
        first, last = (int(self.counts[:row].sum()) for row in (start, end))
        rows = slice(start, end)
        parts = self.parts[first:last]
        return type(self)(self.vectors[rows], parts, self.counts[rows], self.terms[rows])

    def best_parts(self, probes: Tensor) -> Tensor:
        """(probes, width) -> (items, probes): each probe's highest product with an item's parts."""
        return best_of(self.parts @ probes.T, self.counts)

    def holding(self, terms: Terms) -> sparray:
        """(items, terms), one where the item holds the term."""
        held, rows = self._uses
        if len(held) < len(terms):  # search for the fewer among the more
            columns = np.searchsorted(terms, held).clip(max=len(terms) - 1)
            found = terms[columns] == held
            cells = np.ones(found.sum(), np.float32), (rows[found], columns[found])
            return csr_array(cells, shape=(len(self), len(terms)))
        starts, ends = np.searchsorted(held, terms), np.searchsorted(held, terms, "right")
        bounds = np.r_[0, (ends - starts).cumsum()]
        places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], ends - starts)
        by_term = np.ones(len(places), np.float32), rows[places], bounds
        return csr_array(by_term, shape=(len(terms), len(self))).T

    @cached_property
    def _uses(self) -> tuple[Terms, NDArray[np.intp]]:
        """Every use of a term, sorted, and the item of each."""
        terms = np.concatenate([NO_TERMS, *self.terms])
        order = np.argsort(terms, kind="stable")
        return terms[order], np.repeat(np.arange(len(self)), list(map(len, self.terms)))[order]


def best_of(scores: Tensor, counts: Tensor) -> Tensor:
    """(parts, columns) -> (items, columns), where each item has its count of rows."""
    if not (len(counts) and scores.shape[1]):
        return scores.new_zeros(len(counts), scores.shape[1])
    rows = torch.arange(len(scores), device=scores.device)
    return embedding_bag(rows, scores, counts.cumsum(0) - counts, mode="max")
