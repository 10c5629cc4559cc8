"""A BERT in ONNX Runtime, for CPUs. The graph is made from the weights, so any BERT will do.

Rounding to 8 bits turns the least difference in an input into a visible one, so nothing may vary
with a text's batch. The scales are fixed beforehand, no text is padded, and a pass has one thread.
That rules out the usual exports, which take their scales from each batch.
"""

import copy
import os
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, gelu, linear, scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

from sin.encoders.cache import cached_on_disk
from sin.encoders.networks import Bert
from sin.encoders.vocabulary import word_flags

# Its builds report to their maker unless this is set before they are loaded.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

_RECIPE = "int8-4"  # names the cached graph: raise it with any change to the graph or its scales
_RANGES = "ranges"
_FUSED = "com.microsoft"
_OPSETS = {"": 23, _FUSED: 1}
_IR_VERSION = 11
_TOKENS_PER_PASS = 512

_ZERO, _ZERO_AFTER_GELU = 128, 16  # the bytes that stand for zero
_SMOOTHING, _SMOOTHING_AFTER_GELU = 0.6, 0.9  # how much unevenness moves from inputs to weights
# Some units fire only for real texts. A range of 3 or more also leaves room for GELU's dip below 0.
_LEAST_RANGE, _LEAST_RANGE_AFTER_GELU = 0.2, 4.0
_PROBE_TEXTS, _LONGEST_PROBE, _COMMON_SHARE = 120, 256, 0.7


class CompiledBert:
    """A `Bert` as an ONNX Runtime session. It is thread-safe."""

    def __init__(self, bert: Bert, tensors: dict[str, Tensor]) -> None:
        """Start a session of a `_Graph`'s tensors."""
        self._words, self._positions = bert.words.weight.numpy(), bert.positions.numpy()
        weights = {name: x.numpy() for name, x in tensors.items()}
        graph = weights.pop("graph").tobytes()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every shape
        # The optimiser would fuse each sum with its normalisation, into a far slower operator.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
        options.add_external_initializers(list(weights), values)
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    @classmethod
    def in_float32(cls, bert: Bert) -> Self:
        """Compile the network as it is."""
        return cls(bert, _Graph(bert).tensors())

    @classmethod
    def in_int8(cls, bert: Bert, untuned: Bert, tokenizer: Tokenizer, digest: str) -> Self:
        """Compile the network with 8-bit products, whose inputs have the `untuned` one's ranges.

        That one is cached under its `digest`. A tuned one never is: it tells of users' texts.
        """

        def quantise() -> dict[str, Tensor]:
            ranges = _input_ranges(untuned, tokenizer)
            return _Int8Graph(untuned, ranges).tensors() | {_RANGES: pad_sequence(ranges, True)}

        tensors = cached_on_disk(f"{digest}-{_RECIPE}-ranges", "the 8-bit encoder", quantise)
        ranges = [*tensors.pop(_RANGES)]
        return cls(bert, tensors if bert is untuned else _Int8Graph(bert, ranges).tensors())

    def states(self, windows: Sequence[Sequence[int]]) -> list[Tensor]:
        """Return the (tokens, width) states of each window. Sort them by length for speed."""
        passes = []
        for length, alike in groupby(windows, len):
            tokens = np.array(list(alike))
            passes += np.array_split(tokens, -(-len(tokens) // max(_TOKENS_PER_PASS // length, 1)))
        if (threads := min(torch.get_num_threads(), len(passes))) < 2:
            return [own for each in passes for own in self._run(each)]
        with ThreadPoolExecutor(threads) as pool:
            return [own for states in pool.map(self._run, passes) for own in states]

    def _run(self, tokens: np.ndarray) -> Tensor:
        """Map (texts, length) token ids to (texts, length, width) states."""
        embedded = self._words[tokens] + self._positions[: tokens.shape[1]]
        return torch.from_numpy(self._session.run(None, {"embedded": embedded})[0])


class _Graph:
    """A builder of the ONNX graph. Its methods add nodes, and return their outputs' names."""

    def __init__(self, bert: Bert) -> None:
        self._weights: dict[str, Tensor] = {}
        self._nodes: list[dict[str, Any]] = []
        states = self._normalised("embedded", bert.norm)
        for layer in bert.layers:
            states = self._layer(states, layer)
        self._output = states

    def tensors(self) -> dict[str, Tensor]:
        """Return the weights, and as `graph` the bytes of a model that refers to them."""
        from onnx import StringStringEntryProto, TensorProto, helper  # a cached graph needs none

        declared = [
            TensorProto(
                name=name,
                dims=values.shape,
                data_type=helper.np_dtype_to_tensor_dtype(values.numpy().dtype),
                data_location=TensorProto.EXTERNAL,
                external_data=[StringStringEntryProto(key="location", value="memory")],
            )
            for name, values in self._weights.items()
        ]
        first, last = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["texts", "length", "width"])
            for name in ("embedded", self._output)
        )
        nodes = [helper.make_node(**node) for node in self._nodes]
        graph = helper.make_graph(nodes, "bert", [first], [last], declared)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        serialised = torch.frombuffer(bytearray(model.SerializeToString()), dtype=torch.uint8)
        return self._weights | {"graph": serialised}

    def _layer(self, states: str, layer: Any) -> str:
        attention, heads = layer.self_attn, layer.self_attn.num_heads
        projected = self._dense(states, attention.in_proj_weight, attention.in_proj_bias, parts=3)
        mixed = self._node("Attention", *projected, q_num_heads=heads, kv_num_heads=heads)
        (change,) = self._dense(mixed, attention.out_proj.weight, attention.out_proj.bias)
        states = self._normalised(self._node("Add", change, states), layer.norm1)
        (wide,) = self._dense(states, layer.linear1.weight, layer.linear1.bias)
        wide = self._node("Gelu", wide, domain=_FUSED)
        (change,) = self._dense(wide, layer.linear2.weight, layer.linear2.bias, after_gelu=True)
        return self._normalised(self._node("Add", change, states), layer.norm2)

    def _dense(
        self, inputs: str, weight: Tensor, bias: Tensor, parts: int = 1, after_gelu: bool = False
    ) -> list[str]:
        """Apply a dense layer, whose outputs come in this many equal `parts`."""
        return [
            self._node("Add", self._node("MatMul", inputs, rows.T), offsets)
            for rows, offsets in zip(weight.chunk(parts), bias.chunk(parts), strict=True)
        ]

    def _normalised(self, states: str, norm: nn.LayerNorm) -> str:
        return self._node("LayerNormalization", states, norm.weight, norm.bias, epsilon=norm.eps)

    def _node(self, kind: str, *inputs: str | Tensor, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._weight(x) for x in inputs]
        name = f"{kind} {len(self._nodes)}"
        self._nodes.append({"op_type": kind, "inputs": names, "outputs": [name], **attributes})
        return name

    def _weight(self, values: Tensor) -> str:
        name = f"weight {len(self._weights)}"
        self._weights[name] = values.detach().clone(memory_format=torch.contiguous_format)
        return name


