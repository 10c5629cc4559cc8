"""A BERT whose products are of 8-bit integers, for CPUs.

Rounding to 8 bits turns the least difference in an input into a visible one. So nothing may vary
with a text's batch: the scales are fixed beforehand, and no text is padded.
"""

import copy
import hashlib
import random
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from onnx import TensorProto
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import gelu, linear, scaled_dot_product_attention

from sin.content import Content
from sin.defaults import QUANTISED
from sin.encoders.base import SentenceEncoder
from sin.encoders.bert import Bert
from sin.encoders.compiled import FUSED, CompiledBert, Graph
from sin.encoders.derived import computed_once
from sin.encoders.parts import Parted
from sin.encoders.reading import find
from sin.encoders.text import TextEncoder
from sin.encoders.vocabulary import word_flags
from sin.errors import SinError

_RECIPE = "int8 1"  # part of the digest: raise it with any change to the arithmetic
# Without VNNI, a processor adds two products in 16 bits, which larger weights could overflow.
_LARGEST_WEIGHT = 63
_ZERO, _ZERO_AFTER_GELU = 128, 16  # the bytes that stand for zero
_LEAST_GELU, _LEAST_RANGE = 0.17, 0.2
_SMOOTHING = 0.8  # how much of the inputs' unevenness is moved into the weights
_TEXTS, _LONGEST = 200, 256  # made up, to find the ranges
_MARKS, _MARKS_SHARE, _COMMON_SHARE = ".,?!a-i1", 0.12, 0.6


class QuantisedEncoder(SentenceEncoder):
    """It computes on the CPU, whatever the `device` that it hands its vectors to."""

    def __init__(self, source: str, revision: str | None, device: torch.device) -> None:
        self._text = TextEncoder(source, torch.device("cpu"), only_names=True, revision=revision)
        if not isinstance(bert := self._text.network, Bert):
            raise SinError(f"{source} is not a BERT, so it has no 8-bit form: drop {QUANTISED}")
        self.source, self.revision = QUANTISED + self._text.source, self._text.revision
        self.digest = hashlib.sha256(f"{_RECIPE} {self._text.digest}".encode()).hexdigest()
        self.width, self.device = self._text.width, device
        ranges = computed_once(
            self.digest,
            f"the ranges of the states of {source}",
            lambda: _ranges(bert, _made_up(find(source, revision, None)[0].tokenizer())),
        )
        self._text.run_with(_QuantisedBert(bert, _QuantisedGraph(bert, ranges)))

    def __deepcopy__(self, memo: dict) -> Self:
        """A copy of `_text` would read with 32 bits."""
        return self

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        vectors, cut = self._text.encode(contents)
        return vectors.to(self.device), cut

    def parted(self, contents: Sequence[Content]) -> Parted:
        vectors, parts, counts, cut = self._text.parted(contents)
        return Parted(vectors.to(self.device), parts.to(self.device), counts.to(self.device), cut)

    def efforts(self, contents: Sequence[Content]) -> list[int]:
        return self._text.efforts(contents)

    def can_read(self, text: str) -> bool:
        return self._text.can_read(text)


class _QuantisedBert(CompiledBert):
    def states(self, windows: Sequence[Sequence[int]]) -> Tensor:
        return torch.cat([self._of_one_length([*run]) for _, run in groupby(windows, len)])

    def _of_one_length(self, windows: Sequence[Sequence[int]]) -> Tensor:
        tokens = np.array(windows)
        positions = self._bert.positions.numpy()[: tokens.shape[1]]
        embedded = self._bert.words.weight.numpy()[tokens] + positions
        inputs = {"embedded": embedded.reshape(tokens.size, -1), "shape": np.array(embedded.shape)}
        return torch.from_numpy(self._session.run(None, inputs)[0])


