"""How an encoder reads a text: its window length, prompt, pooling and last layers.

`saved_config` follows the files that sentence-transformers writes. A test compares the vectors with
that library's.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, normalizers
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.defaults import PINNED_ENCODERS
from sin.encoders.hub import EncoderFiles
from sin.errors import SinError

WINDOW_TOKENS = 256  # the longest window in model folders of format 3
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
# The tokenizer classes that take `tokenizer.json` as it is, and those that work as BERT's does.
_PLAIN_TOKENIZERS = ("PreTrainedTokenizer", "TokenizersBackend")
_BERT_TOKENIZERS = tuple(
    f"{name}Tokenizer"
    for name in ("Bert", "ConvBert", "DistilBert", "Electra", "MobileBert", "MPNet", "SqueezeBert")
)


class Layer(NamedTuple):
    """A dense layer after the pooling."""

    weights: str  # the file
    activation: str
    normalised: bool  # whether its input is scaled to unit length


@dataclass(frozen=True)
class EncoderConfig:
    """The settings that decide a text's vector. The fields' names are part of the digest."""

    window: int  # tokens
    pooling: str = "mean"
    prompt: str = ""
    pools_prompt: bool = True
    lowercase: bool = False
    layers: tuple[Layer, ...] = ()
    kept_width: int | None = None
    normaliser: dict[str, Any] | None = None  # the options of a `BertNormalizer` to use instead

    @property
    def windows(self) -> int:
        """The most windows that are read of one text."""
        return MAX_TOKENS // self.window

    def digest(self, files: EncoderFiles) -> str:
        """Hash the files and these settings.

        Settings that format 3 could express give the digest that its model folders record.
        """
        first = self.pooling == "cls"
        described = f"{self.window} {self.windows}" + " first" * first
        if self != EncoderConfig(self.window, "cls" if first else "mean"):
            fields = {name: x for name, x in vars(self).items() if x or name != "normaliser"}
            described += json.dumps(fields)
        return files.digest(described, [layer.weights for layer in self.layers])

    def tokenizer(self, files: EncoderFiles) -> Tokenizer:
        """Load the tokenizer, and have it normalise texts as these settings say."""
        tokenizer = files.tokenizer()
        if self.normaliser:
            tokenizer.normalizer = normalizers.BertNormalizer(**self.normaliser)
        if self.lowercase:
            steps = [normalizers.Lowercase(), tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence([x for x in steps if x is not None])
        return tokenizer

    def pooled(self, states: Tensor) -> Tensor:
        """Pool (tokens, width) states into one (width,) vector."""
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
    """The dense layers after the pooling, and the truncation to `kept_width`."""

    def __init__(self, files: EncoderFiles, config: EncoderConfig, width: int) -> None:
        """Load the layers for token states of this `width`."""
        super().__init__()
        self._config, self.dense = config, nn.ModuleList()
        for layer in config.layers:
            stored = load_file(files.folder / layer.weights)
            linear = nn.Linear(width, len(stored["linear.weight"]), "linear.bias" in stored, "meta")
            state = {name.removeprefix("linear."): x.float() for name, x in stored.items()}
            linear.load_state_dict(state, assign=True)
            self.dense.append(nn.Sequential(linear, getattr(nn, layer.activation)()))
            width = linear.out_features
        self.width = min(width, config.kept_width or width)
        self.requires_grad_(False)

    def forward(self, vectors: Tensor) -> Tensor:
        for layer, dense in zip(self._config.layers, self.dense, strict=True):
            vectors = dense(normalize(vectors, dim=-1) if layer.normalised else vectors)
        return vectors[..., : self.width]


def find_encoder(
    source: str, revision: str | None, digest: str | None
) -> tuple[EncoderFiles, EncoderConfig]:
    """Find the files and config that have this digest, or else the encoder's current ones."""
    usual_revision, usual_digest = PINNED_ENCODERS.get(source, (None, None))
    revision, digest = revision or usual_revision, digest or usual_digest
    for files in EncoderFiles.local_copies(source, revision) if digest else ():
        if config := _with_digest(files, digest):
            return files, config
    files = EncoderFiles.find(source, revision)
    return files, _with_digest(files, digest) or _with_normaliser(files, saved_config(files))


def _with_digest(files: EncoderFiles, digest: str | None) -> EncoderConfig | None:
    return next((x for x in _recorded_configs(files) if x.digest(files) == digest), None)


def _recorded_configs(files: EncoderFiles) -> Iterator[EncoderConfig]:
    """Yield each config that a model may have been made with."""
    with suppress(SinError):
        yield (saved := saved_config(files))
        yield _with_normaliser(files, saved)
    yield from format_3_configs(files)


def saved_config(files: EncoderFiles) -> EncoderConfig:
    """Read the config that sentence-transformers saved.

    Raise `SinError` for one with which our vectors would differ from that library's.
    """
    own = files.settings("sentence_bert_config.json")
    _check_defaults(files, own, _TRANSFORMER_DEFAULTS)
    stated = own.get("max_seq_length")
    stated = stated or files.settings("tokenizer_config.json").get("model_max_length")
    window = min(filter(None, [MAX_TOKENS, stated, _positions(files)]))
    whole = files.settings("config_sentence_transformers.json")
    if (kind := whole.get("model_type", "SentenceTransformer")) != "SentenceTransformer":
        raise _unsupported(files, f"is a {kind}")
    prompt = whole.get("prompts", {}).get(whole.get("default_prompt_name")) or ""
    config = EncoderConfig(int(window), prompt=prompt, lowercase=bool(own.get("do_lower_case")))
    return _with_modules(files, replace(config, kept_width=whole.get("truncate_dim")))


