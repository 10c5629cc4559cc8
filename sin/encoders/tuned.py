"""A tuned text encoder: a `TextEncoder` with changes to its weights, which a model's tensors hold.

Tuning makes the texts that it saw look far easier than new ones, and every threshold, audit and
review question that is judged by them would be too hopeful. So those texts are remembered by their
hashes, and are encoded as a blend of what the tuned and the untuned network make of them.
"""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeGuard

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.content import Content, identity
from sin.encoders.base import SentenceEncoder
from sin.encoders.parts import Encodings, part_rows
from sin.encoders.text import TextEncoder

SHIFT, SEEN = "shift", "seen"  # tensors, beside each weight's steps and their size
_STEPS, _STEP_SIZE = "steps.", "step_size."
_MOST_WEIGHTS = 22_000_000  # that are tuned, at one byte each in a folder or in Kafka
_LONGEST = 128  # tokens of a text that are trained on
_TUNED_SHARE = 0.5  # of the blend


class TunedEncoder(TextEncoder):
    """An encoder with changed weights. It shares all others, and its digest, with `untuned`."""

    def __init__(self, untuned: TextEncoder, tensors: Mapping[str, Tensor]) -> None:
        vars(self).update(vars(untuned))
        self.untuned, self.tensors = untuned, tensors
        self.network = _with_own_weights(untuned.network)
        for name, weight in _tunable(self.network).items():
            weight += (tensors[_STEPS + name] * tensors[_STEP_SIZE + name]).to(self.device)
        if untuned._compiled:
            self._compiled = self._compile(untuned.network)
        self._seen = set(tensors[SEEN].tolist())

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        encoded = self.encode_parts(contents)
        return encoded.vectors, encoded.cut

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        encoded = super().encode_parts(contents)
        if rows := [row for row, key in enumerate(text_keys(contents)) if key in self._seen]:
            before = self.carried(self.untuned.encode_parts([contents[row] for row in rows]))
            vectors, parts, counts, *_ = encoded
            own = part_rows(counts, places := counts.new_tensor(rows))
            vectors[places] = normalize(before.vectors.lerp(vectors[places], _TUNED_SHARE), dim=1)
            parts[own] = before.parts.lerp(parts[own], _TUNED_SHARE)
        return encoded

    def carried(self, untuned: Encodings) -> Encodings:
        """Map the untuned encoder's encodings to about where this one would put the same texts."""
        shift = self.tensors[SHIFT].to(untuned.vectors)
        vectors = normalize(untuned.vectors @ shift, dim=1)
        return untuned._replace(vectors=vectors, parts=untuned.parts @ shift)


class TrainableEncoder(TextEncoder):
    """A copy of an encoder whose `weights` can be trained."""

    def __init__(self, untuned: TextEncoder) -> None:
        vars(self).update(vars(untuned), _compiled=None)
        self.untuned = untuned
        self.network = _with_own_weights(untuned.network)
        self.weights = [x.requires_grad_() for x in _tunable(self.network).values()]

    def first_windows(self, texts: Sequence[Content]) -> list[list[int]]:
        """Give the token ids that each text is trained on."""
        span = min(_LONGEST, self._config.window) - 2
        return [[self._opening, *ids[:span], self._closing] for ids in self._token_ids(texts)]

    @torch.no_grad()
    def changes(self) -> dict[str, Tensor]:
        """Round the changes of the weights to eight bits, as tensors of a `TunedEncoder`."""
        tensors = {}
        untuned = _tunable(self.untuned.network).items()
        for (name, before), after in zip(untuned, self.weights, strict=True):
            change = (after - before).cpu()
            size = change.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 127
            tensors[_STEPS + name] = (change / size).round().to(torch.int8)
            tensors[_STEP_SIZE + name] = size
        return tensors


def with_changes(encoder: SentenceEncoder, tensors: Mapping[str, Tensor]) -> SentenceEncoder:
    """Give the encoder that a model's tuning describes: the untuned one, if no weight changes."""
    if isinstance(encoder, TunedEncoder):
        if all(tensors.get(name) is value for name, value in encoder.tensors.items()):
            return encoder
        encoder = encoder.untuned
    return TunedEncoder(encoder, tensors) if SEEN in tensors and has_network(encoder) else encoder


def has_network(encoder: object) -> TypeGuard[TextEncoder]:
    """Tell whether an encoder has weights to tune, which a table of token vectors has not."""
    return isinstance(encoder, TextEncoder)


def text_keys(texts: Iterable[Content]) -> list[int]:
    """Hash texts to the numbers that `SEEN` lists."""
    digests = (hashlib.blake2b(identity(text), digest_size=8).digest() for text in texts)
    return [int.from_bytes(digest, signed=True) for digest in digests]


def _tunable(network: nn.Module) -> dict[str, Tensor]:
    """Choose the weights of the last layers, as many as are allowed. Embeddings stay frozen."""
    chosen: dict[str, Tensor] = {}
    room = _MOST_WEIGHTS
    for name, weight in reversed([*network.named_parameters()]):
        if "layer" in name and (room := room - weight.numel()) >= 0:
            chosen[name] = weight
    return chosen


def _with_own_weights(network: nn.Module) -> nn.Module:
    """Copy a network, but share the weights that are never tuned."""
    own = set(map(id, _tunable(network).values()))
    return copy.deepcopy(network, {id(x): x for x in network.parameters() if id(x) not in own})
