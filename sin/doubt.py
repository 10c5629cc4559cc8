"""How far the rest of the evidence bears out each yes or no. All of it works on plain arrays.

What was `said` of an item is given as log odds: above zero for a yes, and far from zero if sure.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

PERSON = 3.0  # the log odds that a person's answer is right
ROUNDS = 3  # of scoring, each of which discounts the answers that the last one doubted
_RIDGE = 4.0
_STEPS = 20
_MOST_LOPSIDED = 3.0  # the most that many noes raise the odds against a yes
_RIVALRY = 0.7  # how far an item's fit to other labels counts against its own
_CAUTION = 1.0  # how much few yeses widen the variance of the scores
# The weights of the held-out score, of a constant and of a head's logit, and how firmly each holds.
_USUAL, _FIRMNESS = np.array([0.7, -1.0, 0.6]), np.array([4.0, 1.5, 4.0])


class HeldOut:
    """A ridge regression that scores each of some (items, width) vectors as if it were left out."""

    def __init__(self, vectors: NDArray) -> None:
        centred = vectors - vectors.mean(0, dtype=np.float64)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6
        is_wide = len(centred) < centred.shape[1]
        sizes, axes = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
        along = axes * np.sqrt(sizes.clip(0)) if is_wide else centred @ axes
        self._factor = along / np.sqrt(sizes + _RIDGE)
        self._own = np.square(self._factor).sum(1, keepdims=True)

    def scores(self, targets: NDArray) -> NDArray:
        """Predict each row of the (items, labels) targets from the others."""
        targets = targets - targets.mean(0)
        return (self._factor @ (self._factor.T @ targets) - self._own * targets) / (1 - self._own)


def held_out_logits(vectors: NDArray, said: NDArray, is_name: NDArray) -> NDArray:
    """Give the log odds of a yes for each item and label, from all that was said of other items.

    All but the vectors are (items, labels). `said` is zero where nothing was, which counts as a no.
    `is_name` marks a label's name among the items.
    """
    regression, is_yes, is_no = HeldOut(vectors), said > 0, said < 0
    yes, no = is_yes.sum(0).clip(1), is_no.sum(0)
    # Unsaid noes stand in only as far as there are too few others.
    weights = np.where(said == 0, np.maximum(yes - no, 1) / len(said), 1.0) * ~is_name
    # Among many noes few are missed yeses, and slips make a larger share of the yeses.
    ratio = yes / np.maximum(no, yes)
    odds = np.log(
        np.select([is_yes, is_no], [ratio.clip(1 / _MOST_LOPSIDED), ratio], yes / len(said))
    )
    said = np.where(said == 0, -PERSON, said)
    chances = expit(said + odds)
    for _ in range(ROUNDS):
        scores = regression.scores(np.maximum(chances, is_name))
        logits = _likelihood_ratios(scores, weights * chances, weights * (1 - chances))
        chances = expit(logits + odds + said)
    # An item that fits a label which it was not given is likelier to have got the wrong one.
    together = is_yes.T.astype(float) @ is_yes > 0
    rivals = (np.exp(logits.clip(max=30)) * ~is_yes) @ ~together / np.maximum((~together).sum(0), 1)
    return logits + odds - _RIVALRY * np.log1p(rivals) * is_yes


def _likelihood_ratios(scores: NDArray, yes: NDArray, no: NDArray) -> NDArray:
    """Turn (items, labels) scores into logs of how much likelier they are for a yes than for a no.

    The scores of each side, by its weights, are taken for normal. Both have one variance, which few
    yeses leave wide.
    """
    yes, no = yes + 1e-9, no + 1e-9  # a side may be empty
    high, low = (np.average(scores, 0, side) for side in (yes, no))
    spreads = (np.average((scores - x) ** 2, 0, side) for x, side in ((high, yes), (low, no)))
    gap = np.maximum(high - low, 0)
    variance = sum(spreads) / 2 + _CAUTION * gap**2 / (yes.sum(0) + 1) + 1e-12
    return gap * (scores - (high + low) / 2) / variance


def fitted_logits(
    features: NDArray, said: NDArray, weights: NDArray, usual: NDArray, firmness: NDArray
) -> NDArray:
    """Fit a logistic regression to answers that may be wrong, and return its (items,) logits.

    `features` are (items, features). Their coefficients have a normal prior, of the mean `usual`
    and the precision `firmness`.
    """
    found = usual.copy()
    for _ in range(_STEPS):
        chances = expit(logits := features @ found)
        ascent = features.T @ (weights * (expit(logits + said) - chances))
        curvature = (features.T * weights * chances * (1 - chances)) @ features + np.diag(firmness)
        found += np.linalg.solve(curvature, ascent - firmness * (found - usual)).clip(-1, 1)
    return features @ found


def chances_of_yes(vectors: NDArray, known: NDArray, said: NDArray, logits: NDArray) -> NDArray:
    """Estimate, for each of a teacher's answers, the chance that the truth is yes.

    `vectors` are those of people's examples, of which the truth is `known`, and then those of the
    answers. `logits` are the answers' under a head that only people taught, less its threshold.
    """
    regression, chances, ones = HeldOut(vectors), expit(said), np.ones(len(said))
    for _ in range(ROUNDS):
        scores = regression.scores(np.r_[known, chances][:, None])[len(known) :, 0]
        features = np.c_[(scores - scores.mean()) / (scores.std() + 1e-6), ones, logits]
        chances = expit(fitted_logits(features, said, ones, _USUAL, _FIRMNESS) + said)
    return chances
