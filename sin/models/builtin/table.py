"""The built-in learner's heads, stacked to score items with. Start at `BuiltinTable.decide`."""

import zlib
from collections.abc import Iterator, Sequence
from weakref import WeakValueDictionary

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from sin.content import Content
from sin.device import product, to_device
from sin.encoders import Encoder
from sin.heads import Decisions, Head, Reasons, columns_by_group
from sin.models.builtin.background import Background
from sin.models.builtin.items import WhitenedItems
from sin.models.builtin.joint import JointFit, JointScorer, gates_of_names
from sin.models.builtin.passages import Passages, Reading, read_with_passages
from sin.models.builtin.views import PROBES

_MOST_LABELS = 192  # that are fitted together, so that a change costs the same among any number


class HeadBlock:
    """Some heads stacked into matrices, so that a few products score them all."""

    def __init__(self, heads: Sequence[Head], device: torch.device) -> None:
        def stacked(field: str) -> Tensor:
            rows = np.array([getattr(head, field) for head in heads], np.float32)
            return to_device(torch.from_numpy(rows), device)

        self._dense, self._bias = stacked("weights"), stacked("bias")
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
        return logits.add_(product(items.vectors, self._dense))

    def by_parts(self, items: WhitenedItems) -> Tensor:
        """Give the (items, labels) share of the logits that comes from the best parts."""
        best = items.best_parts(self._probes).view(len(items), *self._probe_weights.shape)
        return (best * self._probe_weights).sum(2)

    def by_words(self, items: WhitenedItems) -> Tensor:
        """Give the (items, labels) share of the logits that comes from the terms."""
        logits = (items.term_matrix(self._terms) @ self._words).toarray()
        return to_device(torch.from_numpy(logits), self._bias.device)


class JointBlock:
    """Some heads that have learnt from each other."""

    @torch.no_grad()
    def __init__(self, heads: Sequence[Head], background: Background, scorer: JointScorer) -> None:
        self._heads = HeadBlock(heads, background.whitened.device)
        self._fit = JointFit(heads, background)
        if any(len(head.positives) for head in heads):
            self.gates = scorer(self._fit.facts)
        else:
            self.gates = gates_of_names(heads, background.whitened.device)

    def logits(self, items: WhitenedItems) -> Tensor:
        """Give (items, labels) logits. Those of a group's labels are against its none."""
        return self.gates.logits(self._fit.measures(items, self._heads.logits(items)))


class TableCache:
    """What one model's tables share, so that a new head costs only its own block."""

    def __init__(self, background: Background, scorer: JointScorer) -> None:
        self.background, self._scorer = background, scorer
        self._blocks: WeakValueDictionary[tuple[Head, ...], JointBlock] = WeakValueDictionary()

    def block(self, heads: tuple[Head, ...]) -> JointBlock:
        """Return the block of these heads, which is built only if no table holds it yet."""
        if (block := self._blocks.get(heads)) is None:
            block = self._blocks[heads] = JointBlock(heads, self.background, self._scorer)
        return block


