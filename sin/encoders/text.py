"""The encoder of texts and label names: a sentence encoder from the model hub or a folder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.content import Content
from sin.device import Arithmetic, pass_size, pick_arithmetic, to_device
from sin.encoders.base import TokenEncoder, TokenStates, by_length
from sin.encoders.config import MAX_TOKENS, LastLayers, find_encoder
from sin.encoders.hub import EncoderFiles
from sin.encoders.networks import Bert, OtherArchitecture
from sin.encoders.parts import Encodings, as_parts, in_runs
from sin.encoders.vocabulary import cached_token_ids, mostly_known
from sin.errors import SinError

if TYPE_CHECKING:
    from sin.encoders.compiled import CompiledBert

_TOKENS_PER_PASS = 512  # in torch
_TOKENS_PER_THREAD = 16_384  # of a compiled network, which makes its own passes of them
_CHARS_AT_ONCE = 100_000  # whose tokens' states are held together


class TextEncoder(TokenEncoder):
    """An encoder that reads a text in windows, pools each, and averages them by length."""

    def __init__(
        self,
        source: str,
        device: torch.device,
        *,
        only_names: bool = False,
        revision: str | None = None,
        digest: str | None = None,
        arithmetic: Arithmetic | None = None,
    ) -> None:
        """Load the encoder. A BERT on a CPU is compiled, unless it is to read `only_names`.

        It then computes in this `arithmetic`, or by default in that of `SIN_ARITHMETIC`.
        """
        try:
            files, config = find_encoder(source, revision, digest)
            self._tokenizer = config.tokenizer(files)
            network = _load_network(files, device)
            self._last_layers = LastLayers(files, config, network.width).to(device)
        except SinError:
            raise
        except Exception as error:  # tokenizers raises nothing narrower
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise SinError(f"cannot load the encoder {source} ({cause})") from error
        self.source, self.revision, self.device = files.source, files.revision, device
        self._config, self.digest = config, config.digest(files)
        self._tokenise = cached_token_ids(self._tokenizer, MAX_TOKENS)
        if len(marks := self._tokenizer.encode("").ids) != 2:
            raise SinError(f"{source} does not mark a text's two ends: name a sentence encoder")
        self._opening, self._closing = marks
        self._prompt = len(self._tokenizer.encode(config.prompt, add_special_tokens=False))
        if config.window <= self._prompt + 2:
            raise SinError(f"{source} reads {config.window} tokens, which leaves none for a text")
        self.network = network.to(device)
        self._set_width(self._last_layers.width)
        # Simple pooling can be done for many windows at once.
        self._pools_simply = not config.layers and config.pools_prompt and not config.kept_width
        self._pools_simply &= config.pooling in ("mean", "cls")
        self._first_token = config.pooling == "cls"
        self._compiled = None
        if isinstance(network, Bert) and device.type == "cpu" and not only_names:
            self._arithmetic = arithmetic or pick_arithmetic()
            self._compiled = self._compile(network)

    def _compile(self, untuned: Any) -> "CompiledBert":
        """Compile `network`, which is the `untuned` one or a tuned copy of it."""
        from sin.encoders.compiled import CompiledBert

        network = cast(Bert, self.network)
        if self._arithmetic == "float32":
            return CompiledBert.in_float32(network)
        return CompiledBert.in_int8(network, untuned, self._tokenizer, self.digest)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the compiled weights out of a copy, whose network may be tuned."""
        return vars(self) | {"_compiled": None}

    @torch.no_grad()
    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        windows, rows, cut = self._in_windows(contents)
        sums = torch.zeros(len(contents), self.width, device=self.device)
        for group in by_length(windows, self._tokens_at_once):
            owners = to_device(torch.tensor([rows[index] for index in group]), self.device)
            sums.index_add_(0, owners, self._pooled([windows[index] for index in group]))
        return normalize(sums, dim=1), cut

    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        runs = in_runs(map(len, contents), _CHARS_AT_ONCE)
        return Encodings.joined([self._with_parts(contents[run]) for run in runs])

    @torch.no_grad()
    def _with_parts(self, contents: Sequence[Content]) -> Encodings:
        windows, rows, cut = self._in_windows(contents)
        if not contents:
            return Encodings.whole(torch.zeros(0, self.width, device=self.device), cut)
        states: dict[int, Tensor] = {}
        for group in by_length(windows, self._tokens_at_once):
            states.update(zip(group, self._window_states([windows[x] for x in group]), strict=True))
        ordered = [states[index] for index in range(len(windows))]
        owners = to_device(torch.tensor(rows), self.device)
        sums = torch.zeros(len(contents), self.width, device=self.device)
        sums.index_add_(0, owners, torch.stack(list(map(self._window_vector, ordered))))
        first = 1 + self._prompt  # a window without words keeps its opening mark
        words = [x[first:-1] if x.shape[0] > first + 1 else x[:1] for x in ordered]
        lengths = owners.new_tensor([x.shape[0] for x in words])
        counts = owners.new_zeros(len(contents)).index_add_(0, owners, lengths)
        parts = as_parts(self._last_layers(torch.cat(words)), counts)
        return Encodings(normalize(sums, dim=1), *parts, cut)

    @torch.no_grad()
    def encode_tokens(self, ids: Sequence[int]) -> Tensor:
        """Encode each token id as a text of its own, giving (ids, width)."""
        return self._pooled([[self._opening, each, self._closing] for each in ids])

    def token_counts(self, contents: Sequence[Content]) -> list[int]:
        return [len(words) + 2 for words in self._token_ids(contents)]

    def can_read(self, text: str) -> bool:
        return mostly_known(self._tokenizer, text)

    def tokens(self, contents: Sequence[Content], limit: int) -> tuple[list[list[int]], list[bool]]:
        if self.width != self.network.width:
            raise SinError(f"{self.source} changes its width after pooling: MGIMN needs another")
        words, span = self._token_ids(contents), min(limit, self._config.window) - 2
        windows = [[self._opening, *each[:span], self._closing] for each in words]
        return windows, [len(each) > span for each in words]

    def states(self, windows: Sequence[Sequence[int]]) -> TokenStates:
        ids = np.full((len(windows), max(map(len, windows))), -1)
        for row, window in zip(ids, windows, strict=True):
            row[: len(window)] = window
        padded = to_device(torch.from_numpy(ids), self.device)
        padding = padded < 0
        states = self.network(padded.clamp(min=0), padding)
        return TokenStates(states.masked_fill(padding[..., None], 0), ~padding)

    def pool(self, texts: TokenStates) -> Tensor:
        if not self._pools_simply:
            return torch.stack(
                [self._window_vector(x[present]) for x, present in zip(*texts, strict=True)]
            )
        if self._first_token:
            return texts.states[:, 0] * texts.present.sum(1, keepdim=True)
        return texts.states.sum(1)

    @property
    def _tokens_at_once(self) -> int:
        if self._compiled:
            return _TOKENS_PER_THREAD * torch.get_num_threads()
        return pass_size(_TOKENS_PER_PASS, self.device)

    def _window_vector(self, states: Tensor) -> Tensor:
        """Pool one window's (tokens, width) states into (width,), scaled by its length."""
        if self._pools_simply and not self._first_token:
            return states.sum(0)
        pooled = states if self._config.pools_prompt else states[1 + self._prompt :]
        return self._last_layers(self._config.pooled(pooled)) * len(states)

    def _in_windows(
        self, contents: Sequence[Content]
    ) -> tuple[list[list[int]], list[int], list[bool]]:
        """Return all windows, the index of each one's text, and which texts were truncated."""
        span, most = self._config.window - 2 - self._prompt, self._config.windows
        windows, rows, cut = [], [], []
        for row, tokens in enumerate(self._token_ids(contents)):
            opening, words = [self._opening, *tokens[: self._prompt]], tokens[self._prompt :]
            cut.append(len(words) > span * most)
            for start in range(0, min(len(words), span * most) or 1, span):
                windows.append([*opening, *words[start : start + span], self._closing])
                rows.append(row)
        return windows, rows, cut

    def _window_states(self, windows: Sequence[Sequence[int]]) -> Sequence[Tensor]:
        """Return the (tokens, width) states of each window."""
        if self._compiled:
            return self._compiled.states(windows)
        return [own[: len(x)] for own, x in zip(self.states(windows).states, windows, strict=True)]

    def _pooled(self, windows: Sequence[Sequence[int]]) -> Tensor:
        if self._compiled or not self._pools_simply:
            return torch.stack([self._window_vector(own) for own in self._window_states(windows)])
        return self.pool(self.states(windows))

    def _token_ids(self, contents: Sequence[Content]) -> list[list[int]]:
        texts = [self._config.prompt + text for text in cast(Sequence[str], contents)]
        return self._tokenise(texts)


def _load_network(files: EncoderFiles, device: torch.device) -> Bert | OtherArchitecture:
    config = files.settings("config.json")
    kind = config.get("model_type"), config.get("hidden_act"), bool(config.get("is_decoder"))
    absolute = config.get("position_embedding_type", "absolute") == "absolute"
    is_bert = kind == ("bert", "gelu", False) and absolute
    return Bert(files.folder, device) if is_bert else OtherArchitecture(files)
