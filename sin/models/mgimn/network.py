"""x"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from sin.encoders.base import TokenStates

WIDTH = 128
LEVELS = ("instance", "class", "episode")
_DROPOUT = 0.1


class Ragged:
    """Groups consecutive rows, such as the tokens of each shot. No group is empty."""

    def __init__(self, sizes: Sequence[int], device: torch.device) -> None:
        counts = np.array(sizes)[:, None]
        places = np.arange(counts.max())
        # Padding repeats a group's last row, which leaves its maximum as it is.
        index = counts.cumsum()[:, None] - counts + np.minimum(places, counts - 1)
        self.sizes = list(sizes)
        self._index = torch.from_numpy(index).to(device)
        self.present = torch.from_numpy(places < counts).to(device)  # (groups, longest)
        self._filled = torch.from_numpy(np.flatnonzero(places < counts)).to(device)
        self.owner = self._filled // len(places)  # (rows,)

    def pad(self, rows: Tensor, dim: int = 0) -> Tensor:
        """Turn the dimension of the rows into (groups, longest)."""
        return rows.index_select(dim, self._index.flatten()).unflatten(dim, self._index.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """Drop the padding: (groups, longest, width) -> (rows, width)."""
        return padded.flatten(0, 1).index_select(0, self._filled)

    def mean(self, rows: Tensor) -> Tensor:
        """Average each group: (..., rows, width) -> (..., groups, width)."""
        sums = rows.new_zeros(*rows.shape[:-2], len(self.sizes), rows.shape[-1])
        return sums.index_add(-2, self.owner, rows) / self.present.sum(1, keepdim=True)

    def pool(self, rows: Tensor) -> Tensor:
        """Join each group's maximum and mean: (..., rows, width) -> (..., groups, 2 * width)."""
        return torch.cat([self.pad(rows, -2).amax(-2), self.mean(rows)], dim=-1)


class Tokens(NamedTuple):
    """Shots' tokens. Each part is (tokens, WIDTH)."""

    states: Tensor
    keys: Tensor  # F of the states
    context: Tensor  # what the levels that do not depend on the query add to H's input

    @classmethod
    def join(cls, parts: Sequence["Tokens"]) -> "Tokens":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


class SupportTokens(NamedTuple):
    """The tokens of an episode's shots, and how they group into shots and classes."""

    tokens: Tokens
    shots: Ragged  # of tokens
    classes: Ragged  # of tokens
    members: Ragged  # of shots, by class

    @classmethod
    def of(cls, tokens: Tokens, lengths: Sequence[Sequence[int]]) -> "SupportTokens":
        """Group tokens by `lengths`, the number of tokens of each shot of each class."""
        sizes = [n for shots in lengths for n in shots], map(sum, lengths), map(len, lengths)
        return cls(tokens, *(Ragged(list(each), tokens.states.device) for each in sizes))


def _dense(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Dropout(_DROPOUT))


def _contrast(a: Tensor, b: Tensor) -> Tensor:
    a, b = torch.broadcast_tensors(a, b)
    return torch.cat([a, b, (a - b).abs(), a * b], dim=-1)


class _Fusion(nn.Module):
    """One of H1 to H3, followed by its share of H, which is a sum over the levels."""

    def __init__(self) -> None:
        super().__init__()
        self.fuse = _dense(4 * WIDTH)
        self.share = nn.Linear(WIDTH, WIDTH)

    def forward(self, states: Tensor, aligned: Tensor) -> Tensor:
        return self.share(self.fuse(_contrast(states, aligned)))


