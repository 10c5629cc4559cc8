"""Which items to ask a person about."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sin.content import Content, is_blank
from sin.labels import content_key
from sin.model import Model

_EVEN_ODDS = 0.5


def nearest_the_threshold(scores: NDArray, threshold: float) -> NDArray[np.intp]:
    """Order the indices of scores by their distance from the threshold."""
    return np.argsort(np.abs(scores - threshold), kind="stable")


def review_order(model: Model, scores: NDArray, threshold: float | None) -> NDArray[np.intp]:
    """Order the indices of one label's (items,) scores by how much an answer would teach.

    A model that learns from answers is asked at its threshold. There a yes lowers the threshold and
    a no raises it, so the questions follow it to where it belongs.

    Older models learn mostly from a no. One that was trained on the stream has the right threshold,
    and rejections there only cost recall: it is asked about the items that just miss the tag. Any
    other tends to tag too much, and is asked about those nearest to even odds, or to its threshold
    if that is higher.
    """
    scores = np.asarray(scores, np.float64)
    keeps_best_tag = model.exclusive and bool(model.past_labels)
    if model.config.abilities.learns_from_answers and not keeps_best_tag and threshold is not None:
        return nearest_the_threshold(scores, threshold)
    if model.past_labels and threshold is not None:
        return np.lexsort([np.abs(scores - threshold), scores >= threshold])
    return nearest_the_threshold(scores, max(threshold or 0, _EVEN_ODDS))


def unanswered(
    order: Iterable[int], items: Sequence[Content], answered: Iterable[Content]
) -> Iterator[int]:
    """Yield the indices in `order` whose items are not blank, not `answered` and not repeats."""
    seen = set(map(content_key, answered))
    for index in order:
        if not is_blank(items[index]) and (key := content_key(items[index])) not in seen:
            seen.add(key)
            yield int(index)