class BuiltinTable:
    """The built-in learner's `Table`."""

    def __init__(self, heads: Sequence[Head], encoder: Encoder, cache: TableCache) -> None:
        self._heads = heads = sorted(heads, key=lambda head: head.label)
        self.labels = [head.label for head in heads]
        self._encoder, self._background = encoder, cache.background
        self._groups = columns_by_group(heads)
        runs = list(_split(list(range(len(heads))), self.labels))
        self._blocks = [cache.block(tuple(heads[column] for column in run)) for run in runs]
        order = np.argsort([column for run in runs for column in run])
        self._order = torch.from_numpy(order).to(self._background.whitened.device)
        bars = self._joined([block.gates.thresholds[None] for block in self._blocks], 1)[0]
        chosen = np.array([head.threshold for head in heads])
        self._thresholds = np.where(chosen > 0, chosen, bars.sigmoid().cpu().numpy())
        # A threshold that a person sets must change no score, so passages go by the model's own.
        self._bars = bars * bars.new_tensor([head.group is None for head in heads])

    @torch.inference_mode()
    def decide(self, contents: Sequence[Content]) -> Decisions:
        each, cut = [], []
        for read in read_with_passages(self._encoder, contents):
            each.append(self._with_passages(read))
            cut += read.items.encodings.cut
        logits = torch.cat(each)
        beaten = torch.zeros_like(logits, dtype=torch.bool)
        for columns in self._groups:
            logits[:, columns], beaten[:, columns] = within_group(logits[:, columns])
        scores = logits.sigmoid_().cpu().numpy()
        emitted = (scores >= self._thresholds) & ~beaten.cpu().numpy()
        return Decisions(scores, emitted, cut)

    def threshold(self, column: int) -> float | None:
        return float(self._thresholds[column])

    @torch.inference_mode()
    def explain(self, content: Content, column: int) -> Reasons:
        head = self._heads[column]
        (read,) = read_with_passages(self._encoder, [content])
        item = self._background.whiten(read.items)
        whole, logits = self._logits(item), self._with_passages(read)
        for columns in self._groups:
            if column in columns:
                choice = logits[0, columns].softmax(0)[columns.index(column)]
                scope = logits[0, columns].logsumexp(0).sigmoid()
                return Reasons(None, {"choice": float(choice), "scope": float(scope)})
        block = HeadBlock([head], item.vectors.device)
        own, around = (item.vectors[0].cpu().numpy() * head.weights).reshape(2, -1).sum(1)
        levels = {
            # These weigh past labels, and this model has none.
            **dict.fromkeys(("feature", "attention", "activity"), 0),
            "label": whole[0, column] - block.logits(item),
            "input": own,
            "neighbours": around,
            "passage": block.by_parts(item) + (logits - whole)[0, column],
            "mention": block.by_words(item),
            "prior": head.bias,
        }
        return Reasons({name: float(level) for name, level in levels.items()}, None)

    def _logits(self, items: WhitenedItems) -> Tensor:
        return self._joined([block.logits(items) for block in self._blocks], len(items))

    def _joined(self, of_blocks: list[Tensor], rows: int) -> Tensor:
        """Join the blocks' (rows, labels) values, in the order of the labels."""
        if len(of_blocks) == 1:
            return of_blocks[0]
        none = self._background.whitened.new_zeros(rows, 0)
        return torch.cat([none, *of_blocks], dim=1).index_select(1, self._order)

    def _with_passages(self, read: Reading) -> Tensor:
        """Give the (items, labels) logits, those of a long text raised to its best passage's."""
        logits = self._logits(self._background.whiten(read.items))
        if not (self.labels and any(read.sizes)):
            return logits
        passages = Passages.of(read.passages, read.sizes, self._background)
        return passages.raised(logits, self._logits(passages.items), self._bars)


def within_group(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Share an item out among a group's labels and none, and mark the labels that lose.

    All are (items, labels). The logits that go in are against none.
    """
    logs = pad(logits, (0, 1)).log_softmax(1)[:, :-1]
    beaten = logits.argmax(1, keepdim=True) != torch.arange(logits.shape[1], device=logits.device)
    return logs - (-logs.expm1()).clamp(min=1e-7).log(), beaten


def _split(columns: list[int], labels: Sequence[str], bit: int = 0) -> Iterator[list[int]]:
    """Halve the columns by their labels' hashes until each part is small enough."""
    if len(columns) <= _MOST_LABELS or bit == 32:
        yield from [columns] if columns else []
        return
    halves: tuple[list[int], list[int]] = [], []
    for column in columns:
        halves[zlib.crc32(labels[column].encode(errors="replace")) >> bit & 1].append(column)
    for half in halves:
        yield from _split(half, labels, bit + 1)
