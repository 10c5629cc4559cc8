"""An encoder with a network that matches queries against classes: MGIMN, or a baseline."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.content import Content
from sin.encoders import SentenceEncoder
from sin.encoders.base import TokenEncoder, TokenStates, by_length
from sin.errors import SinError
from sin.heads import Shots
from sin.models.mgimn.network import LEVELS, Mgimn, Ragged

Window: TypeAlias = Sequence[int]  # a text's token ids

MAX_TOKENS = 64
SHOTS = 5  # the most shots of a class that a query is matched against
BACKGROUND = 512  # texts kept to measure how similar unrelated ones are
FROZEN = "mgimn-frozen"
_PAIRS_A_PASS = {"cpu": 2**14, "cuda": 2**19}  # of a query's token and a shot


class Matcher(nn.Module):
    """Encodes texts token by token, and scores queries against classes of shots.

    `mgimn-frozen` leaves the encoder alone, and only corrects the retriever's ranking.
    """

    def __init__(self, method: str, encoder: SentenceEncoder) -> None:
        super().__init__()
        if not isinstance(encoder, TokenEncoder):
            raise SinError(
                f"{method} matches tokens, and the encoder {encoder.source} gives only a vector "
                "for each text: name a 32-bit transformer"
            )
        self.encoder, self.frozen = encoder, method == FROZEN
        self.network = _network(method, encoder.width)
        if self.frozen:
            self.log_trust = nn.Parameter(torch.tensor(3.0))  # in the retriever
        else:
            self.tuned = encoder.network
        self.to(encoder.device).eval()

    def tokens(self, contents: Sequence[Content]) -> tuple[list[list[int]], list[bool]]:
        """Return each text's first token ids, and whether it was cut."""
        return self.encoder.tokens(contents, MAX_TOKENS)

    def vectors(self, texts: TokenStates) -> Tensor:
        """Pool token states into (texts, width) unit vectors, for retrieval."""
        return normalize(self.encoder.pool(texts), dim=1)

    @torch.no_grad()
    def embed(self, windows: Sequence[Window]) -> Tensor:
        """Encode tokenised texts as (texts, width) unit vectors."""
        vectors = torch.empty(len(windows), self.encoder.width, device=self.encoder.device)
        for rows in by_length(windows):
            vectors[rows] = self.vectors(self.encoder.states([windows[i] for i in rows]))
        return vectors

    def embed_texts(self, contents: Sequence[Content]) -> Tensor:
        return self.embed(self.tokens(contents)[0])

    def with_retriever(self, logits: Tensor, cosines: Tensor) -> Tensor:
        """Add the retriever's (queries, classes) cosines to the logits, if frozen."""
        return logits + self.log_trust.exp() * cosines if self.frozen else logits

    def forward(
        self,
        classes: Sequence[Sequence[Window]],
        queries: Sequence[Window],
        names: Tensor | None = None,
    ) -> Tensor:
        """Match every query against every shot, giving (queries, classes) logits.

        Given the classes' (classes, width) `names`, the retriever's score is added.
        """
        shots = self.encoder.states([shot for members in classes for shot in members])
        support, prototypes = self.network.prepare(shots, lengths(classes)), None
        if names is not None:
            owners = Ragged(list(map(len, classes)), names.device).owner
            prototypes = normalize(names.index_add(0, owners, self.vectors(shots)), dim=1)

        def match(texts: TokenStates) -> Tensor:
            logits = self.network(texts, support)
            if prototypes is None:
                return logits
            return self.with_retriever(logits, self.vectors(texts) @ prototypes.T)

        if self.training:
            return match(self.encoder.states(queries))
        logits = torch.empty(len(queries), len(classes), device=self.encoder.device)
        for rows, texts in self._passes(queries, len(shots.states)):
            logits[rows] = match(texts)
        return logits

    def _passes(
        self, queries: Sequence[Window], shots: int
    ) -> Iterator[tuple[list[int], TokenStates]]:
        """Yield the encoded queries in batches that fit in memory, with their rows."""
        for rows in by_length(queries):
            texts = self.encoder.states([queries[i] for i in rows])
            pairs = shots * texts.states.shape[1]
            size = max(_PAIRS_A_PASS[self.encoder.device.type] // pairs, 1)
            for start in range(0, len(rows), size):
                span, longest = slice(start, start + size), len(queries[rows[start]])
                yield rows[span], TokenStates(*(part[span, :longest] for part in texts))


def as_shots(
    matcher: Matcher,
    labels: Sequence[str],
    names: Sequence[Window],
    positives: Sequence[Sequence[Window]],
    negatives: Sequence[Sequence[Window]],
) -> list[Shots]:
    """Make each label's head from its tokenised name and examples.

    As published, a name is read only if the label has no shot. A frozen matcher always reads it.
    """
    read = [
        [x] if matcher.frozen or not yes else [] for x, yes in zip(names, positives, strict=True)
    ]
    groups = [group for each in zip(read, positives, negatives, strict=True) for group in each]
    vectors = matcher.embed([window for group in groups for window in group]).cpu()
    parts = (part.numpy() for part in vectors.split([len(group) for group in groups]))
    return [
        Shots(label, next(parts), next(parts), next(parts), yes or [name])
        for label, name, yes in zip(labels, names, positives, strict=True)
    ]


def lengths(classes: Sequence[Sequence[Window]]) -> list[list[int]]:
    """Count the tokens of each shot of each class."""
    return [[len(shot) for shot in shots] for shots in classes]


def _mean(texts: TokenStates) -> Tensor:
    return texts.states.sum(1) / texts.present.sum(1, keepdim=True)


class Proto(nn.Module):
    """The prototypical network: the squared distance to the mean of each class's shots.

    Like `Matching`, it reads mean-pooled states and learns its temperature.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(16 / inputs)))

    def prepare(self, shots: TokenStates, lengths: Sequence[Sequence[int]]) -> Tensor:
        return Ragged(list(map(len, lengths)), shots.states.device).mean(_mean(shots))

    def forward(self, queries: TokenStates, prototypes: Tensor) -> Tensor:
        return -(_mean(queries)[:, None] - prototypes).square().sum(2) * self.log_scale.exp()


class Matching(nn.Module):
    """The matching network: attention over all shots by cosine, summed by class."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(16.0)))

    def prepare(
        self, shots: TokenStates, lengths: Sequence[Sequence[int]]
    ) -> tuple[Tensor, Ragged]:
        return normalize(_mean(shots), dim=1), Ragged(list(map(len, lengths)), shots.states.device)

    def forward(self, queries: TokenStates, support: tuple[Tensor, Ragged]) -> Tensor:
        shots, members = support
        attention = normalize(_mean(queries), dim=1) @ shots.T * self.log_scale.exp()
        return members.pad(attention, 1).masked_fill(~members.present, -torch.inf).logsumexp(2)


def _network(method: str, inputs: int) -> Mgimn | Proto | Matching:
    match method:
        case "proto":
            return Proto(inputs)
        case "matching":
            return Matching()
        case "mgimn-no-alignment":
            return Mgimn(inputs, ())
    return Mgimn(inputs, [level for level in LEVELS if method != f"mgimn-no-{level}"])
