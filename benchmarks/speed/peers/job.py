"""What a peer is asked to do, and the model that it does it with."""

import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from benchmarks.speed.peers.static import CUT, StaticTagger
from sin.content import Content, Sparse
from sin.defaults import DEFAULT_ENCODER

VARIABLE = "SPEED_JOB"
Message = dict[str, Any]
Answer = Callable[[list[Message]], list[Message]]
LabelScorer = Literal["sin", "centroids", "model2vec", "echo"]

_LEAST_COSINE = 0.5


class Job(BaseModel):
    """A peer's topics, model and labels."""

    broker: str
    group: str
    items: str
    predictions: str
    scorer: LabelScorer
    model: str
    shots: dict[str, list[Message]]
    unlabelled: list[str]

    @classmethod
    def given(cls) -> Self:
        return cls.model_validate_json(Path(os.environ[VARIABLE]).read_bytes())

    def answer(self) -> Answer:
        """Build the function that turns items into predictions."""
        if self.scorer == "echo":
            return lambda items: items
        ways = {"sin": self._by_sin, "centroids": self._by_centroids, "model2vec": self._by_static}
        answer = ways[self.scorer]()
        gc.freeze()  # as our worker does
        gc.set_threshold(20_000)
        return answer

    def _by_sin(self) -> Answer:
        tagger = taught(self.model, self.shots)

        def answer(items: list[Message]) -> list[Message]:
            results = tagger.tag(map(content, items))
            return [
                {"id": item["id"], "tags": [{"label": x, "score": p} for x, p in result.tags]}
                for item, result in zip(items, results, strict=True)
            ]

        return answer

    def _by_static(self) -> Answer:
        shots = {name: [x["text"] for x in examples] for name, examples in self.shots.items()}
        names, tagger = list(shots), StaticTagger(self.model, shots, self.unlabelled)

        def tags(scores: Any) -> list[Message]:
            found = np.flatnonzero(scores >= CUT)
            return [{"label": names[n], "score": float(scores[n])} for n in found]

        return lambda items: [
            {"id": item["id"], "tags": tags(scores)}
            for item, scores in zip(items, tagger.scores([x["text"] for x in items]), strict=True)
        ]

    def _by_centroids(self) -> Answer:
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(DEFAULT_ENCODER, device="cpu")

        def encode(items: list[Message]) -> Any:
            texts = [item["text"] for item in items]
            return encoder.encode(texts, normalize_embeddings=True, show_progress_bar=False)

        names = list(self.shots)
        centroids = np.stack([encode(self.shots[name]).mean(0) for name in names])
        centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)

        def tags(cosines: Any) -> list[Message]:
            near = np.flatnonzero(cosines >= _LEAST_COSINE)
            return [{"label": names[n], "score": float(cosines[n])} for n in near]

        return lambda items: [
            {"id": item["id"], "tags": tags(cosines)}
            for item, cosines in zip(items, encode(items) @ centroids.T, strict=True)
        ]


def content(item: Message) -> Content:
    return item["text"] if "text" in item else Sparse(**item["features"])


def taught(model: str, shots: dict[str, list[Message]]) -> Any:
    """Make a `Tagger` that has learnt these shots."""
    from sin import Tagger

    tagger = Tagger.load(model, device="cpu")
    for label, examples in shots.items():
        tagger.teach(label, map(content, examples))
    return tagger