def format_3_configs(files: EncoderFiles) -> list[EncoderConfig]:
    """List the configs that a model folder of format 3 may have been made with.

    That includes the defaults which applied when the hub's cache lacked a file of settings.
    """
    positions = files.settings("config.json").get("max_position_embeddings")
    window = min(WINDOW_TOKENS, positions or WINDOW_TOKENS)
    stated = files.settings("sentence_bert_config.json").get("max_seq_length") or window
    first = files.settings("1_Pooling/config.json").get("pooling_mode_cls_token")
    poolings = ("cls" if first else "mean", "mean")
    return [EncoderConfig(size, x) for size in (min(window, stated), window) for x in poolings]


def _with_normaliser(files: EncoderFiles, config: EncoderConfig) -> EncoderConfig:
    """Follow `tokenizer_config.json` where it overrules the tokenizer, as `transformers` does."""
    stated = files.settings("tokenizer_config.json")
    named = stated.get("tokenizer_class") or files.settings("config.json").get("tokenizer_class")
    kind = (named or "").removesuffix("Fast")
    if kind in _PLAIN_TOKENIZERS and (files.folder / "tokenizer.json").is_file():
        return config
    tokenizer = files.tokenizer()
    is_bert = isinstance(tokenizer.model, models.WordPiece)
    if kind and is_bert != (kind in _BERT_TOKENIZERS):
        raise _unsupported(files, f"has the tokenizer class {named}")
    if not is_bert:
        return config
    wanted = {
        "lowercase": bool(stated.get("do_lower_case", True)),
        "strip_accents": stated.get("strip_accents"),
        "handle_chinese_chars": bool(stated.get("tokenize_chinese_chars", True)),
    }
    agrees = all(getattr(tokenizer.normalizer, name, ...) == x for name, x in wanted.items())
    return config if agrees else replace(config, normaliser=wanted)


def _positions(files: EncoderFiles) -> int | None:
    config = files.settings("config.json")
    # These count a text's positions from two.
    spare = 2 * (config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet"))
    return max(config.get("max_position_embeddings", 0) - spare, 0) or None


def _with_modules(files: EncoderFiles, config: EncoderConfig) -> EncoderConfig:
    if not (modules := files.modules()):
        return _with_pooling(files, config, files.settings("1_Pooling/config.json"))
    if [kind for kind, _ in modules[:2]] != ["Transformer", "Pooling"] or modules[0][1]:
        raise _unsupported(files, f"begins with {' and '.join(kind for kind, _ in modules[:2])}")
    config, normalised = _with_pooling(files, config, files.module(modules[1][1])), False
    for kind, path in modules[2:]:
        if kind == "Dense":
            config = replace(config, layers=(*config.layers, _dense_layer(files, path, normalised)))
        elif kind != "Normalize":
            raise _unsupported(files, f"has a {kind} module")
        normalised = kind == "Normalize"
    return config


def _with_pooling(
    files: EncoderFiles, config: EncoderConfig, saved: dict[str, Any]
) -> EncoderConfig:
    modes = saved.get("pooling_mode") or [x for key, x in _OLD_POOLING.items() if saved.get(key)]
    pooling, *further = [modes] if isinstance(modes, str) else modes or ["mean"]
    if further or pooling not in _OLD_POOLING.values():
        raise _unsupported(files, f"pools by {' and '.join([pooling, *further])}")
    pools_prompt = saved.get("include_prompt", True) or not config.prompt
    if pooling == "weightedmean" and not pools_prompt:
        raise _unsupported(files, "pools by weightedmean without its prompt")
    return replace(config, pooling=pooling, pools_prompt=pools_prompt)


def _dense_layer(files: EncoderFiles, path: str, normalised: bool) -> Layer:
    config, weights = files.module(path), f"{path}/model.safetensors"
    _check_defaults(files, config, _DENSE_DEFAULTS)
    library, _, activation = config.get("activation_function", "torch.Tanh").rpartition(".")
    if not library.startswith("torch") or activation not in _ACTIVATIONS:
        raise _unsupported(files, f"has the activation {activation}")
    if not (files.folder / weights).is_file():
        raise SinError(
            f"the encoder {files.source} lacks {weights}: "
            "load it and save it again with sentence-transformers"
        )
    return Layer(weights, activation, normalised)


def _check_defaults(files: EncoderFiles, config: dict[str, Any], defaults: dict[str, Any]) -> None:
    for key, usual in defaults.items():
        if config.get(key) and config[key] != usual:
            raise _unsupported(files, f"sets {key}")


def _unsupported(files: EncoderFiles, fact: str) -> SinError:
    return SinError(
        f"the encoder {files.source} {fact}, which sin-streamer cannot follow: name another, or "
        "encode the items yourself and send the vectors as features"
    )
