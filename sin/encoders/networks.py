"""The transformer networks: BERT in torch's own layers, and others through `transformers`.

Importing `transformers` would add about eight seconds to every command and worker, so BERT does
without it. A test compares `Bert` with that library's output.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu

from sin.encoders.hub import EncoderFiles
from sin.errors import SinError

_LAYER_PARTS = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class Bert(nn.Module):
    """A frozen BERT, loaded from a folder in Hugging Face's format."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        super().__init__()
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        stored = load_file(folder / "model.safetensors")
        weights = {_current_name(name): value.float() for name, value in stored.items()}
        self.width: int = config["hidden_size"]
        self.words = nn.Embedding.from_pretrained(weights["embeddings.word_embeddings.weight"])
        self.positions = nn.Parameter(
            weights["embeddings.position_embeddings.weight"]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        self.norm = nn.LayerNorm(self.width, eps=config["layer_norm_eps"])
        self.norm.load_state_dict(
            {kind: weights[f"embeddings.LayerNorm.{kind}"] for kind in ("weight", "bias")}
        )
        # On CUDA, torch's fused layer approximates GELU with tanh, and scores would differ from a
        # CPU's. It does not fuse a layer whose activation it cannot recognise.
        activation = gelu if device.type == "cpu" else partial(gelu, approximate="none")
        self.layers = nn.ModuleList(
            _layer(config, weights, f"encoder.layer.{depth}", activation)
            for depth in range(config["num_hidden_layers"])
        )
        self.requires_grad_(False).eval()

    def forward(self, tokens: Tensor, padding: Tensor) -> Tensor:
        """Map (texts, length) token ids and padding flags to (texts, length, width) states."""
        states = self.norm(self.words(tokens) + self.positions[: tokens.shape[1]])
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=padding)
        return states


def _current_name(name: str) -> str:
    """Translate a weight's name from the spelling of older checkpoints."""
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")


def _layer(
    config: dict, weights: dict[str, Tensor], prefix: str, activation: Callable[[Tensor], Tensor]
) -> nn.Module:
    layer = nn.TransformerEncoderLayer(
        config["hidden_size"],
        config["num_attention_heads"],
        config["intermediate_size"],
        activation=activation,
        layer_norm_eps=config["layer_norm_eps"],
        batch_first=True,
    )
    state = {}
    for kind in ("weight", "bias"):
        state[f"self_attn.in_proj_{kind}"] = torch.cat(
            [
                weights[f"{prefix}.attention.self.{part}.{kind}"]
                for part in ("query", "key", "value")
            ]
        )
        for ours, theirs in _LAYER_PARTS.items():
            state[f"{ours}.{kind}"] = weights[f"{prefix}.{theirs}.{kind}"]
    layer.load_state_dict(state, assign=True)
    return layer


class OtherArchitecture(nn.Module):
    """A frozen encoder other than BERT. It needs the optional `transformers`."""

    def __init__(self, files: EncoderFiles) -> None:
        super().__init__()
        try:
            from transformers import AutoModel
        except ImportError:
            raise SinError(
                f"the encoder {files.source} is not a BERT, and others need the transformers "
                "library: pip install 'transformers>=5'"
            ) from None
        self.model = AutoModel.from_pretrained(
            files.folder, use_safetensors=True, trust_remote_code=False
        ).float()
        if self.model.config.is_encoder_decoder:
            raise SinError(f"{files.source} has a decoder: name a sentence encoder")
        self.width: int = self.model.config.hidden_size
        self.requires_grad_(False).eval()

    def forward(self, tokens: Tensor, padding: Tensor) -> Tensor:
        """Map (texts, length) token ids and padding flags to (texts, length, width) states."""
        return self.model(input_ids=tokens, attention_mask=(~padding).long()).last_hidden_state
