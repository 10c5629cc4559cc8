"""The baseline that a user would write in an afternoon: cosine to the mean of the shots."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from sin.content import Content
from sin.data.dataset import Dataset
from sin.encoders import Encoder
from sin.evaluation.metrics import best_threshold

_TUNING_ITEMS = 4000


class Centroid:
    """Works on the model's own encoder.

    The threshold, and whether to centre the vectors first, are tuned for micro-F1 on the
    validation labels over training items.
    """

    def __init__(
        self, encoder: Encoder, train: Dataset, validation_shots: Mapping[str, Sequence[int]]
    ) -> None:
        self._encoder = encoder
        self._train = train
        shots = {row for rows in validation_shots.values() for row in rows}
        rows = [row for row in range(len(train.contents)) if row not in shots]
        tuning = train.with_items(rows[:: -(-len(rows) // _TUNING_ITEMS)])
        truth = tuning.with_labels(list(validation_shots)).truth
        items, means = self._encode(tuning.contents), self._means(validation_shots)
        trials = []
        for centre in (np.zeros_like(items[0]), items.mean(0)):
            scores = _cosines(items, means, centre)
            threshold = best_threshold(scores, truth)
            emitted = scores >= threshold
            trials.append(
                ((emitted & truth).sum() / (emitted.sum() + truth.sum()), centre, threshold)
            )
        _, self._centre, self._threshold = max(trials, key=lambda trial: trial[0])

    def tag(
        self, contents: Sequence[Content], shots: Mapping[str, Sequence[int]]
    ) -> NDArray[np.bool_]:
        """(items, labels) decisions for labels taught by these training rows."""
        return _cosines(self._encode(contents), self._means(shots), self._centre) >= self._threshold

    def _means(self, shots: Mapping[str, Sequence[int]]) -> NDArray[np.float32]:
        groups = ([self._train.contents[row] for row in rows] for rows in shots.values())
        return np.stack([self._encode(group).mean(0) for group in groups])

    def _encode(self, contents: Sequence[Content]) -> NDArray[np.float32]:
        return self._encoder.encode(contents)[0].cpu().numpy()


def _cosines(items: np.ndarray, means: np.ndarray, centre: np.ndarray) -> NDArray[np.float32]:
    return normalize(items - centre) @ normalize(means - centre).T
