"""From items to prediction messages, for the worker and for `tag` alike."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sin.heads import Table
from sin.model import Model
from streamer.inputs.decoding import model_input
from topics.limits import MAX_TAGS
from topics.plain import PlainItem, PlainPrediction, PlainTag

DECIMALS = 6
UNREADABLE = "the encoder cannot read their script. builtin-multilingual reads most scripts"


def predict(
    model: Model,
    table: Table,
    items: Sequence[PlainItem],
    *,
    scores: bool = False,
    max_tags: int = MAX_TAGS,
) -> Iterator[PlainPrediction]:
    """Tag the items, and yield one prediction for each, in order."""
    inputs = [model_input(item, model) for item in items]
    for first, decisions in model.decide(inputs, table):
        found = decisions.by_item(table.labels, scores, PlainTag, _rounded)
        rows = slice(first, first + len(decisions.cut))
        flags = model.find_unreadable(inputs[rows], decisions)
        for item, (tags, every, cut), unreadable in zip(items[rows], found, flags, strict=True):
            yield PlainPrediction(
                item.id, tags[:max_tags], model.fingerprint, item.meta, every, cut, unreadable
            )


def _rounded(scores: NDArray[np.float32]) -> list[float]:
    return scores.astype(float).round(DECIMALS).tolist()
