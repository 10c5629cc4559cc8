"""What a peer is asked to do, and the model that it does it with."""

import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from benchmarks.speed.peers.encoders import CUT, LogisticTagger, PeerEncoder, load
from sin.content import Content, Sparse

VARIABLE = "SPEED_JOB"
Message = dict[str, Any]
Answer = Callable[[list[Message]], list[Message]]
LabelScorer = Literal["sin", "echo"] | PeerEncoder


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
        answer = self._by_sin() if self.scorer == "sin" else self._by_regression(self.scorer)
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

    def _by_regression(self, encoder: PeerEncoder) -> Answer:
        shots = {name: [x["text"] for x in examples] for name, examples in self.shots.items()}
        names, tagger = (
            list(shots),
            LogisticTagger(load(encoder, self.model), shots, self.unlabelled),
        )

        def tags(scores: Any) -> list[Message]:
            found = np.flatnonzero(scores >= CUT)
            return [{"label": names[n], "score": float(scores[n])} for n in found]

        return lambda items: [
            {"id": item["id"], "tags": tags(scores)}
            for item, scores in zip(items, tagger.scores([x["text"] for x in items]), strict=True)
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