class Mgimn(nn.Module):
    """The network. Without any `levels`, it compares the encoder's states as they are."""

    def __init__(self, inputs: int, levels: Sequence[str] = LEVELS) -> None:
        super().__init__()
        self.narrow = nn.Identity() if inputs == WIDTH else nn.Linear(inputs, WIDTH)
        self.key = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU())  # F
        self.levels = nn.ModuleDict({f"by_{level}": _Fusion() for level in levels})
        self.compare = _dense(8 * WIDTH)  # G
        self.predict = nn.Sequential(_dense(2 * WIDTH), nn.Linear(WIDTH, 1))

    def prepare(self, shots: TokenStates, lengths: Sequence[Sequence[int]]) -> SupportTokens:
        """Compute all that does not depend on the query."""
        support = self.within_classes(shots, lengths)
        return support._replace(tokens=self.within_episode(support.tokens, support.tokens))

    def within_classes(self, shots: TokenStates, lengths: Sequence[Sequence[int]]) -> SupportTokens:
        """Align each shot with the shots of its own class."""
        support = SupportTokens.of(Tokens(*[shots.states] * 3), lengths)
        states = self.narrow(support.shots.unpad(shots.states))
        keys, context, classes = self.key(states), torch.zeros_like(states), support.classes
        if "by_class" in self.levels:
            padded = classes.pad(keys)
            aligned = _align(padded, padded, classes.pad(states), classes.present[:, None])
            context = self.levels["by_class"](states, classes.unpad(aligned))
        return support._replace(tokens=Tokens(states, keys, context))

    def within_episode(self, tokens: Tokens, episode: Tokens) -> Tokens:
        """Align these tokens with those of a whole episode, and add it to their context."""
        if "by_episode" not in self.levels:
            return tokens
        aligned = _align(tokens.keys[None], episode.keys[None], episode.states[None])[0]
        fused = self.levels["by_episode"](tokens.states, aligned)
        return tokens._replace(context=tokens.context + fused)

    def forward(self, queries: TokenStates, support: SupportTokens) -> Tensor:
        """Predict the (queries, classes) logits."""
        states, present = self.narrow(queries.states), queries.present[..., None]
        if self.levels:
            affinity = self.key(states) @ support.tokens.keys.T  # (queries, length, tokens)
            query = self._fuse_query(states, affinity, support)
            shot = self._fuse_shots(states, affinity.masked_fill(~present, -torch.inf), support)
        else:
            query, shot = states[:, None], support.tokens.states
        present = present[:, None]
        highest = query.masked_fill(~present, -torch.inf).amax(2)
        pooled = torch.cat([highest, (query * present).sum(2) / present.sum(2)], dim=2)
        matches = self.compare(_contrast(pooled, support.shots.pool(shot)))
        return self.predict(support.members.pool(matches))[..., 0]

    def _fuse_query(self, states: Tensor, affinity: Tensor, support: SupportTokens) -> Tensor:
        """Align each query with each shot, giving (queries, shots or 1, length, WIDTH)."""
        shots = support.tokens.states

        def by(level: str, groups: Ragged) -> Tensor:
            weights = groups.pad(affinity, 2).masked_fill(~groups.present, -torch.inf).softmax(3)
            aligned = torch.einsum("qlgt,gtd->qgld", weights, groups.pad(shots))
            return self.levels[level](states[:, None], aligned)

        fused = states.new_zeros(())
        if "by_episode" in self.levels:
            fused = self.levels["by_episode"](states, affinity.softmax(2) @ shots)[:, None]
        if "by_class" in self.levels:
            fused = (fused + by("by_class", support.classes)).index_select(1, support.members.owner)
        if "by_instance" in self.levels:
            fused = fused + by("by_instance", support.shots)
        return fused.relu()

    def _fuse_shots(self, states: Tensor, affinity: Tensor, support: SupportTokens) -> Tensor:
        """Align the shots with each query, giving (queries or none, tokens, WIDTH)."""
        fused = support.tokens.context
        if "by_instance" in self.levels:
            aligned = affinity.softmax(1).mT @ states
            fused = fused + self.levels["by_instance"](support.tokens.states, aligned)
        return fused.relu()


def _align(keys: Tensor, other_keys: Tensor, other: Tensor, mask: Tensor | None = None) -> Tensor:
    """Attend from one text to another: half of BiAlign. All are (batch, tokens, WIDTH)."""
    parts = keys[:, None], other_keys[:, None], other[:, None]
    mask = None if mask is None else mask[:, None]
    return scaled_dot_product_attention(*parts, attn_mask=mask, scale=1.0)[:, 0]
