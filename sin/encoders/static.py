"""Static token vectors: a text is the sum of its tokens' rows, and no network runs."""

import copy
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from scipy.sparse import csr_array
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from sin.content import Content
from sin.defaults import STATIC
from sin.encoders.base import SentenceEncoder
from sin.encoders.cache import cached_on_disk
from sin.encoders.config import MAX_TOKENS, find_encoder
from sin.encoders.hub import EncoderFiles
from sin.encoders.text import TextEncoder
from sin.encoders.vocabulary import cached_token_ids, mostly_known, unknown_ids, word_flags
from sin.errors import SinError

_RECIPE = "static 2"  # part of the digest: raise it with any change to `_distil_token_vectors`
_HALF_WEIGHT_FREQUENCY = 1e-3  # the frequency at which a token's weight is a half
_CONTINUATION_WEIGHT = 0.6  # the weight of a piece that continues a word, and alone means little
_TOKENS_PER_PASS = 512


class StaticEncoder(SentenceEncoder):
    """An encoder that sums fixed token vectors, from model2vec or distilled from a network."""

    is_static = True

    def __init__(
        self,
        source: str,
        revision: str | None,
        tokenizer: Tokenizer,
        rows: Tensor,
        digest: str,
        device: torch.device,
    ) -> None:
        self.source, self.revision, self.digest = source, revision, digest
        self.device, self._tokenizer = device, tokenizer
        self._set_width(rows.shape[1])
        if len(rows) < self._tokenizer.get_vocab_size():
            raise SinError(f"the encoder {source} has fewer vectors than tokens")
        self._rows = rows.to(device, torch.float32, copy=True)
        self._rows[list(unknown_ids(self._tokenizer))] = 0
        self._token_ids = cached_token_ids(self._tokenizer, MAX_TOKENS)

    @classmethod
    def from_model2vec(cls, files: EncoderFiles, device: torch.device) -> Self:
        try:
            tensors = load_file(files.folder / "model.safetensors")
            rows = tensors["embeddings"].float()
        except (SafetensorError, KeyError) as error:
            raise SinError(f"cannot load the encoder {files.source} ({error})") from error
        rows = rows[tensors["mapping"].long()] if "mapping" in tensors else rows
        rows = rows * tensors["weights"][:, None] if "weights" in tensors else rows
        digest = files.digest(f"model2vec {MAX_TOKENS}")
        return cls(files.source, files.revision, files.tokenizer(), rows, digest, device)

    @classmethod
    def distilled(cls, source: str, revision: str | None, device: torch.device) -> Self:
        """Distil token vectors from the encoder `source`, or load them from the cache.

        The digest is of what they are made from.
        """
        files, config = find_encoder(source, revision, None)
        digest = hashlib.sha256(f"{_RECIPE} {config.digest(files)}".encode()).hexdigest()
        tokenizer = config.tokenizer(files)

        def distil() -> dict[str, Tensor]:
            encoder = TextEncoder(source, device, revision=revision, arithmetic="float32")
            return {"rows": _distil_token_vectors(encoder, tokenizer)}

        rows = cached_on_disk(digest, f"a vector for each token of {source}", distil)["rows"]
        return cls(STATIC + files.source, files.revision, tokenizer, rows, digest, device)

    def encode(self, contents: Sequence[Content]) -> tuple[Tensor, list[bool]]:
        ids, bounds, cut = self._tokens(cast(Sequence[str], contents))
        return normalize(self._sums(ids, bounds), dim=1), cut

    def can_read(self, text: str) -> bool:
        return mostly_known(self._tokenizer, text)

    def teacher(self) -> TextEncoder | None:
        """Load the transformer that the vectors were distilled from, if we distilled them."""
        if not self.source.startswith(STATIC):
            return None
        return TextEncoder(self.source.removeprefix(STATIC), self.device, revision=self.revision)

    def bags(self, texts: Sequence[str]) -> csr_array:
        """Find the (texts, tokens) shares with which tokens' vectors add up to the texts'."""
        ids, bounds, _ = self._tokens(texts)
        lengths = self._sums(ids, bounds).norm(dim=1).clamp(min=1e-6).cpu().numpy()
        shares = np.repeat(1 / lengths, np.diff(bounds))
        bags = csr_array((shares, ids, bounds), (len(texts), len(self._rows)))
        bags.sum_duplicates()
        return bags

    def lengths(self, tokens: NDArray[np.integer]) -> Tensor:
        """Measure these tokens' vectors."""
        return self._rows[tokens.tolist()].norm(dim=1).cpu()

    def changed(self, tokens: NDArray[np.integer], changes: Tensor) -> Self:
        """Return a copy in which these tokens' vectors have moved by (tokens, width) changes."""
        twin = copy.copy(self)
        twin._rows = self._rows.clone()
        twin._rows[tokens.tolist()] += changes.to(self.device)
        return twin

    def _tokens(
        self, texts: Sequence[str]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], list[bool]]:
        """Return all texts' token ids in a row, where each starts and ends, and which were cut."""
        each = self._token_ids(texts)
        found = np.fromiter(map(len, each), np.int64)
        if (cut := found > MAX_TOKENS).any():
            each = [x[:MAX_TOKENS] for x in each]
        ids = np.fromiter(chain.from_iterable(each), np.int64)
        return ids, np.r_[0, found.clip(max=MAX_TOKENS).cumsum()], cut.tolist()

    def _sums(self, ids: NDArray[np.int64], bounds: NDArray[np.int64]) -> Tensor:
        tokens, starts = (torch.from_numpy(x).to(self.device) for x in (ids, bounds[:-1]))
        return embedding_bag(tokens, self._rows, starts, mode="sum")


def is_model2vec(files: EncoderFiles) -> bool:
    """Recognise model2vec by its tensor's name, since `config.json` does not always say."""
    with suppress(SafetensorError), safe_open(files.folder / "model.safetensors", "pt") as file:
        return "embeddings" in file.keys()  # noqa: SIM118
    return False


def _distil_token_vectors(encoder: TextEncoder, tokenizer: Tokenizer) -> Tensor:
    """Encode each token alone, centre the (tokens, width) vectors, and damp common tokens."""
    count = tokenizer.get_vocab_size()
    parts = (range(x, min(x + _TOKENS_PER_PASS, count)) for x in range(0, count, _TOKENS_PER_PASS))
    rows = torch.cat([encoder.encode_tokens(part).cpu() for part in parts])
    # A vocabulary lists its words by falling frequency, which Zipf's law turns into a number.
    words = torch.tensor(word_flags(tokenizer))
    ranks = torch.where(words, words.cumsum(0), 10) + 1.0
    frequencies = 1 / ranks / (1 / ranks[words]).sum()
    centre = (frequencies * words) @ rows
    endings = torch.tensor(
        [(tokenizer.id_to_token(x) or "").startswith("##") for x in range(count)]
    )
    weights = (
        _HALF_WEIGHT_FREQUENCY
        / (_HALF_WEIGHT_FREQUENCY + frequencies)
        * torch.where(endings, _CONTINUATION_WEIGHT, 1.0)
    )
    return (rows - centre) * weights[:, None]
