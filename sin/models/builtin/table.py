"""The built-in learner's heads, stacked to score items with. Start at `BuiltinTable.decide`."""

from collections.abc import Iterator, Sequence
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from sin.content import Content
from sin.device import to_device
from sin.encoders import Encoder
from sin.heads import Decisions, Head, Reasons
from sin.models.blocks import Blocks
from sin.models.builtin.background import Background
from sin.models.builtin.groups import Group, GroupLabels, GroupScorer, group_probabilities
from sin.models.builtin.items import WhitenedItems, read_items
from sin.models.builtin.passages import Passages, cut_passages
from sin.models.builtin.views import PROBES
from sin.models.groups.best_tag import columns_by_group

_MOST_PSEUDO_LABELLED = 512  # labels; for a larger group, pseudo-labelling is too slow
_PASSAGES_A_PASS = 512


class HeadBlock:
    """Some heads stacked into matrices, so that a few products score them all."""

    def __init__(self, heads: Sequence[Head], device: torch.device) -> None:
        def stacked(field: str) -> Tensor:
            rows = np.array([getattr(head, field) for head in heads], np.float32)
            return to_device(torch.from_numpy(rows), device)

        self._dense, self._bias = stacked("weights").T.contiguous(), stacked("bias")
        self._probes = stacked("probes").view(len(heads) * PROBES, -1)
        self._probe_weights = stacked("probe_weights")
        terms = [np.asarray(head.terms) for head in heads]
        self._terms, rows = np.unique(np.concatenate(terms), return_inverse=True)
        columns = np.repeat(np.arange(len(heads)), list(map(len, terms)))
        weights = np.concatenate([np.asarray(head.term_weights) for head in heads])
        self._words = csr_array((weights, (rows, columns)), shape=(len(self._terms), len(heads)))

    def logits(self, items: WhitenedItems) -> Tensor:
        """Score the items against every head: (items, labels)."""
        logits = self.by_parts(items).add_(self.by_words(items)).add_(self._bias)
        return logits.addmm_(items.vectors, self._dense)

    def by_parts(self, items: WhitenedItems) -> Tensor:
        """Give the (items, labels) share of the logits that comes from the best parts."""
        best = items.best_parts(self._probes).view(len(items), *self._probe_weights.shape)
        return (best * self._probe_weights).sum(2)

    def by_words(self, items: WhitenedItems) -> Tensor:
        """Give the (items, labels) share of the logits that comes from the terms."""
        logits = (items.term_matrix(self._terms) @ self._words).toarray()
        return to_device(torch.from_numpy(logits), self._bias.device)


class TableCache:
    """What one model's tables share, so that a new head costs only its block and its group."""

    def __init__(self, background: Background, scorers: Sequence[GroupScorer]) -> None:
        self.background, self._scorers = background, scorers
        self._device = device = background.whitened.device
        self.blocks = Blocks(lambda heads: HeadBlock(heads, device))
        self._groups: WeakValueDictionary[tuple[Head, ...], Group] = WeakValueDictionary()

    @torch.no_grad()
    def group(self, heads: tuple[Head, ...]) -> Group:
        """Return the group of these heads, which is built only if no table holds it yet."""
        if (group := self._groups.get(heads)) is None:
            on_background = None
            if len(self._scorers) > 1 and len(heads) <= _MOST_PSEUDO_LABELLED:
                on_background = HeadBlock(heads, self._device).logits(self.background.items)
            members = GroupLabels(heads, self.background)
            group = self._groups[heads] = Group(members, self._scorers, on_background)
        return group