class _QuantisedGraph(Graph):
    inputs: ClassVar = {"embedded": Graph.inputs["embedded"], "shape": (TensorProto.INT64, [3])}

    def __init__(self, bert: Bert, ranges: Tensor) -> None:
        self._ranges, self._used = ranges, 0
        super().__init__(bert)

    def _layer(self, states: str, layer: Any) -> str:
        attention = layer.self_attn
        projected = self._products(states, attention.in_proj_weight, attention.in_proj_bias, 3)
        texts = [self._node("Reshape", each, "shape") for each in projected]
        mixed = self._node(
            "MultiHeadAttention", *texts, domain=FUSED, num_heads=attention.num_heads
        )
        mixed = self._node("Reshape", mixed, self._rows)
        (change,) = self._products(mixed, attention.out_proj.weight, attention.out_proj.bias)
        states = self._normed(states, change, layer.norm1)
        (wide,) = self._products(states, layer.linear1.weight, None)
        wide = self._node("BiasGelu", wide, self._weight(layer.linear1.bias), domain=FUSED)
        last = layer.linear2
        (change,) = self._products(wide, last.weight, last.bias, zero=_ZERO_AFTER_GELU)
        return self._normed(states, change, layer.norm2)

    def _products(
        self, inputs: str, weight: Tensor, bias: Tensor | None, parts: int = 1, zero: int = _ZERO
    ) -> list[str]:
        """Each axis of the inputs has a step of its own, which its weights make up for."""
        weight, start = weight.double(), self._used
        self._used += weight.shape[1]
        ranges = self._ranges[start : self._used].clamp(min=_LEAST_RANGE)
        shares = ranges**_SMOOTHING / weight.abs().amax(0).clamp(min=1e-6) ** (1 - _SMOOTHING)
        steps = (shares * (ranges / shares).max() / (255 - zero)).clamp(min=_LEAST_GELU / zero)
        one, origin = map(self._weight, (torch.tensor(1.0), torch.tensor(zero, dtype=torch.uint8)))
        counted = self._node("Mul", inputs, self._weight((1 / steps).float()))
        rounded = self._node("QuantizeLinear", counted, one, origin)
        found = []
        for part, rows in enumerate((weight * steps).chunk(parts)):
            scales = rows.abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
            whole = self._weight((rows / scales[:, None]).round().to(torch.int8).T.contiguous())
            offsets = "" if bias is None else self._weight(bias.chunk(parts)[part])
            terms = rounded, whole, one, self._weight(scales.float()), origin, "", offsets
            found.append(self._node("MatMulIntegerToFloat", *terms, domain=FUSED))
        return found


def _made_up(tokenizer: Tokenizer) -> Iterator[list[int]]:
    """Random words reach the same ranges as real texts, and need no data."""
    chance = random.Random(0).random  # whose sequence no release of Python changes
    words = [x for x, is_word in enumerate(word_flags(tokenizer)) if is_word]
    marks = [x for mark in _MARKS for x in tokenizer.encode(mark, add_special_tokens=False).ids]
    opening, closing = tokenizer.encode("").ids

    def token() -> int:
        if chance() < _MARKS_SHARE:
            return marks[int(chance() * len(marks))]
        common = chance() < _COMMON_SHARE
        return words[int(len(words) ** chance()) - 1 if common else int(len(words) * chance())]

    for length in (round(_LONGEST ** (text / _TEXTS)) - 1 for text in range(_TEXTS)):
        yield [opening, *(token() for _ in range(length)), closing]


@torch.no_grad()
def _ranges(bert: Bert, windows: Iterator[list[int]]) -> Tensor:
    """The greatest size of each axis that a product reads, in a row, in the graph's order.

    In double precision, so that all machines round them alike.
    """
    layers, norm = copy.deepcopy(bert.layers).double(), copy.deepcopy(bert.norm).double()

    def read(window: list[int]) -> Iterator[Tensor]:
        tokens = window[: len(bert.positions)]
        states = norm(bert.words.weight[tokens].double() + bert.positions[: len(tokens)])
        for layer in cast(Sequence[nn.TransformerEncoderLayer], layers):
            attention = layer.self_attn
            projected = linear(states, attention.in_proj_weight, attention.in_proj_bias)
            heads = projected.view(len(tokens), 3, attention.num_heads, -1).permute(1, 2, 0, 3)
            mixed = scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)
            middle = layer.norm1(states + attention.out_proj(mixed))
            wide = gelu(layer.linear1(middle))
            yield from (states, mixed, middle, wide)
            states = layer.norm2(middle + layer.linear2(wide))

    return torch.stack([torch.cat([*read(x)], 1).abs().amax(0) for x in windows]).amax(0)
