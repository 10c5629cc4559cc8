"""MGIMN and the other matching networks, which choose one of a task's labels for a text."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from sin.content import Content
from sin.data.dataset import LabelSplit
from sin.defaults import BERT_TINY, DEFAULT_ENCODER
from sin.encoders import load_encoder
from sin.encoders.base import as_text
from sin.evaluation.methods.models import cache_key
from sin.evaluation.protocols import Method, Pool, Scores, Task, arrival_order
from sin.evaluation.request import RTC
from sin.folder import check_writable, stored
from sin.model import Model
from sin.models.groups.classes import Classes, unrelated_cosine
from sin.models.mgimn.matcher import BACKGROUND, FROZEN, Matcher, as_shots
from sin.models.mgimn.model import MatchingModel
from sin.models.mgimn.rtc import Bm25, Reranker
from sin.models.mgimn.training import MatcherRecipe, train_matcher
from sin.progress import Track

log = logging.getLogger(__name__)

_TRAINING_CODE = ("encoders/*.py", "models/mgimn/*.py")

# (each class's texts, the queries) -> (queries, classes)
Retriever = Callable[[list[list[str]], list[str]], Tensor]


class MatchAll:
    """Match every query against every shot."""

    def __init__(self, matcher: Matcher, contents: Sequence[Content]) -> None:
        self._matcher, self._texts = matcher, cast(Sequence[str], contents)

    @torch.no_grad()
    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        return [
            self._scores(
                task.labels,
                [[self._texts[row] for row in lesson.positives] for lesson in task.lessons],
                [self._texts[row] for row in task.queries],
            )
            for task in tasks
        ]

    def _scores(self, labels: list[str], classes: list[list[str]], queries: list[str]) -> Scores:
        shots = [self._matcher.tokens(texts)[0] for texts in classes]
        return Scores(
            self._matcher(shots, self._matcher.tokens(queries)[0]).softmax(1).cpu().numpy()
        )


class RetrieveThenMatch(MatchAll):
    """Retrieve a few labels, then match only their shots.

    Without a `retriever` it works as it is served, and may choose no label.
    """

    def __init__(
        self,
        matcher: Matcher,
        contents: Sequence[Content],
        background: Tensor,
        retriever: Retriever | None = None,
    ) -> None:
        super().__init__(matcher, contents)
        self._unrelated, self._retriever = unrelated_cosine(background), retriever

    def _scores(self, labels: list[str], classes: list[list[str]], queries: list[str]) -> Scores:
        matcher, device = self._matcher, self._matcher.encoder.device
        names, *shots = (matcher.tokens(x)[0] for x in (list(map(as_text, labels)), *classes))
        known = Classes(
            as_shots(matcher, labels, names, shots, [()] * len(labels)), self._unrelated, device
        )
        ranking = self._retriever(classes, queries) if self._retriever else None
        reranker = Reranker(matcher, shots, known.prototypes)
        logits, vectors = reranker.logits(matcher.tokens(queries)[0], ranking)
        if self._retriever:
            return Scores(logits.softmax(1).cpu().numpy())
        values, emitted = known.choose(vectors, logits)
        return Scores(values, emitted & np.array([[bool(text.strip())] for text in queries]))


def by_words(classes: list[list[str]], queries: list[str]) -> Tensor:
    """Rank the classes for each query by BM25."""
    return Bm25(classes).scores(queries)


def by_encoder(matcher: Matcher) -> Retriever:
    """Make a retriever that ranks by the cosine to the mean of each class's shots."""

    def retrieve(classes: list[list[str]], queries: list[str]) -> Tensor:
        sums = torch.stack([matcher.embed_texts(texts).sum(0) for texts in classes])
        return matcher.embed_texts(queries) @ torch.nn.functional.normalize(sums, dim=1).T

    return retrieve


@dataclass
class Matchers:
    """Builds the matchers of one label split. Each is trained at first use, and cached.

    `model`, if it is a matcher, is used in place of training its method.
    """

    pool: Pool
    split: LabelSplit
    encoder: str | None
    device: torch.device
    model: Model | None
    cache: Path
    regimen: MatcherRecipe
    track: Track
    _trained: dict[str, Matcher] = field(default_factory=dict)

    def method(self, name: str) -> Method:
        matcher, contents = self._matcher("mgimn" if name in RTC else name), self.pool.data.contents
        if name not in (*RTC, FROZEN):
            return MatchAll(matcher, contents)
        if isinstance(self.model, MatchingModel) and matcher is self.model.matcher:
            background = self.model.tensors["background"]
        else:
            sample = [
                contents[row] for row in arrival_order(self.pool, self.split.seed)[:BACKGROUND]
            ]
            background = matcher.embed_texts(sample)
        if name == "rtc-encoder":
            untuned = load_encoder(matcher.encoder.source, self.device, compiled=False)
            return RetrieveThenMatch(
                matcher, contents, background, by_encoder(Matcher("proto", untuned))
            )
        return RetrieveThenMatch(
            matcher, contents, background, by_words if name == "rtc-bm25" else None
        )

    def _matcher(self, method: str) -> Matcher:
        if isinstance(self.model, MatchingModel) and self.model.config.method == method:
            return self.model.matcher
        if method not in self._trained:
            self._trained[method] = self._load_or_train(method)
        return self._trained[method]

    def _load_or_train(self, method: str) -> Matcher:
        source = self.encoder or (DEFAULT_ENCODER if method == FROZEN else BERT_TINY)
        encoder, split = load_encoder(source, self.device, compiled=False), self.split
        train = self.pool.data.with_items(self.pool.train_rows)
        facts = method, split, self.regimen, encoder.digest
        path = self.cache / f"{method}-{cache_key(train, facts, _TRAINING_CODE)}.safetensors"
        if path.exists():
            log.info("Split %d: using %s", split.seed, path)
        else:
            check_writable(self.cache / method)
            past, validation = ([train.with_labels(x)] for x in (split.past, split.validation))
            trained = train_matcher(
                method, encoder, past, validation, self.regimen, split.seed, self.track
            )
            save_file(stored(trained.state_dict()), path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        matcher = Matcher(method, encoder)
        matcher.load_state_dict(load_file(path))
        return matcher.requires_grad_(False)
