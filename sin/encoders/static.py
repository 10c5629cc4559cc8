"""Static token vectors: a text is the sum of its tokens' rows, and no network runs."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Self, cast

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from sin.content import Content
from sin.defaults import STATIC
from sin.encoders.base import WIDEST, SentenceEncoder
from sin.encoders.config import MAX_TOKENS, find
from sin.encoders.derived import computed_once
from sin.encoders.hub import EncoderFiles
from sin.encoders.text import TextEncoder
from sin.encoders.vocabulary import mostly_known, quick_token_ids, unknown_ids, word_flags
from sin.errors import SinError

_RECIPE = "static 2"  # part of the digest: raise it with any change to `_distilled`
_COMMON = 1e-3  # the frequency at which a token's weight is a half
_OF_AN_ENDING = 0.6  # the weight of a piece that continues a word, and alone means little
_TOKENS_A_PASS = 512


class StaticEncoder(SentenceEncoder):
    def __init__(
        self, source: str, files: EncoderFiles, rows: Tensor, digest: str, device: torch.device
    ) -> None:
        self.source, self.revision, self.digest = source, files.revision, digest
        self.width, self.device, self._tokenizer = rows.shape[1], device, files.tokenizer()
        if self.width > WIDEST:
            raise SinError(f"{source} is {self.width} wide: name an encoder of {WIDEST} or less")
        if len(rows) < self._tokenizer.get_vocab_size():
            raise SinError(f"the encoder {source} has fewer vectors than tokens")
        self._rows = rows.to(device, torch.float32, copy=True)
        self._rows[list(unknown_ids(self._tokenizer))] = 0
        self._token_ids = quick_token_ids(self._tokenizer, MAX_TOKENS)

    @classmethod
    def of_model2vec(cls, files: EncoderFiles, device: torch.device) -> Self:
        try:
            tensors = load_file(files.folder / "model.safetensors")
            rows = tensors["embeddings"].float()
        except (SafetensorError, KeyError) as error:
            raise SinError(f"cannot load the encoder {files.source} ({error})") from error
        rows = rows[tensors["mapping"].long()] if "mapping" in tensors else rows
        rows = rows * tensors["weights"][:, None] if "weights" in tensors else rows
        return cls(files.source, files, rows, files.digest(f"model2vec {MAX_TOKENS}"), device)

    @classmethod
    def distilled(cls, source: str, revision: str | None, device: torch.device) -> Self:
        """The vectors are computed once, and cached. The digest is of what they are made from."""
        files, reading = find(source, revision, None)
        digest = hashlib.sha256(f"{_RECIPE} {reading.digest(files)}".encode()).hexdigest()
        rows = computed_once(
            digest,
            f"a vector for each token of {source}",
            lambda: _distilled(TextEncoder(source, device, revision=revision), files.tokenizer()),
        )
        return cls(STATIC + files.source, files, rows, digest, device)

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        texts = self._token_ids(cast(Sequence[str], contents))
        found = np.fromiter(map(len, texts), np.int64)
        if (cut := found > MAX_TOKENS).any():
            texts = [x[:MAX_TOKENS] for x in texts]
        ids, lengths = np.fromiter(chain.from_iterable(texts), np.int64), found.clip(max=MAX_TOKENS)
        places = (torch.from_numpy(x).to(self.device) for x in (ids, lengths.cumsum() - lengths))
        sums = embedding_bag(next(places), self._rows, next(places), mode="sum")
        return normalize(sums, dim=1), cut.tolist()

    def can_read(self, text: str) -> bool:
        return mostly_known(self._tokenizer, text)


def is_model2vec(files: EncoderFiles) -> bool:
    """By its tensor's name, since model2vec does not always name itself in `config.json`."""
    with suppress(SafetensorError), safe_open(files.folder / "model.safetensors", "pt") as file:
        return "embeddings" in file.keys()  # noqa: SIM118
    return False


def _distilled(encoder: TextEncoder, tokenizer: Tokenizer) -> Tensor:
    """Each token's vector as a text of its own, less what all share, and weaker if it is common."""
    count = tokenizer.get_vocab_size()
    parts = (range(x, min(x + _TOKENS_A_PASS, count)) for x in range(0, count, _TOKENS_A_PASS))
    rows = torch.cat([encoder.of_tokens(part).cpu() for part in parts])
    # A vocabulary lists its words by falling frequency, which Zipf's law turns into a number.
    words = torch.tensor(word_flags(tokenizer))
    ranks = torch.where(words, words.cumsum(0), 10) + 1.0
    frequencies = 1 / ranks / (1 / ranks[words]).sum()
    centre = (frequencies * words) @ rows
    endings = torch.tensor(
        [(tokenizer.id_to_token(x) or "").startswith("##") for x in range(count)]
    )
    weights = _COMMON / (_COMMON + frequencies) * torch.where(endings, _OF_AN_ENDING, 1.0)
    return (rows - centre) * weights[:, None]
