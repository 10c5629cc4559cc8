"""Scoring items against many heads at once."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sin.content import Content
from sin.device import to_device
from sin.encoders import Encoder
from sin.encoders.features import FeatureEncoder, Rows
from sin.heads import Decisions, Head, Reasons, Table
from sin.models.past_labels.mentions import Mentions
from sin.models.past_labels.space import ACTIVITY, FEATURES, INPUT, LOGITS, PAST, Space

_HEADS_A_BLOCK = 256  # on average


class _Block:
    """Some heads as matrices over the inputs and the compact representation."""

    def __init__(self, heads: Sequence[Head], space: Space) -> None:
        device = space.background.device
        stacked = to_device(torch.from_numpy(np.stack([head.weights for head in heads])), device)
        bias = torch.tensor([head.bias for head in heads], device=device)
        *weights, self._bias = space.on_compact(stacked, bias)
        self._on_inputs, self._on_compact = (part.T.contiguous() for part in weights)

    def logits(self, inputs: Rows, compact: Tensor) -> Tensor:
        return (inputs @ self._on_inputs).add_(self._bias).addmm_(compact, self._on_compact)


class HeadStacker:
    """Stacks a model's heads in blocks, which its tables share.

    Changing one head restacks only its own block. A block ends at a label whose hash says so, so a
    new label does not shift the other blocks.
    """

    def __init__(self, space: Space, untouched: Sequence[Head]) -> None:
        """Note the classifier's own `untouched` heads, whose logits need no product."""
        self.space, self._stacked = space, partial(_Block, space=space)
        self.untouched: Mapping[Head, int] = {head: row for row, head in enumerate(untouched)}
        self._blocks: WeakValueDictionary[tuple[Head, ...], _Block] = WeakValueDictionary()

    def stack(self, heads: Sequence[Head]) -> list[_Block]:
        """Return the blocks of these sorted heads, reusing any that a table still holds."""
        return [self._block(tuple(run)) for run in _runs(heads)]

    def _block(self, heads: tuple[Head, ...]) -> _Block:
        if (block := self._blocks.get(heads)) is None:
            block = self._blocks[heads] = self._stacked(heads)
        return block


def _runs(heads: Sequence[Head]) -> Iterator[Sequence[Head]]:
    """Split the heads into the runs that make one block each."""
    start = 0
    for end, head in enumerate(heads, 1):
        hashed = zlib.crc32(head.label.encode(errors="replace"))
        if hashed % _HEADS_A_BLOCK == 0 or end == len(heads):
            yield heads[start:end]
            start = end


class HeadTable:
    """Scores items against a fixed set of heads. It is a `sin.heads.Table`."""

    def __init__(self, heads: Sequence[Head], encoder: Encoder, stacker: HeadStacker) -> None:
        self._heads = heads = sorted(heads, key=lambda head: head.label)
        self.labels = [head.label for head in heads]
        self._encoder, self._space = encoder, stacker.space
        self._device, untouched = self._space.background.device, stacker.untouched
        self._thresholds = np.array([head.threshold for head in heads])
        self._blocks = stacker.stack([head for head in heads if head not in untouched])
        # Each label's place among the classifier's logits, followed by those of the blocks.
        in_blocks = count(self._space.widths[LOGITS])
        places = [untouched[head] if head in untouched else next(in_blocks) for head in heads]
        self._places = torch.tensor(places, dtype=torch.long, device=self._device)
        self._mentions = Mentions([x.called or x.label for x in heads] if self._space.text else [])
        self._mention_weights = np.array([head.mention for head in heads], np.float32)

    @torch.inference_mode()
    def decide(self, contents: Sequence[Content]) -> Decisions:
        inputs, cut = self._read(contents)
        past, compact = self._space.compact(inputs)
        parts = [past, *(block.logits(inputs, compact) for block in self._blocks)]
        logits = torch.cat(parts, dim=1).index_select(1, self._places)
        rows, columns = self._mentions.pairs(contents)
        if rows:
            weights = torch.from_numpy(self._mention_weights[columns])
            logits[rows, columns] += to_device(weights, self._device)
        scores = logits.sigmoid_().cpu().numpy()
        return Decisions(scores, scores >= self._thresholds, cut)

    def threshold(self, column: int) -> float | None:
        return float(self._thresholds[column])

    def explain(self, content: Content, column: int) -> Reasons:
        head = self._heads[column]
        (item,) = self._space.represent(self._encoder.encode([content])[0]).cpu()
        blocks = [block.sum() for block in self._space.split(torch.tensor(head.weights) * item)]
        levels = {
            "feature": blocks[FEATURES],
            "label": blocks[LOGITS],
            "attention": blocks[PAST],
            "input": blocks[INPUT],
            "mention": head.mention if column in self._mentions.pairs([content])[1] else 0,
            "activity": blocks[ACTIVITY],
            "prior": head.bias,
        }
        return Reasons({name: float(level) for name, level in levels.items()}, None)

    def _read(self, contents: Sequence[Content]) -> tuple[Rows, list[bool]]:
        if isinstance(self._encoder, FeatureEncoder) and (rows := self._encoder.sparse(contents)):
            return rows, [False] * len(contents)
        return self._encoder.encode(contents)


@dataclass
class BestTags:
    """A table that keeps only the best of each group's tags from the table `every`."""

    labels: list[str]
    every: Table
    groups: Sequence[list[int]]  # the columns of each

    def decide(self, contents: Sequence[Content]) -> Decisions:
        scores, emitted, cut = self.every.decide(contents)
        for columns in self.groups:
            emitted[:, columns] = best_tag(scores[:, columns], emitted[:, columns])
        return Decisions(scores, emitted, cut)

    def threshold(self, column: int) -> float | None:
        return self.every.threshold(column)

    def explain(self, content: Content, column: int) -> Reasons:
        return self.every.explain(content, column)


def best_tag(scores: NDArray[np.floating], emitted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Keep each item's tag with the highest score, the first if tied. All are (items, labels)."""
    best = emitted & (scores == (scores * emitted).max(1, keepdims=True, initial=0))
    return best & (best.cumsum(1) == 1)