class _Int8Graph(_Graph):
    """The graph with products of 8-bit integers, given the range of each product's inputs."""

    def __init__(self, bert: Bert, ranges: Sequence[Tensor]) -> None:
        self._ranges = iter(ranges)
        super().__init__(bert)

    def _dense(
        self, inputs: str, weight: Tensor, bias: Tensor, parts: int = 1, after_gelu: bool = False
    ) -> list[str]:
        """Apply a dense layer to rounded inputs.

        As in SmoothQuant, each axis of the inputs has its own step, which the weights make up for.
        """
        zero = _ZERO_AFTER_GELU if after_gelu else _ZERO
        smoothing = _SMOOTHING_AFTER_GELU if after_gelu else _SMOOTHING
        least = _LEAST_RANGE_AFTER_GELU if after_gelu else _LEAST_RANGE
        ranges, weight = next(self._ranges)[: weight.shape[1]].clamp(min=least), weight.double()
        shares = ranges**smoothing / weight.abs().amax(0).clamp(min=1e-6) ** (1 - smoothing)
        steps = shares * (ranges / shares).max() / (255 - zero)
        unit = self._weight(torch.tensor(1.0))
        origin = self._weight(torch.tensor(zero, dtype=torch.uint8))
        counted = self._node("Mul", inputs, (1 / steps).float())
        rounded, outputs = self._node("QuantizeLinear", counted, unit, origin), []
        for rows, offsets in zip((weight * steps).chunk(parts), bias.chunk(parts), strict=True):
            whole, scales = round_weights(rows)
            terms = rounded, whole.T, unit, scales, origin, "", offsets
            outputs.append(self._node("MatMulIntegerToFloat", *terms, domain=_FUSED))
        return outputs


def round_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Round (outputs, inputs) weights to 8-bit integers, with (outputs,) scales.

    A processor without VNNI adds each pair of neighbouring products in 16 bits. That cannot
    overflow while the pair's weights add up to at most 128, so the scales allow for those sums.
    """
    pairs = 2 * avg_pool1d(weight, 2, ceil_mode=True)
    scales = torch.cat([weight, pairs], 1).abs().amax(1).clamp(min=1e-12) / 127
    return (weight / scales[:, None]).round().to(torch.int8), scales.float()


@torch.no_grad()
def _input_ranges(bert: Bert, tokenizer: Tokenizer) -> list[Tensor]:
    """Find the greatest size of each axis that each product reads, in the graph's order.

    They are computed in double precision, so that all machines get the same integers.
    """
    norm = copy.deepcopy(bert.norm).double()
    windows = [window[: len(bert.positions)] for window in _probe_texts(tokenizer)]
    texts = [norm(bert.words.weight[x].double() + bert.positions[: len(x)]) for x in windows]
    states, lengths, ranges = torch.cat(texts), list(map(len, texts)), []
    for original in bert.layers:
        layer: Any = copy.deepcopy(original).double()
        attention = layer.self_attn
        projected = linear(states, attention.in_proj_weight, attention.in_proj_bias)
        heads = projected.unflatten(1, (3, attention.num_heads, -1)).permute(1, 2, 0, 3)
        mixed = torch.cat([scaled_dot_product_attention(*x) for x in heads.split(lengths, 2)], 1)
        mixed = mixed.transpose(0, 1).flatten(1)
        middle = layer.norm1(states + attention.out_proj(mixed))
        wide = gelu(layer.linear1(middle))
        ranges += [x.abs().amax(0) for x in (states, mixed, middle, wide)]
        states = layer.norm2(middle + layer.linear2(wide))
    return ranges


def _probe_texts(tokenizer: Tokenizer) -> Iterator[list[int]]:
    """Make up texts of random tokens, which reach about the same ranges as real ones."""
    chance = random.Random(0).random  # whose sequence no release of Python changes
    flags = word_flags(tokenizer)  # a vocabulary lists its words by falling frequency
    common = tokenizer.encode(". , a ? i - ! 1", add_special_tokens=False).ids
    common += [token for token, is_word in enumerate(flags) if is_word]
    opening, closing = tokenizer.encode("").ids
    for text in range(_PROBE_TEXTS):
        tokens = [
            common[int(len(common) ** chance()) - 1]
            if chance() < _COMMON_SHARE
            else int(len(flags) * chance())
            for _ in range(round(_LONGEST_PROBE ** (text / _PROBE_TEXTS)) - 1)
        ]
        yield [opening, *tokens, closing]
