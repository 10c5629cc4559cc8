"""The two things that can be tuned: a transformer's weights, or a small network over vectors."""

import random
from collections.abc import Sequence
from itertools import chain, islice

import torch
from torch import Tensor

from sin.content import Content
from sin.device import mixed_precision, pass_size
from sin.encoders.base import by_length
from sin.encoders.tuned import SEEN, SHIFT, TrainableEncoder, text_keys, with_changes
from sin.model import Model
from sin.models.backgrounds import TUNED, prefixed, under
from sin.models.builtin.passages import cut_passages
from sin.models.builtin.projection import PROJECTION, Projection, vector_keys
from sin.tuning.training import Schedule

_BATCH, _TOKENS_A_PASS = 32, 2048
_PROJECTION_RATE, _PROJECTION_EPOCHS = 1e-3, 20
_FEW_ROWS = 1000  # below which a transformer is tuned more gently
_MOST_TOKENS = 600_000  # that a CPU trains on
_MOST_SHIFTED, _SHIFT_RIDGE = 400, 3.0
_DROPPED_TOKENS, _DROPPED_AXES = 0.1, 0.25
_TOKENS_A_TEXT = 160  # about, at each reading of a long text


class TransformerStudent:
    """A transformer that reads some passages of each text, from which some tokens are dropped."""

    def __init__(self, encoder: TrainableEncoder, texts: Sequence[Content]) -> None:
        self._encoder, self._chance = encoder, random.Random(0)
        self._pieces = list(map(_pieces, texts))
        self._windows = list(map(encoder.first_windows, self._pieces))
        self.lengths = [min(sum(map(len, own)), _TOKENS_A_TEXT) for own in self._windows]
        self.weights = encoder.weights

    def __call__(self, rows: Sequence[int]) -> Tensor:
        encoder, drawn = self._encoder, [self._drawn(self._windows[row]) for row in rows]
        windows, owners = [*chain(*drawn)], [row for row, own in enumerate(drawn) for _ in own]
        vectors = torch.zeros(len(rows), encoder.width, device=encoder.device)
        for group in by_length(windows, pass_size(_TOKENS_A_PASS, encoder.device)):
            with mixed_precision(encoder.device, on_cpu=True):
                pooled = encoder.pool(encoder.states([windows[x] for x in group]))
            places = torch.tensor([owners[x] for x in group], device=encoder.device)
            vectors = vectors.index_add(0, places, pooled.float())
        return vectors

    def schedule(self) -> Schedule:
        """Choose how to train. A GPU reads more rows, in larger batches if there are many."""
        count, device = len(self.lengths), self._encoder.device
        epochs, rate = (4, 5e-5) if count < _FEW_ROWS else (3, 1e-4)
        rows = min(epochs * count, pass_size(_MOST_TOKENS, device) * count // sum(self.lengths))
        size = min(pass_size(_BATCH, device), max(_BATCH, count // 100))
        return Schedule(rate * (size / _BATCH) ** 0.5, size, rows)

    def tensors(self, examples: int, others: Sequence[Content]) -> dict[str, Tensor]:
        """Return the tuning. Its first rows were `examples`, and `others` are unlabelled.

        The shift is a ridge regression from the token states before tuning to those after.
        """
        untuned, width = self._encoder.untuned, self._encoder.width
        tensors = self._encoder.changes()
        unseen = {SEEN: torch.zeros(0, dtype=torch.long)}
        pieces = chain(map(_pieces, others), self._pieces)
        sample = [*islice(chain.from_iterable(pieces), _MOST_SHIFTED)]
        before, after = (
            encoder.encode_parts(sample).parts.cpu().double()
            for encoder in (untuned, with_changes(untuned, tensors | unseen))
        )
        gram = before.T @ before
        gram += torch.eye(width) * _SHIFT_RIDGE * gram.trace() / len(before)
        shift = torch.eye(width) + torch.linalg.solve(gram, before.T @ (after - before))
        seen = torch.tensor(sorted(set(text_keys(chain(*self._pieces[:examples])))))
        return tensors | {SHIFT: shift.half().contiguous(), SEEN: seen}

    def _drawn(self, windows: list[list[int]]) -> list[list[int]]:
        drawn: list[list[int]] = []
        for first, *words, last in self._chance.sample(windows, len(windows)):
            if sum(map(len, drawn)) < _TOKENS_A_TEXT:
                kept = (x for x in words if self._chance.random() > _DROPPED_TOKENS)
                drawn.append([first, *kept, last])
        return drawn


def were_tuned_on(model: Model, contents: Sequence[Content]) -> list[bool]:
    """Tell for each content whether the model's present tuning has seen it."""
    tuning = under(TUNED, model.tensors)
    if SEEN in tuning:
        keys = torch.tensor(text_keys(_pieces(x)[0] for x in model.cleaned(contents)))
        return torch.isin(keys, tuning[SEEN]).tolist()
    if tuning:
        return torch.isin(
            vector_keys(model.embed(contents)).cpu(), tuning[PROJECTION + SEEN]
        ).tolist()
    return [False] * len(contents)


def _pieces(text: Content) -> list[str]:
    """Give the texts that the encoder reads for this one."""
    return cut_passages(text) or [str(text)]


class ProjectionStudent:
    """A `Projection` that reads vectors of which some axes are dropped."""

    def __init__(self, vectors: Tensor) -> None:
        self._vectors, self._chance = vectors, torch.Generator().manual_seed(0)
        self._projection = Projection.untrained(vectors, self._chance)
        self.weights, self.lengths = self._projection.trainable(), [1] * len(vectors)

    def __call__(self, rows: Sequence[int]) -> Tensor:
        vectors = self._vectors[list(rows)]
        kept = torch.rand(vectors.shape, generator=self._chance) > _DROPPED_AXES
        vectors = self._projection.centre.lerp(vectors, kept.to(vectors) / (1 - _DROPPED_AXES))
        return vectors + self._projection.change(vectors)

    def schedule(self) -> Schedule:
        return Schedule(_PROJECTION_RATE, 2 * _BATCH, _PROJECTION_EPOCHS * len(self.lengths))

    def tensors(self, examples: int, others: Sequence[Content]) -> dict[str, Tensor]:
        trained = self._projection._replace(seen=vector_keys(self._vectors[:examples]))
        return prefixed(PROJECTION, {x: y.detach().cpu() for x, y in trained._asdict().items()})
