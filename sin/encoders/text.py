"""The encoder of texts and label names: a mean-pooled sentence encoder from the model hub."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from sin.content import Content
from sin.encoders.bert import Bert
from sin.errors import ContentError, SinError
from sin.labels import label_id

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
WINDOW_TOKENS = 256
MAX_WINDOWS = 8
_TOKENS_A_PASS = 2048
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_SURROGATE = re.compile("[\ud800-\udfff]")


class TextEncoder:
    """Reads a text in windows and averages the states of all their tokens."""

    def __init__(self, source: str, device: torch.device) -> None:
        folder = _locate(source)
        self.digest = _digest(folder)
        self._device = device
        self._bert = Bert(folder).to(device)
        self.width = self._bert.width
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._opening, self._closing = self._tokenizer.encode("").ids

    def check(self, content: Content) -> None:
        if not isinstance(content, str):
            raise ContentError(
                "features: this model reads text, not features; "
                "train one on features with metatrain and set SIN_MODEL or pass --model"
            )
        if _SURROGATE.search(content):
            raise ContentError("text: holds half of a surrogate pair, which is not Unicode text")

    @torch.no_grad()
    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        texts = cast(list[str], list(contents))
        span = WINDOW_TOKENS - 2
        windows, cut = [], []
        for row, text in enumerate(self._tokenizer.encode_batch(texts, add_special_tokens=False)):
            tokens = text.ids
            cut.append(len(tokens) > span * MAX_WINDOWS)
            for start in range(0, min(len(tokens), span * MAX_WINDOWS) or 1, span):
                windows.append((row, [self._opening, *tokens[start : start + span], self._closing]))
        sums = torch.zeros(len(texts), self.width, device=self._device)
        for group in _by_length(windows):
            ids = [torch.tensor(tokens) for _, tokens in group]
            padded = pad_sequence(ids, batch_first=True, padding_value=-1).to(self._device)
            padding = padded < 0
            states = self._bert(padded.clamp(min=0), padding).masked_fill(padding[..., None], 0)
            rows = torch.tensor([row for row, _ in group], device=self._device)
            sums.index_add_(0, rows, states.sum(1))
        return normalize(sums, dim=1), cut

    def encode_names(self, names: Sequence[str]) -> Tensor:
        """(names, width). Every spelling of a label gives the same vector."""
        return self.encode([re.sub(r"[-_]+", " ", label_id(name)) for name in names])[0]


def _by_length(windows: list[tuple[int, list[int]]]) -> Iterator[list[tuple[int, list[int]]]]:
    """Groups of similar length, so that little of a pass is padding."""
    windows = sorted(windows, key=lambda window: -len(window[1]))
    start = 0
    while start < len(windows):
        size = _TOKENS_A_PASS // len(windows[start][1])
        yield windows[start : start + size]
        start += size


def _locate(source: str) -> Path:
    """The encoder's folder: `source` itself, else the hub's cache, else a fresh download."""
    if Path(source).is_dir():
        if missing := [name for name in _FILES if not (Path(source) / name).is_file()]:
            raise SinError(f"the encoder folder {source} lacks {', '.join(missing)}")
        return Path(source)
    try:
        paths = [try_to_load_from_cache(source, name) for name in _FILES]
        if not all(isinstance(path, str) for path in paths):
            paths = [hf_hub_download(source, name) for name in _FILES]
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise SinError(
            f"cannot fetch the text encoder {source} ({type(error).__name__}): "
            "connect to huggingface.co once, or set HF_HOME to a cache that holds it"
        ) from error
    return Path(str(paths[0])).parent


def _digest(folder: Path) -> str:
    digest = hashlib.sha256(f"{WINDOW_TOKENS} {MAX_WINDOWS}".encode())
    for name in _FILES:
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
