"""How an encoder reads a text: its length, prompt, pooling and last layers.

`as_saved` follows the files that sentence-transformers writes, and a test holds it to that library.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.defaults import PINNED_ENCODERS
from sin.encoders.hub import EncoderFiles
from sin.errors import SinError

WINDOW_TOKENS = 256  # the most for a model of the first release
MAX_TOKENS = 2048  # of all a text's windows
_OLD_POOLING = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")
# Any other value of these changes a vector in a way that we do not follow.
_TRANSFORMER_DEFAULTS = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    **dict.fromkeys(("processing_kwargs", "model_args", "config_args", "tokenizer_args")),
}
_DENSE_DEFAULTS = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
    "use_residual": False,
}


class Layer(NamedTuple):
    """A dense layer after the pooling."""

    weights: str  # the file
    activation: str
    normalised: bool  # whether its input is scaled to unit length


@dataclass(frozen=True)
class EncoderConfig:
    window: int  # tokens
    pooling: str = "mean"
    prompt: str = ""
    pools_prompt: bool = True
    lowercase: bool = False
    layers: tuple[Layer, ...] = ()
    kept_width: int | None = None

    @property
    def windows(self) -> int:
        return MAX_TOKENS // self.window

    def digest(self, files: EncoderFiles) -> str:
        """Where the first release read alike, it is that release's."""
        first = self.pooling == "cls"
        described = f"{self.window} {self.windows}" + " first" * first
        if self != EncoderConfig(self.window, "cls" if first else "mean"):
            described += json.dumps(vars(self))
        return files.digest(described, [layer.weights for layer in self.layers])

    def pooled(self, states: Tensor) -> Tensor:
        """(tokens, width) -> (width,)."""
        match self.pooling:
            case "cls":
                return states[0]
            case "lasttoken":
                return states[-1]
            case "max":
                return states.amax(0)
            case "mean_sqrt_len_tokens":
                return states.sum(0) / len(states) ** 0.5
            case "weightedmean":
                weights = torch.arange(1, len(states) + 1).to(states)
                return weights @ states / weights.sum()
        return states.mean(0)


class LastLayers(nn.Module):
    def __init__(self, files: EncoderFiles, reading: EncoderConfig, width: int) -> None:
        """`width` is that of the states."""
        super().__init__()
        self._reading, self.dense = reading, nn.ModuleList()
        for layer in reading.layers:
            stored = load_file(files.folder / layer.weights)
            linear = nn.Linear(width, len(stored["linear.weight"]), "linear.bias" in stored, "meta")
            state = {name.removeprefix("linear."): x.float() for name, x in stored.items()}
            linear.load_state_dict(state, assign=True)
            self.dense.append(nn.Sequential(linear, getattr(nn, layer.activation)()))
            width = linear.out_features
        self.width = min(width, reading.kept_width or width)
        self.requires_grad_(False)

    def forward(self, vectors: Tensor) -> Tensor:
        for layer, dense in zip(self._reading.layers, self.dense, strict=True):
            vectors = dense(normalize(vectors, dim=-1) if layer.normalised else vectors)
        return vectors[..., : self.width]


def find(
    source: str, revision: str | None, digest: str | None
) -> tuple[EncoderFiles, EncoderConfig]:
    """The files and the reading that have this digest. Failing those, the encoder as it is now."""
    usual_revision, usual_digest = PINNED_ENCODERS.get(source, (None, None))
    revision, digest = revision or usual_revision, digest or usual_digest
    for files in EncoderFiles.at_hand(source, revision) if digest else ():
        if reading := _with_digest(files, digest):
            return files, reading
    files = EncoderFiles.find(source, revision)
    return files, _with_digest(files, digest) or as_saved(files)


def _with_digest(files: EncoderFiles, digest: str | None) -> EncoderConfig | None:
    readings = as_released(files)
    with suppress(SinError):
        readings.insert(0, as_saved(files))
    return next((x for x in readings if x.digest(files) == digest), None)


