"""Which items to ask a person about."""

import numpy as np
from numpy.typing import NDArray

from sin.folder import FORMAT
from sin.model import Model

_EVEN_ODDS = 0.5


def nearest_the_threshold(scores: NDArray, threshold: float) -> NDArray[np.intp]:
    return np.argsort(np.abs(scores - threshold), kind="stable")


def review_order(model: Model, scores: NDArray, threshold: float | None) -> NDArray[np.intp]:
    """Indices into one label's (items,) scores, in the order in which answers teach most.

    A model that learns from answers is asked at its threshold. There a yes lowers the threshold
    and a no raises it, so the questions follow it to where it belongs.

    Older models learn mostly from a no. One that was trained on the stream has the right threshold,
    and rejections there only cost recall: it is asked about the items that just miss the tag. Any
    other tends to tag too much, and is asked about those nearest to even odds, or to its threshold
    if that is higher.
    """
    scores = np.asarray(scores, np.float64)
    if model.config.format > FORMAT and not model.exclusive and threshold is not None:
        return nearest_the_threshold(scores, threshold)
    if model.past_labels and threshold is not None:
        return np.lexsort([np.abs(scores - threshold), scores >= threshold])
    return nearest_the_threshold(scores, max(threshold or 0, _EVEN_ODDS))
