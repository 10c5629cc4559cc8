"""From items to prediction messages, for the worker and for `tag` alike."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sin.heads import Table
from sin.model import Model
from streamer.core.intake import model_input
from topics.limits import MAX_TAGS
from topics.plain import PlainItem, PlainPrediction, PlainTag

DECIMALS = 6


def predict(
    model: Model, table: Table, items: Sequence[PlainItem], *, scores: bool = False
) -> Iterator[PlainPrediction]:
    labels, inputs = table.labels, [model_input(item, model) for item in items]
    for first, decisions in model.decide(inputs, table):
        fired = decisions.fired()
        names = map(labels.__getitem__, fired.columns.tolist())
        tags = list(map(PlainTag, names, _rounded(fired.scores)))
        for row, (start, end) in enumerate(fired.spans):
            item, best = items[first + row], tags[start:end][:MAX_TAGS]
            every = (
                dict(zip(labels, _rounded(decisions.scores[row]), strict=True)) if scores else None
            )
            yield PlainPrediction(
                item.id, best, model.fingerprint, item.meta, every, decisions.cut[row]
            )


def _rounded(scores: NDArray[np.float32]) -> list[float]:
    return scores.astype(float).round(DECIMALS).tolist()
