"""The heads of a model for any domain, stacked to score items with."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from sin.content import Content
from sin.device import moved
from sin.encoders import Encoder
from sin.heads import Decisions, Head, Reasons
from sin.models.blocks import Blocks
from sin.models.general.background import Background
from sin.models.general.items import Seen, read_items
from sin.models.general.views import PROBES


class Block:
    def __init__(self, heads: Sequence[Head], device: torch.device) -> None:
        def stacked(field: str) -> Tensor:
            rows = np.array([getattr(head, field) for head in heads], np.float32)
            return moved(torch.from_numpy(rows), device)

        self._dense, self._bias = stacked("weights").T.contiguous(), stacked("bias")
        self._probes = stacked("probes").view(len(heads) * PROBES, -1)
        self._probe_weights = stacked("probe_weights")
        terms = [np.asarray(head.terms) for head in heads]
        self._terms, rows = np.unique(np.concatenate(terms), return_inverse=True)
        columns = np.repeat(np.arange(len(heads)), list(map(len, terms)))
        weights = np.concatenate([np.asarray(head.term_weights) for head in heads])
        self._words = csr_array((weights, (rows, columns)), shape=(len(self._terms), len(heads)))

    def logits(self, items: Seen) -> Tensor:
        logits = self.by_parts(items).add_(self.by_words(items)).add_(self._bias)
        return logits.addmm_(items.vectors, self._dense)

    def by_parts(self, items: Seen) -> Tensor:
        best = items.best_parts(self._probes).view(len(items), *self._probe_weights.shape)
        return (best * self._probe_weights).sum(2)

    def by_words(self, items: Seen) -> Tensor:
        logits = (items.holding(self._terms) @ self._words).toarray()
        return moved(torch.from_numpy(logits), self._bias.device)


class GeneralTable:
    def __init__(
        self, heads: Sequence[Head], encoder: Encoder, background: Background, blocks: Blocks[Block]
    ) -> None:
        self._heads = heads = sorted(heads, key=lambda head: head.label)
        self.labels = [head.label for head in heads]
        self._encoder, self._background = encoder, background
        self._thresholds = np.array([head.threshold for head in heads])
        self._blocks = blocks.stack(heads)

    @torch.inference_mode()
    def decide(self, contents: Sequence[Content]) -> Decisions:
        read = read_items(self._encoder, contents)
        items = self._background.see(read)
        logits = [items.vectors[:, :0], *(block.logits(items) for block in self._blocks)]
        scores = torch.cat(logits, dim=1).sigmoid_().cpu().numpy()
        return Decisions(scores, scores >= self._thresholds, read.parted.cut)

    def threshold(self, column: int) -> float | None:
        return float(self._thresholds[column])

    def explain(self, content: Content, column: int) -> Reasons:
        head = self._heads[column]
        item = self._background.see(read_items(self._encoder, [content]))
        block = Block([head], item.vectors.device)
        own, around = (item.vectors[0].cpu().numpy() * head.weights).reshape(2, -1).sum(1)
        levels = {
            # These weigh past labels, and this model has none.
            **dict.fromkeys(("feature", "label", "attention", "activity"), 0),
            "input": own,
            "neighbours": around,
            "passage": block.by_parts(item),
            "mention": block.by_words(item),
            "prior": head.bias,
        }
        return Reasons({name: float(level) for name, level in levels.items()}, None)
