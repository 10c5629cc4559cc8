"""Which items to ask a person about."""

import numpy as np
from numpy.typing import NDArray

_EVEN_ODDS = 0.5


def least_sure(scores: NDArray, threshold: float | None) -> NDArray[np.intp]:
    """Indices into one label's (items,) scores, from the nearest to even odds.

    A rare label's threshold is far lower, and the items around it teach less: nearly all get a no.
    A threshold above even odds takes their place, since that is where tags are won and lost.
    """
    doubt = max(threshold or 0, _EVEN_ODDS)
    return np.argsort(np.abs(np.asarray(scores, np.float64) - doubt), kind="stable")
