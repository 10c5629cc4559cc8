"""Retrieval-then-classify: MGIMN matches a query against its ten likeliest classes only."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from sin.encoders.base import TokenStates, by_length
from sin.models.mgimn.matcher import Matcher, Window, lengths
from sin.models.mgimn.network import Mgimn, SupportTokens, Tokens

CANDIDATES = 10
_CACHED_CLASSES = 1024
_K1, _B = 1.2, 0.75  # BM25's usual constants


class Reranker:
    """Retrieves each query's likeliest classes, and scores only those with MGIMN.

    It caches all that does not depend on the query, for the classes in recent use.

    To make that possible, a shot's episode is its own class's nearest classes by `prototypes`, not
    the query's candidates. Up to ten classes, that is MGIMN exactly.
    """

    def __init__(
        self, matcher: Matcher, classes: Sequence[Sequence[Window]], prototypes: Tensor
    ) -> None:
        assert isinstance(matcher.network, Mgimn)
        self._matcher, self._network = matcher, matcher.network
        self._classes, self._lengths = classes, lengths(classes)
        self._prototypes = prototypes
        self._count = min(CANDIDATES, len(classes))
        self._alone = lru_cache(_CACHED_CLASSES)(self._within_class)
        self._ready = lru_cache(_CACHED_CLASSES)(self._within_episode)

    @torch.no_grad()
    def logits(
        self, queries: Sequence[Window], ranking: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the (queries, classes) logits and the (queries, width) vectors.

        Classes are retrieved by their prototypes, or by a (queries, classes) `ranking`. One that is
        not retrieved has a logit of minus infinity.
        """
        logits = self._prototypes.new_full((len(queries), len(self._classes)), -torch.inf)
        cosines = torch.empty_like(logits)
        vectors = self._prototypes.new_empty(len(queries), self._prototypes.shape[1])
        for rows in by_length(queries):
            texts = self._matcher.encoder.states([queries[row] for row in rows])
            vectors[rows] = self._matcher.vectors(texts)
            cosines[rows] = vectors[rows] @ self._prototypes.T
            best = (
                (cosines if ranking is None else ranking)[rows].topk(self._count).indices.tolist()
            )
            for place, (row, candidates) in enumerate(zip(rows, best, strict=True)):
                query = TokenStates(*(part[place, None, : len(queries[row])] for part in texts))
                tokens = Tokens.join([self._ready(column) for column in candidates])
                support = SupportTokens.of(tokens, [self._lengths[column] for column in candidates])
                logits[row, candidates] = self._network(query, support)[0]
        return self._matcher.with_retriever(logits, cosines), vectors

    def _within_class(self, column: int) -> Tokens:
        shots = self._matcher.encoder.states(self._classes[column])
        return self._network.within_classes(shots, [self._lengths[column]]).tokens

    def _within_episode(self, column: int) -> Tokens:
        nearest = (self._prototypes @ self._prototypes[column]).topk(self._count).indices
        episode = Tokens.join([self._alone(other) for other in nearest.tolist()])
        return self._network.within_episode(self._alone(column), episode)


class Bm25:
    """A lexical retriever, in which each class is one document: its shots together."""

    def __init__(self, classes: Sequence[Sequence[str]]) -> None:
        from sklearn.feature_extraction.text import CountVectorizer  # slow to import

        self._words = CountVectorizer(token_pattern=r"\w+|[^\w\s]")
        counts = self._words.fit_transform(" ".join(shots) for shots in classes).tocoo()
        holding = np.bincount(counts.col)
        rarity = np.log1p((len(classes) - holding + 0.5) / (holding + 0.5))
        sizes = np.bincount(counts.row, counts.data)
        damping = _K1 * (1 - _B + _B * sizes / sizes.mean())[counts.row]
        counts.data = rarity[counts.col] * counts.data * (_K1 + 1) / (counts.data + damping)
        self._weights = counts.T.tocsr()

    def scores(self, queries: Sequence[str]) -> Tensor:
        """Score every query against every class, giving (queries, classes)."""
        return torch.from_numpy((self._words.transform(queries) @ self._weights).toarray())