def as_saved(files: EncoderFiles) -> EncoderConfig:
    """Raises `SinError` rather than give another vector than sentence-transformers gives."""
    own = files.settings("sentence_bert_config.json")
    _check_defaults(files, own, _TRANSFORMER_DEFAULTS)
    stated = own.get("max_seq_length")
    stated = stated or files.settings("tokenizer_config.json").get("model_max_length")
    window = min(filter(None, [MAX_TOKENS, stated, _positions(files)]))
    whole = files.settings("config_sentence_transformers.json")
    if (kind := whole.get("model_type", "SentenceTransformer")) != "SentenceTransformer":
        raise _refused(files, f"is a {kind}")
    prompt = whole.get("prompts", {}).get(whole.get("default_prompt_name")) or ""
    reading = EncoderConfig(int(window), prompt=prompt, lowercase=bool(own.get("do_lower_case")))
    return _with_modules(files, replace(reading, kept_width=whole.get("truncate_dim")))


def as_released(files: EncoderFiles) -> list[EncoderConfig]:
    """As the first release read it: with its settings, and from a cache that lacked some."""
    positions = files.settings("config.json").get("max_position_embeddings")
    window = min(WINDOW_TOKENS, positions or WINDOW_TOKENS)
    stated = files.settings("sentence_bert_config.json").get("max_seq_length") or window
    first = files.settings("1_Pooling/config.json").get("pooling_mode_cls_token")
    poolings = ("cls" if first else "mean", "mean")
    return [EncoderConfig(size, x) for size in (min(window, stated), window) for x in poolings]


def _positions(files: EncoderFiles) -> int | None:
    config = files.settings("config.json")
    # These count a text's positions from two.
    spare = 2 * (config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet"))
    return max(config.get("max_position_embeddings", 0) - spare, 0) or None


def _with_modules(files: EncoderFiles, reading: EncoderConfig) -> EncoderConfig:
    if not (modules := files.modules()):
        return _with_pooling(files, reading, files.settings("1_Pooling/config.json"))
    if [kind for kind, _ in modules[:2]] != ["Transformer", "Pooling"] or modules[0][1]:
        raise _refused(files, f"begins with {' and '.join(kind for kind, _ in modules[:2])}")
    reading, normalised = _with_pooling(files, reading, files.module(modules[1][1])), False
    for kind, path in modules[2:]:
        if kind == "Dense":
            reading = replace(reading, layers=(*reading.layers, _layer(files, path, normalised)))
        elif kind != "Normalize":
            raise _refused(files, f"has a {kind} module")
        normalised = kind == "Normalize"
    return reading


def _with_pooling(
    files: EncoderFiles, reading: EncoderConfig, config: dict[str, Any]
) -> EncoderConfig:
    modes = config.get("pooling_mode") or [x for key, x in _OLD_POOLING.items() if config.get(key)]
    pooling, *further = [modes] if isinstance(modes, str) else modes or ["mean"]
    if further or pooling not in _OLD_POOLING.values():
        raise _refused(files, f"pools by {' and '.join([pooling, *further])}")
    pools_prompt = config.get("include_prompt", True) or not reading.prompt
    if pooling == "weightedmean" and not pools_prompt:
        raise _refused(files, "pools by weightedmean without its prompt")
    return replace(reading, pooling=pooling, pools_prompt=pools_prompt)


def _layer(files: EncoderFiles, path: str, normalised: bool) -> Layer:
    config, weights = files.module(path), f"{path}/model.safetensors"
    _check_defaults(files, config, _DENSE_DEFAULTS)
    library, _, activation = config.get("activation_function", "torch.Tanh").rpartition(".")
    if not library.startswith("torch") or activation not in _ACTIVATIONS:
        raise _refused(files, f"has the activation {activation}")
    if not (files.folder / weights).is_file():
        raise SinError(
            f"the encoder {files.source} lacks {weights}: "
            "load it and save it again with sentence-transformers"
        )
    return Layer(weights, activation, normalised)


def _check_defaults(files: EncoderFiles, config: dict[str, Any], defaults: dict[str, Any]) -> None:
    for key, usual in defaults.items():
        if config.get(key) and config[key] != usual:
            raise _refused(files, f"sets {key}")


def _refused(files: EncoderFiles, fact: str) -> SinError:
    return SinError(
        f"the encoder {files.source} {fact}, which sin-streamer cannot follow: name another, or "
        "encode the items yourself and send the vectors as features"
    )
