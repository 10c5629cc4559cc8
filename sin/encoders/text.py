"""The encoder of texts and label names: a sentence encoder from the model hub or a folder."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from tokenizers import normalizers
from torch import Tensor
from torch.nn.functional import normalize

from sin.content import Content
from sin.device import pass_size, to_device
from sin.encoders.base import WIDEST
from sin.encoders.bert import Bert
from sin.encoders.config import MAX_TOKENS, WINDOW_TOKENS, LastLayers, find
from sin.encoders.hub import EncoderFiles
from sin.encoders.other import OtherArchitecture
from sin.encoders.parts import Encodings, as_parts
from sin.encoders.tokens import Texts, TokenEncoder, by_length
from sin.encoders.vocabulary import mostly_known, token_ids
from sin.errors import SinError

__all__ = ["MAX_TOKENS", "WINDOW_TOKENS", "TextEncoder"]

_TOKENS_TO_POOL = 512  # in a pass of `encode`


class TextEncoder(TokenEncoder):
    """Reads a text in windows, pools each as the encoder's makers do, and averages by length."""

    def __init__(
        self,
        source: str,
        device: torch.device,
        *,
        only_names: bool = False,
        revision: str | None = None,
        digest: str | None = None,
    ) -> None:
        """One that reads `only_names` is not worth the second that compiling it takes."""
        try:
            files, reading = find(source, revision, digest)
            self._tokenizer = files.tokenizer()
            network = _network(files, device)
            self._last = LastLayers(files, reading, network.width).to(device)
        except SinError:
            raise
        except Exception as error:  # tokenizers raises nothing narrower
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise SinError(f"cannot load the encoder {source} ({cause})") from error
        self.source, self.revision, self.device = files.source, files.revision, device
        self._reading, self.digest = reading, reading.digest(files)
        if reading.lowercase:
            steps = [normalizers.Lowercase(), self._tokenizer.normalizer]
            self._tokenizer.normalizer = normalizers.Sequence([x for x in steps if x is not None])
        if len(marks := self._tokenizer.encode("").ids) != 2:
            raise SinError(f"{source} does not mark a text's two ends: name a sentence encoder")
        self._opening, self._closing = marks
        self._prompt = len(self._tokenizer.encode(reading.prompt, add_special_tokens=False))
        if reading.window <= self._prompt + 2:
            raise SinError(f"{source} reads {reading.window} tokens, which leaves none for a text")
        self.network, self.width = network.to(device), self._last.width
        if self.width > WIDEST:
            raise SinError(f"{source} is {self.width} wide: name an encoder of {WIDEST} or less")
        # Such vectors are made for many windows at once.
        self._plain = not reading.layers and reading.pools_prompt and not reading.kept_width
        self._plain &= reading.pooling in ("mean", "cls")
        self._first_token = reading.pooling == "cls"
        self._compiled = None
        if isinstance(network, Bert) and device.type == "cpu" and not only_names:
            from sin.encoders.compiled import CompiledBert

            self._compiled = CompiledBert(network)

    def __getstate__(self) -> dict[str, Any]:
        """A copy's network may be tuned, so it cannot read with the compiled weights."""
        return vars(self) | {"_compiled": None}

    @torch.no_grad()
    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        windows, rows, cut = self._in_windows(contents)
        sums = torch.zeros(len(contents), self.width, device=self.device)
        for group in by_length(windows, pass_size(_TOKENS_TO_POOL, self.device)):
            owners = to_device(torch.tensor([rows[index] for index in group]), self.device)
            sums.index_add_(0, owners, self._pooled([windows[index] for index in group]))
        return normalize(sums, dim=1), cut

    @torch.no_grad()
    def encode_parts(self, contents: Sequence[Content]) -> Encodings:
        windows, rows, cut = self._in_windows(contents)
        sums = torch.zeros(len(contents), self.width, device=self.device)
        states: list[dict[int, Tensor]] = [{} for _ in contents]
        parts = [sums[:0]] * len(contents)
        awaited = Counter(rows)
        for group in by_length(windows, pass_size(_TOKENS_TO_POOL, self.device)):
            for index, own in zip(group, self._each([windows[x] for x in group]), strict=True):
                row = rows[index]
                sums[row] += self._vector(own)
                words = own[1 + self._prompt : -1]
                states[row][index] = self._last(words if len(words) else own[:1])
                if len(states[row]) == awaited[row]:  # so that long texts do not pile up
                    parts[row] = as_parts(torch.cat([x for _, x in sorted(states[row].items())]))
                    states[row].clear()
        counts = torch.tensor(list(map(len, parts)), dtype=torch.long, device=self.device)
        return Encodings(normalize(sums, dim=1), torch.cat([sums[:0], *parts]), counts, cut)

    @torch.no_grad()
    def of_tokens(self, ids: Sequence[int]) -> Tensor:
        """(ids, width): each as a text of its own."""
        return self._pooled([[self._opening, each, self._closing] for each in ids])

    def efforts(self, contents: Sequence[Content]) -> list[int]:
        return [len(words) + 2 for words in self._words(contents)]

    def can_read(self, text: str) -> bool:
        return mostly_known(self._tokenizer, text)

    def tokens(self, contents: Sequence[Content], limit: int) -> tuple[list[list[int]], list[bool]]:
        if self.width != self.network.width:
            raise SinError(f"{self.source} changes its width after pooling: MGIMN needs another")
        words, span = self._words(contents), min(limit, self._reading.window) - 2
        windows = [[self._opening, *each[:span], self._closing] for each in words]
        return windows, [len(each) > span for each in words]

    def states(self, windows: Sequence[Sequence[int]]) -> Texts:
        ids = np.full((len(windows), max(map(len, windows))), -1)
        for row, window in zip(ids, windows, strict=True):
            row[: len(window)] = window
        padded = to_device(torch.from_numpy(ids), self.device)
        padding = padded < 0
        states = self.network(padded.clamp(min=0), padding)
        return Texts(states.masked_fill(padding[..., None], 0), ~padding)

    def pool(self, texts: Texts) -> Tensor:
        if not self._plain:
            return torch.stack(
                [self._vector(x[present]) for x, present in zip(*texts, strict=True)]
            )
        if self._first_token:
            return texts.states[:, 0] * texts.present.sum(1, keepdim=True)
        return texts.states.sum(1)

    def _vector(self, states: Tensor) -> Tensor:
        """Of one window's (tokens, width) states, in proportion to its length."""
        if self._plain and not self._first_token:
            return states.sum(0)
        pooled = states if self._reading.pools_prompt else states[1 + self._prompt :]
        return self._last(self._reading.pooled(pooled)) * len(states)

    def _in_windows(
        self, contents: Sequence[Content]
    ) -> tuple[list[list[int]], list[int], list[bool]]:
        """All windows, the text that each is of, and for each text whether more follows."""
        span, most = self._reading.window - 2 - self._prompt, self._reading.windows
        windows, rows, cut = [], [], []
        for row, tokens in enumerate(self._words(contents)):
            opening, words = [self._opening, *tokens[: self._prompt]], tokens[self._prompt :]
            cut.append(len(words) > span * most)
            for start in range(0, min(len(words), span * most) or 1, span):
                windows.append([*opening, *words[start : start + span], self._closing])
                rows.append(row)
        return windows, rows, cut

    def _each(self, windows: Sequence[Sequence[int]]) -> Sequence[Tensor]:
        """The (tokens, width) states of each window."""
        if self._compiled:
            return self._compiled.states(windows).split(list(map(len, windows)))
        return [own[: len(x)] for own, x in zip(self.states(windows).states, windows, strict=True)]

    def _pooled(self, windows: Sequence[Sequence[int]]) -> Tensor:
        if not self._plain:
            return torch.stack([self._vector(own) for own in self._each(windows)])
        if self._compiled:
            return self._compiled.pooled(windows, self._first_token)
        return self.pool(self.states(windows))

    def _words(self, contents: Sequence[Content]) -> list[list[int]]:
        texts = [self._reading.prompt + text for text in cast(Sequence[str], contents)]
        return token_ids(self._tokenizer, texts, MAX_TOKENS)


def _network(files: EncoderFiles, device: torch.device) -> Bert | OtherArchitecture:
    config = files.settings("config.json")
    kind = config.get("model_type"), config.get("hidden_act"), bool(config.get("is_decoder"))
    absolute = config.get("position_embedding_type", "absolute") == "absolute"
    is_bert = kind == ("bert", "gelu", False) and absolute
    return Bert(files.folder, device) if is_bert else OtherArchitecture(files)
