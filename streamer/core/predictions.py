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
    for first, decisions in model.decide([model_input(item, model) for item in items], table):
        found = decisions.by_item(table.labels, scores, PlainTag, _rounded)
        for row, (tags, every, cut) in enumerate(found, first):
            item = items[row]
            yield PlainPrediction(
                item.id, tags[:MAX_TAGS], model.fingerprint, item.meta, every, cut
            )


def _rounded(scores: NDArray[np.float32]) -> list[float]:
    return scores.astype(float).round(DECIMALS).tolist()
