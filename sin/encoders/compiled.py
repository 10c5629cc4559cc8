"""A BERT in ONNX Runtime, for CPUs. The graph is made from the weights, so any BERT will do.

Texts are packed end to end, and only attention sees padding. The numbers stay 32 bits wide: with
8 bits, scores would not agree with a GPU's, and in the fast form would depend on the batch.
"""

import os
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from onnx import StringStringEntryProto, TensorProto, helper
from torch import Tensor, nn

from sin.encoders.networks import Bert

# Its builds report to their maker unless this is set before they are loaded.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

_FUSED = "com.microsoft"
_OPSETS = {"": 17, _FUSED: 1}
_IR_VERSION = 8
_INPUTS = {
    "embedded": (TensorProto.FLOAT, ["tokens", "width"]),
    "grid": (TensorProto.INT64, ["texts", "longest"]),  # the token at each place, any for padding
    "lengths": (TensorProto.INT32, ["texts"]),
    "places": (TensorProto.INT64, ["tokens"]),  # of each token, in the flattened grid
}


class CompiledBert:
    """A `Bert` as an ONNX Runtime session. It is thread-safe."""

    def __init__(self, bert: Bert) -> None:
        self._bert, graph = bert, _Graph(bert)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_mem_pattern = False  # it would keep a plan for every shape
        # Threads that spin while they wait would take the cores from torch and from Kafka's client.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, graph.weights.values()))
        options.add_external_initializers(list(graph.weights), values)
        self._session = onnxruntime.InferenceSession(
            graph.model(), options, providers=["CPUExecutionProvider"]
        )

    def pooled(self, windows: Sequence[Sequence[int]], first_token: bool) -> Tensor:
        """Pool each window as `TextEncoder.pool` does, into (windows, width) vectors."""
        states, lengths = self.states(windows).numpy(), np.array(list(map(len, windows)))
        starts = lengths.cumsum() - lengths
        if first_token:
            return torch.from_numpy(states[starts] * lengths[:, None].astype(np.float32))
        return torch.from_numpy(np.add.reduceat(states, starts))

    def states(self, windows: Sequence[Sequence[int]]) -> Tensor:
        """Return the (tokens, width) states of all windows, concatenated."""
        lengths = np.array(list(map(len, windows)), np.int32)
        starts, steps = lengths.cumsum() - lengths, np.arange(lengths.max())
        present = steps < lengths[:, None]
        tokens = np.fromiter(chain.from_iterable(windows), np.int64)
        words, positions = self._bert.words.weight.numpy(), self._bert.positions.numpy()
        inputs = {
            "embedded": words[tokens] + positions[present.nonzero()[1]],
            "grid": (starts[:, None] + steps) * present,
            "lengths": lengths,
            "places": np.flatnonzero(present),
        }
        return torch.from_numpy(self._session.run(None, inputs)[0])


class _Graph:
    """A builder of the ONNX graph. Its methods add nodes, and return their outputs' names."""

    def __init__(self, bert: Bert) -> None:
        self.weights: dict[str, np.ndarray] = {}
        self._nodes: list[Any] = []
        self._rows = self._node("Constant", value_ints=[-1, bert.width])
        states = self._node(
            "LayerNormalization", "embedded", *self._affine(bert.norm), epsilon=bert.norm.eps
        )
        for layer in bert.layers:
            states = self._layer(states, layer)
        self._output = states

    def model(self) -> bytes:
        """Serialise the graph without the weights' values, which would be copied repeatedly."""
        declared = [
            TensorProto(
                name=name,
                dims=values.shape,
                data_type=TensorProto.FLOAT,
                data_location=TensorProto.EXTERNAL,
                external_data=[StringStringEntryProto(key="location", value="memory")],
            )
            for name, values in self.weights.items()
        ]
        inputs = [helper.make_tensor_value_info(name, *kind) for name, kind in _INPUTS.items()]
        output = helper.make_tensor_value_info(self._output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "bert", inputs, [output], declared)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return model.SerializeToString()

    def _layer(self, states: str, layer: Any) -> str:
        attention = layer.self_attn
        projected = [
            self._node("Gather", self._product(states, weight), "grid")
            for weight in attention.in_proj_weight.chunk(3)
        ]
        bias, heads = self._weight(attention.in_proj_bias), attention.num_heads
        mixed = self._node(
            "MultiHeadAttention", *projected, bias, "lengths", domain=_FUSED, num_heads=heads
        )
        packed = self._node("Gather", self._node("Reshape", mixed, self._rows), "places")
        states = self._residual(states, packed, attention.out_proj, layer.norm1)
        wide = self._product(states, layer.linear1.weight)
        wide = self._node("BiasGelu", wide, self._weight(layer.linear1.bias), domain=_FUSED)
        return self._residual(states, wide, layer.linear2, layer.norm2)

    def _residual(self, states: str, inputs: str, dense: nn.Linear, norm: nn.LayerNorm) -> str:
        change = self._node("Add", self._product(inputs, dense.weight), self._weight(dense.bias))
        summed = self._node("Add", change, states)
        return self._node("LayerNormalization", summed, *self._affine(norm), epsilon=norm.eps)

    def _product(self, inputs: str, weight: Tensor) -> str:
        return self._node("Gemm", inputs, self._weight(weight), transB=1)

    def _affine(self, norm: nn.LayerNorm) -> tuple[str, str]:
        return self._weight(norm.weight), self._weight(norm.bias)

    def _weight(self, values: Tensor) -> str:
        name = f"weight {len(self.weights)}"
        self.weights[name] = values.detach().numpy()
        return name

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind} {len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name
