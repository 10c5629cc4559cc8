"""Which items to ask a person about."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

_CERTAIN = 1e-12  # keeps the logits of 0 and 1 finite


def least_sure(scores: NDArray, threshold: float | None) -> NDArray[np.intp]:
    """Indices into one label's (items,) scores, from the item that it is least sure of.

    That is the nearest to its threshold, in logits, or to even odds if it has none.
    """
    logits = logit(np.clip(np.asarray(scores, np.float64), _CERTAIN, 1 - _CERTAIN))
    edge = 0 if threshold is None else logit(np.clip(threshold, _CERTAIN, 1 - _CERTAIN))
    return np.argsort(np.abs(logits - edge), kind="stable")
