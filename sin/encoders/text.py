"""The encoder of texts and label names: a sentence encoder from the model hub or a folder."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.content import Content
from sin.device import moved, pass_size
from sin.encoders.bert import Bert
from sin.encoders.hub import EncoderFiles
from sin.encoders.other import OtherArchitecture
from sin.encoders.parts import Parted, as_parts
from sin.encoders.tokens import Texts, TokenEncoder, by_length
from sin.errors import SinError

WINDOW_TOKENS = 256  # or as many as the encoder was trained on, if those are fewer
MAX_TOKENS = 2048  # of all a text's windows
_TOKENS_TO_POOL = 512  # in a pass of `encode`
_WIDEST = 1536  # so that a label's shots fit in one record


class TextEncoder(TokenEncoder):
    """Reads a text in windows, pools each as the encoder's makers do, and averages by length."""

    def __init__(self, source: str, device: torch.device, *, only_names: bool = False) -> None:
        """One that reads `only_names` is not worth the second that compiling it takes."""
        files = EncoderFiles.find(source)
        self.source, self.device = files.source, device
        try:
            config = files.settings("config.json")
            lengths = [WINDOW_TOKENS, config.get("max_position_embeddings")]
            lengths += [files.settings("sentence_bert_config.json").get("max_seq_length")]
            self._window: int = min(filter(None, lengths))
            pooling = files.settings("1_Pooling/config.json")
            self._first_token = bool(pooling.get("pooling_mode_cls_token"))
            self._tokenizer = files.tokenizer()
            is_bert = (config.get("model_type"), config.get("hidden_act")) == ("bert", "gelu")
            network = Bert(files.folder, device) if is_bert else OtherArchitecture(files)
        except SinError:
            raise
        except Exception as error:  # tokenizers raises nothing narrower
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise SinError(f"cannot load the encoder {source} ({cause})") from error
        if len(marks := self._tokenizer.encode("").ids) != 2:
            raise SinError(f"{source} does not mark a text's two ends: name a sentence encoder")
        self._opening, self._closing = marks
        self.network, self.width = network.to(device), network.width
        if self.width > _WIDEST:
            raise SinError(f"{source} is {self.width} wide: name an encoder of {_WIDEST} or less")
        self._windows = MAX_TOKENS // self._window
        self.digest = files.digest(f"{self._window} {self._windows}" + " first" * self._first_token)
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
            owners = moved(torch.tensor([rows[index] for index in group]), self.device)
            sums.index_add_(0, owners, self._pooled([windows[index] for index in group]))
        return normalize(sums, dim=1), cut

    @torch.no_grad()
    def parted(self, contents: Sequence[Content]) -> Parted:
        windows, rows, cut = self._in_windows(contents)
        sums = torch.zeros(len(contents), self.width, device=self.device)
        states: list[dict[int, Tensor]] = [{} for _ in contents]
        parts = [sums[:0]] * len(contents)
        awaited = Counter(rows)
        for group in by_length(windows, pass_size(_TOKENS_TO_POOL, self.device)):
            for index, own in zip(group, self._each([windows[x] for x in group]), strict=True):
                row = rows[index]
                sums[row] += own[0] * len(own) if self._first_token else own.sum(0)
                states[row][index] = own[1:-1] if len(own) > 2 else own[:1]
                if len(states[row]) == awaited[row]:  # so that long texts do not pile up
                    parts[row] = as_parts(torch.cat([x for _, x in sorted(states[row].items())]))
                    states[row].clear()
        counts = torch.tensor(list(map(len, parts)), dtype=torch.long, device=self.device)
        return Parted(normalize(sums, dim=1), torch.cat([sums[:0], *parts]), counts, cut)

    def tokens(self, contents: Sequence[Content], limit: int) -> tuple[list[list[int]], list[bool]]:
        words, span = self._words(contents), min(limit, self._window) - 2
        windows = [[self._opening, *each[:span], self._closing] for each in words]
        return windows, [len(each) > span for each in words]

    def states(self, windows: Sequence[Sequence[int]]) -> Texts:
        ids = np.full((len(windows), max(map(len, windows))), -1)
        for row, window in zip(ids, windows, strict=True):
            row[: len(window)] = window
        padded = moved(torch.from_numpy(ids), self.device)
        padding = padded < 0
        states = self.network(padded.clamp(min=0), padding)
        return Texts(states.masked_fill(padding[..., None], 0), ~padding)

    def pool(self, texts: Texts) -> Tensor:
        if self._first_token:
            return texts.states[:, 0] * texts.present.sum(1, keepdim=True)
        return texts.states.sum(1)

    def _in_windows(
        self, contents: Sequence[Content]
    ) -> tuple[list[list[int]], list[int], list[bool]]:
        """All windows, the text that each is of, and for each text whether more follows."""
        span = self._window - 2
        windows, rows, cut = [], [], []
        for row, words in enumerate(self._words(contents)):
            cut.append(len(words) > span * self._windows)
            for start in range(0, min(len(words), span * self._windows) or 1, span):
                windows.append([self._opening, *words[start : start + span], self._closing])
                rows.append(row)
        return windows, rows, cut

    def _each(self, windows: Sequence[Sequence[int]]) -> Sequence[Tensor]:
        """The (tokens, width) states of each window."""
        if self._compiled:
            return self._compiled.states(windows).split(list(map(len, windows)))
        return [own[: len(x)] for own, x in zip(self.states(windows).states, windows, strict=True)]

    def _pooled(self, windows: Sequence[Sequence[int]]) -> Tensor:
        if self._compiled:
            return self._compiled.pooled(windows, self._first_token)
        return self.pool(self.states(windows))

    def _words(self, contents: Sequence[Content]) -> list[list[int]]:
        texts = cast(list[str], list(contents))
        return [text.ids for text in self._tokenizer.encode_batch(texts, add_special_tokens=False)]
