"""Fitting static token vectors to a stream, so that a text's sum comes near a transformer's vector.

A background stores `Targets`, which have a row for each of its items. The correction is solved from
them whenever a model is built, so an item that is removed leaves no trace.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor
from torch.nn.functional import normalize

from sin.encoders import SentenceEncoder, encode_items
from sin.encoders.static import StaticEncoder
from sin.progress import Track

_FEWEST_TEXTS = 50
_MOST_CHARS = 500_000  # that the teacher reads, in about six seconds
_READ_CHARS = 10_000  # of one text, roughly
_RIDGE = 0.3  # beside a text's own weight of about 1
_LEAST_AGREEMENT = 0.2


class Targets(NamedTuple):
    """What a correction is fitted to."""

    vectors: Tensor  # (texts, width), the teacher's. Zero for a text that it has not read
    bags: csr_array  # (texts, tokens): the share of each token's vector in the text's unit vector

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Read them back from what `tensors` gave."""
        tokens, ends = tensors["tokens"].numpy(), tensors["counts"].cumsum(0).numpy()
        cells = tensors["shares"].numpy(), tokens, np.r_[0, ends]
        return cls(tensors["vectors"], csr_array(cells, (len(ends), tokens.max(initial=0) + 1)))

    def take(self, rows: Sequence[int]) -> Self:
        return type(self)(self.vectors[rows], self.bags[rows])

    def tensors(self) -> dict[str, Tensor]:
        """Give the tensors to store, without the tokens of only one text, which may be names."""
        is_shared = (self.bags != 0).sum(0) > 1
        bags = csr_array(self.bags @ diags_array(is_shared.astype(np.float32)))
        bags.eliminate_zeros()
        bags.sort_indices()
        return {
            "vectors": self.vectors.half().cpu(),
            "tokens": torch.tensor(bags.indices, dtype=torch.int32),
            "shares": torch.tensor(bags.data, dtype=torch.float32),
            "counts": torch.tensor(np.diff(bags.indptr), dtype=torch.int32),
        }


def encode_targets(
    encoder: SentenceEncoder, texts: Sequence[str], track: Track
) -> dict[str, Tensor]:
    """Encode cleaned texts with a static encoder's teacher, as the tensors of `Targets`.

    There are none for any other encoder, or for too few texts.
    """
    if not isinstance(encoder, StaticEncoder) or len(texts) < _FEWEST_TEXTS:
        return {}
    if not (teacher := encoder.teacher()):
        return {}
    count = sum(x <= _MOST_CHARS for x in accumulate(min(len(x), _READ_CHARS) for x in texts))
    vectors = torch.zeros(len(texts), encoder.width)
    vectors[:count] = encode_items(texts[:count], teacher, track).cpu()
    return Targets(vectors, encoder.bags(texts)).tensors()


def corrected(
    encoder: SentenceEncoder, vectors: Tensor, targets: Targets
) -> tuple[SentenceEncoder, Tensor]:
    """Fit a static encoder by ridge regression. `vectors` are its own for the targets' texts.

    Return the fitted encoder, and those (texts, width) vectors as it gives them. A token moves in
    proportion to its length, so common words stay faint.
    """
    if not isinstance(encoder, StaticEncoder) or len(vectors) != len(targets.vectors):
        raise RuntimeError("the background's targets do not fit its items")
    read = targets.vectors.any(1).nonzero()[:, 0]
    ours, theirs = (x.cpu()[read].double() for x in (vectors, targets.vectors))
    ours, theirs = ours - ours.mean(0), theirs - theirs.mean(0)
    agreement = (ours * theirs).sum() / (ours.square().sum() + 1e-9)
    missing = theirs / agreement.clamp(min=_LEAST_AGREEMENT) - ours

    tokens = np.unique(targets.bags.indices)
    bags, lengths = targets.bags[:, tokens], encoder.lengths(tokens).double().numpy()
    weighted = bags[read.numpy()] @ diags_array(lengths)
    gram = torch.from_numpy((weighted @ weighted.T).toarray())
    gram.diagonal().add_(_RIDGE)
    dual = torch.cholesky_solve(missing, torch.linalg.cholesky(gram))
    changes = (lengths[:, None] * (weighted.T @ dual.numpy())).astype(np.float32)
    moved = normalize(vectors + torch.from_numpy(bags @ changes).to(vectors), dim=1)
    return encoder.changed(tokens, torch.from_numpy(changes)), moved