class BuiltinTable:
    """The built-in learner's `Table`."""

    def __init__(self, heads: Sequence[Head], encoder: Encoder, cache: TableCache) -> None:
        self._heads = heads = sorted(heads, key=lambda head: head.label)
        self.labels = [head.label for head in heads]
        self._encoder, self._background = encoder, cache.background
        self._thresholds = np.array([head.threshold for head in heads])
        # A threshold that a person sets must change no score, so passages go by the model's own.
        self._model_thresholds = cache.background.whitened.new_tensor(
            [head.bar or 0.0 for head in heads]
        )
        self._blocks = cache.blocks.stack(heads)
        self._groups = [
            (columns, cache.group(tuple(heads[column] for column in columns)))
            for columns in columns_by_group(head.group for head in heads)
        ]

    @torch.inference_mode()
    def decide(self, contents: Sequence[Content]) -> Decisions:
        read = read_items(self._encoder, contents)
        logits = self._with_passages(contents, self._logits(self._background.whiten(read)))
        shares = [
            group_probabilities(logits[:, columns]).cpu().numpy() for columns, _ in self._groups
        ]
        scores = logits.sigmoid_().cpu().numpy()
        emitted = scores >= self._thresholds
        for (columns, group), every in zip(self._groups, shares, strict=True):
            scores[:, columns] = every[:, :-1]
            emitted[:, columns] = _winners(every, self._thresholds[columns], group.odds)
        return Decisions(scores, emitted, read.encodings.cut)

    def threshold(self, column: int) -> float | None:
        threshold = float(self._thresholds[column])
        return threshold if threshold or self._heads[column].group is None else None

    @torch.inference_mode()
    def explain(self, content: Content, column: int) -> Reasons:
        head, item = (
            self._heads[column],
            self._background.whiten(read_items(self._encoder, [content])),
        )
        whole = self._logits(item)
        logits = self._with_passages([content], whole.clone())
        for columns, _ in self._groups:
            if column in columns:
                choice = logits[0, columns].softmax(0)[columns.index(column)]
                scope = logits[0, columns].logsumexp(0).sigmoid()
                return Reasons(None, {"choice": float(choice), "scope": float(scope)})
        block = HeadBlock([head], item.vectors.device)
        own, around = (item.vectors[0].cpu().numpy() * head.weights).reshape(2, -1).sum(1)
        levels = {
            # These weigh past labels, and this model has none.
            **dict.fromkeys(("feature", "label", "attention", "activity"), 0),
            "input": own,
            "neighbours": around,
            "passage": block.by_parts(item) + (logits - whole)[0, column],
            "mention": block.by_words(item),
            "prior": head.bias,
        }
        return Reasons({name: float(level) for name, level in levels.items()}, None)

    def _logits(self, items: WhitenedItems) -> Tensor:
        """Give (items, labels) logits. Those of a group's labels are against its none."""
        logits = torch.cat([items.vectors[:, :0], *(x.logits(items) for x in self._blocks)], dim=1)
        for columns, group in self._groups:
            logits[:, columns] = group.logits(items.whitened, logits[:, columns])
        return logits

    def _with_passages(self, contents: Sequence[Content], logits: Tensor) -> Tensor:
        """Raise the (items, labels) logits of long texts, in place, to their best passages'."""
        for batch in _long_texts(contents) if self.labels else ():
            rows, some = list(batch), Passages.of(batch.values(), self._encoder, self._background)
            assert some
            logits[rows] = some.raised(
                logits[rows], self._logits(some.items), self._model_thresholds
            )
        return logits


def _long_texts(contents: Sequence[Content]) -> Iterator[dict[int, list[str]]]:
    """Cut the long texts into passages, and yield these by row, a batch at a time."""
    batch: dict[int, list[str]] = {}
    count = 0
    for row, content in enumerate(contents):
        if cut := cut_passages(content):
            batch[row] = cut
            count += len(cut)
        if count >= _PASSAGES_A_PASS:
            yield batch
            batch, count = {}, 0
    if batch:
        yield batch


def _winners(every: NDArray[np.float32], thresholds: NDArray, odds: NDArray) -> NDArray[np.bool_]:
    """Mark each item's likeliest label if it passes, given (items, labels + 1) probabilities.

    It must reach its `odds` against none, or else the threshold that a person has set.
    """
    scores, none = every[:, :-1], every[:, -1:]
    likeliest = scores.argmax(1)[:, None] == np.arange(scores.shape[1])
    return likeliest & (scores >= np.where(thresholds > 0, thresholds, odds * none))
