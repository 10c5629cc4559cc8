"""What a method is given, and what it returns."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sin.evaluation.protocols import Task


class Scores(NamedTuple):
    """One task's (queries, labels) results."""

    values: NDArray[np.floating]
    # A method without a rule of its own gets one threshold, tuned on the validation labels.
    emitted: NDArray[np.bool_] | None = None

    @property
    def decisions(self) -> NDArray[np.bool_]:
        """On single-label data, a method without a rule always gives its best label."""
        if self.emitted is None:
            return self.values.argmax(1)[:, None] == np.arange(self.values.shape[1])
        return self.emitted


class Method(Protocol):
    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        """A query's scores depend on its task's lessons, and on no other query or task."""
