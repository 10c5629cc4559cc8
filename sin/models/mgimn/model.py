"""MGIMN as served: retrieval-then-classify, with its own encoder as the retriever."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sin.content import Content
from sin.data.dataset import Dataset
from sin.device import full_precision
from sin.encoders import SentenceEncoder
from sin.encoders.base import as_text
from sin.folder import Config, stored
from sin.heads import Shots
from sin.labels import Evidence, label_id
from sin.models.groups.classes import Classes
from sin.models.groups.shots_model import Reader, ShotsModel
from sin.models.mgimn.matcher import (
    BACKGROUND,
    FROZEN,
    MAX_TOKENS,
    SHOTS,
    Matcher,
    Window,
    as_shots,
)
from sin.models.mgimn.rtc import Reranker
from sin.progress import Track, untracked


class MatchingModel(ShotsModel):
    """Gives a text at most one label, by matching it against each label's shots."""

    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        super().__init__(config, tensors, text_encoder)
        state = dict(tensors)
        del state["background"]
        self._past = self._by_past_label(
            [
                [[token for token in shot if token >= 0] for shot in shots if shot[0] >= 0]
                for shots in state.pop("past_tokens").tolist()
            ]
        )
        # A matcher that tunes its encoder loads weights into it, so it needs one of its own.
        encoder = text_encoder if config.method == FROZEN else copy.deepcopy(text_encoder)
        self.matcher = Matcher(config.method, encoder)
        self.matcher.load_state_dict(state)
        self.matcher.requires_grad_(False)

    @classmethod
    def of(
        cls,
        config: Config,
        matcher: Matcher,
        base: SentenceEncoder,
        data: Sequence[Dataset],
        seed: int,
    ) -> Self:
        """Make a model of a trained matcher, with a background and past shots from `data`.

        `base` is the encoder as it was before training.
        """
        rng, texts = np.random.default_rng(seed), [x for each in data for x in each.contents]
        sample = [texts[row] for row in rng.permutation(len(texts))[:BACKGROUND]]
        past = np.full((len(config.past_labels), SHOTS, MAX_TOKENS), -1, np.int32)
        for shots, label in zip(past, config.past_labels, strict=True):
            rows = rng.permutation(np.flatnonzero(data[0].with_labels([label]).truth))[:SHOTS]
            windows, _ = matcher.tokens([data[0].contents[row] for row in rows])
            for shot, window in zip(shots, windows, strict=False):
                shot[: len(window)] = window
        background = matcher.embed_texts(sample)
        tensors = stored({**matcher.state_dict(), "background": background})
        return cls(config, {**tensors, "past_tokens": torch.from_numpy(past)}, base)

    @full_precision()
    def embed(self, contents: Sequence[Content], track: Track = untracked) -> Tensor:
        return self.matcher.embed_texts(contents)

    def make_heads(self, evidence: Sequence[Evidence[Content]]) -> list[Shots]:
        def tokens(contents: Sequence[Content]) -> list[Window]:
            return list(self.matcher.tokens(contents)[0])

        labels = [label_id(each.name) for each in evidence]
        pairs = list(zip(labels, evidence, strict=True))
        return as_shots(
            self.matcher,
            [self.past_labels.get(label, each.name) for label, each in pairs],
            tokens([as_text(each.name, each.description) for each in evidence]),
            [(tokens(e.positives[:SHOTS]) + self._past.get(x, []))[:SHOTS] for x, e in pairs],
            [tokens(each.negatives) for each in evidence],
        )

    def _reader(self, heads: Sequence[Shots], classes: Classes) -> Reader:
        reranker = Reranker(self.matcher, [head.tokens for head in heads], classes.prototypes)

        def read(contents: Sequence[Content]) -> tuple[Tensor, Tensor, list[bool]]:
            queries, cut = self.matcher.tokens(contents)
            logits, items = reranker.logits(queries)
            return items, logits, cut

        return read
