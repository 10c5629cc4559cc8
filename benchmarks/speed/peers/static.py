"""model2vec, with a logistic regression for each label."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sin.defaults import DEFAULT_ENCODER

CUT = 0.5


def distil(folder: Path) -> None:
    """Distil our default encoder into a static one, with the library's settings."""
    from model2vec.distill import distill

    distill(DEFAULT_ENCODER, device="cpu").save_pretrained(folder)


class StaticTagger:
    """Each label's examples against the unlabelled texts. All heads are one matrix."""

    def __init__(
        self, folder: str, shots: Mapping[str, Sequence[str]], unlabelled: Sequence[str]
    ) -> None:
        from model2vec import StaticModel
        from sklearn.linear_model import LogisticRegression

        self._model = StaticModel.from_pretrained(folder)
        others, heads = self._model.encode(unlabelled), []
        for examples in shots.values():
            vectors = np.vstack([self._model.encode(examples), others])
            truth = np.arange(len(vectors)) < len(examples)
            heads.append(LogisticRegression(class_weight="balanced").fit(vectors, truth))
        self._weights = np.vstack([x.coef_ for x in heads]).T.astype(np.float32)
        self._bias = np.concatenate([x.intercept_ for x in heads]).astype(np.float32)

    def scores(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Compute the (texts, labels) probabilities."""
        return expit(self._model.encode(texts) @ self._weights + self._bias)
