"""Audits: a label's precision and recall at every threshold, from a few answers and many scores.

`draw` picks the items to ask about, and `measure` turns the answers into a `Curve`. The answers
tell how often an item of a given score has the label. The stream's scores tell how many such items
there are. Both are uncertain, so every figure is a set of draws from a posterior.

`is_clearly_worse` audits a new model instead, with the labels' own examples as the answers.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from sin.content import Content
from sin.labels import Evidence, content_key, distinct
from sin.model import Model

TargetState = Literal["met", "unproven", "out of reach"]

FEWEST_ANSWERS = 5
WIDEST_RECALL = 0.6  # of an interval that still says something
_COVERAGE = 0.9
_PROPOSED, _DRAWS = 6000, 1000
_BANDS = 60  # of scores, narrowest at the top
# The prior, in logits: a shift and a slope of the model's own scores, and bends at fixed places.
_SHIFT, _SLOPE, _BEND = 1.3, 0.5, 0.45
_BENDS_AT = np.arange(-8.0, 8.0, 1.5)
_ERROR_PRIOR = (0.6, 14.0)  # a beta prior on the share of the surest items that lack the label
# The head has learnt more than those that scored the answers. In logits, the mean and the spread.
_GAIN, _GAIN_SPREAD = 0.2, 0.25
_SURE, _HOPELESS = 0.75, 0.15  # chances that a target holds
_FEWEST_TAGGED = 3  # items, for a threshold to be chosen
_MOST_NEEDED = 500

# Makes a head from the evidence, and gives the items' scores: zero where a rival label wins.
Scorer: TypeAlias = Callable[[Evidence[Content], Sequence[Content]], NDArray]

_UNTAGGED_SHARE = 0.25  # of the questions. They show what the label misses
_FOLDS = 5
_ANCHORS = 150

_COMPARED_FOLDS, _COMPARED_EXAMPLES = 3, 24  # the latter of each kind, for each label
_F1_MARGIN = 0.03
_FLOOD = 3  # times as many tags


class Range(NamedTuple):
    """An estimate, and a 90% interval for what the next stretch of as many items will show."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: NDArray, count: float) -> "Range":
        """Summarise posterior draws of a share of about `count` items."""
        count, mean = max(round(count), 1), float(draws.mean())
        shares = np.random.default_rng(0).binomial(count, draws.clip(0, 1)) / count
        low, high = np.quantile(shares, [(1 - _COVERAGE) / 2, (1 + _COVERAGE) / 2])
        return cls(mean, min(float(low), mean), max(float(high), mean))


class Choice(NamedTuple):
    """The threshold for a target. `needed` guesses how many more answers would settle it."""

    threshold: float
    standing: TargetState
    needed: int | None


class Curve:
    """A label's precision and recall at each of `thresholds`, which are in falling order.

    `shares` has the share of the stream that each threshold tags.
    """

    def __init__(
        self,
        stream: NDArray,
        scores: NDArray,
        answers: NDArray[np.bool_],
        weights: NDArray,
        cuts: Sequence[float] = (),
    ) -> None:
        """Fit the curve to the `stream`'s scores, and to the `scores` of the answered items.

        No head may have scored an item that it learnt from. `cuts` become thresholds too.
        """
        rng, ordered = np.random.default_rng(0), np.sort(stream)[::-1]
        ranks = np.geomspace(1, len(stream), _BANDS).round().astype(int) - 1
        self.thresholds = np.unique([*ordered[ranks], *cuts])[::-1]
        bands = np.searchsorted(-self.thresholds, -stream)
        counts = np.bincount(bands, minlength=len(self.thresholds))
        self._tagged, self.answers = counts.cumsum(), float(weights.sum())
        self.shares = self._tagged / len(stream)
        logits = np.bincount(bands, _logits(stream), len(counts)) / counts.clip(1)
        chances = _chances(logits, _logits(scores), answers, weights, rng)
        sizes = rng.gamma(counts, size=chances.shape)
        hits = (sizes * chances).cumsum(1)
        self._precisions = hits / sizes.cumsum(1).clip(1e-12)
        self._recalls, self._positives = hits / hits[:, -1:], float(hits[:, -1].mean())

    def tags_any(self, threshold: float) -> bool:
        return bool(self._tagged[self._place(threshold)]) and threshold <= self.thresholds[0]

    def precision(self, threshold: float) -> Range:
        place = self._place(threshold)
        return Range.of(self._precisions[:, place], self._tagged[place])

    def recall(self, threshold: float) -> Range:
        return Range.of(self._recalls[:, self._place(threshold)], self._positives)

    def choose(self, target: float, present: float = 0.0) -> Choice:
        """Pick the lowest threshold that probably holds a precision target, or the likeliest.

        It goes below the `present` one only to hold the target. Otherwise a stream that lacks the
        label for a while would draw it down to the unrelated items.
        """
        usable = (self._tagged >= min(_FEWEST_TAGGED, self._tagged[-1])) & (self.thresholds > 0)
        holds = (self._precisions >= target).mean(0) * usable
        for least in (_SURE, 0.5):
            if len(found := np.flatnonzero(holds >= least)):
                threshold = float(self.thresholds[found[-1]])
                break
        else:
            place = int((holds + 1e-3 * self._precisions.mean(0) * usable).argmax())
            threshold = max(float(self.thresholds[place]), present)
            if not usable[self._place(threshold)]:  # it tags too few to tell
                return Choice(threshold, "unproven", None)
        chance = float(holds.max())
        if chance >= _SURE:
            return Choice(threshold, "met", None)
        if chance < _HOPELESS:
            return Choice(threshold, "out of reach", None)
        return Choice(threshold, "unproven", self._needed(chance))

    def _needed(self, chance: float) -> int:
        """Guess how many more answers would settle the target, if they go on as they have.

        The logit of the chance grows about as the square root of their number.
        """
        growth = (logit(_SURE) / max(abs(logit(chance)), 0.5)) ** 2 - 1
        return min(10 * math.ceil(max(growth, 0.5) * self.answers / 10), _MOST_NEEDED)

    def _place(self, threshold: float) -> int:
        return max(int((self.thresholds >= threshold).sum()) - 1, 0)


def _logits(scores: NDArray) -> NDArray:
    return logit(np.clip(scores.astype(float), 1e-5, 1 - 1e-5))


def _chances(
    logits: NDArray, answered: NDArray, answers: NDArray, weights: NDArray, rng: np.random.Generator
) -> NDArray:
    """Draw the chance that an item of each logit has the label: (draws, logits).

    The draws come from the posterior, by importance sampling.
    """
    shifts = rng.normal(0, _SHIFT, (_PROPOSED, 1))
    slopes = rng.lognormal(0, _SLOPE, (_PROPOSED, 1))
    bends = rng.normal(0, _BEND, (_PROPOSED, len(_BENDS_AT)))
    ceilings = 1 - rng.beta(*_ERROR_PRIOR, (_PROPOSED, 1))

    def bent(x: NDArray, rows: NDArray | slice) -> NDArray:
        near = np.exp(-(((x - _BENDS_AT[:, None]) / 1.5) ** 2))
        return shifts[rows] + slopes[rows] * x + bends[rows] @ near

    yes = log_expit(bent(answered, slice(None))) + np.log(ceilings)
    fits = np.where(answers, yes, np.log1p(-np.exp(yes) * (1 - 1e-9))) @ weights
    odds = np.exp(fits - fits.max())
    rows = rng.choice(_PROPOSED, _DRAWS, p=odds / odds.sum())
    return ceilings[rows] * expit(bent(logits, rows) + rng.normal(_GAIN, _GAIN_SPREAD, (_DRAWS, 1)))


class AuditAnswer(NamedTuple):
    item: Content
    yes: bool
    weight: float = 1.0  # less, if the label or the stream has changed since


def draw(scores: NDArray, tagged: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.intp]:
    """Shuffle all indices so that any first few of them are a sample for an audit.

    Tagged items are equally likely. The others come less often, and mostly from near the top.
    """
    # An exponential race: each item arrives at its own rate, and the rates of each side add up to
    # that side's share of the questions.
    rates = np.where(tagged, 0.0, np.square(scores, dtype=float) + 1e-9)
    rates *= _UNTAGGED_SHARE / max(rates.sum(), 1e-9)
    rates[tagged] = (1 - _UNTAGGED_SHARE) / max(tagged.sum(), 1)
    return np.argsort(rng.exponential(size=len(scores)) / rates)


def measure(
    scorer: Scorer,
    evidence: Evidence[Content],
    answers: Sequence[AuditAnswer],
    stream: Sequence[Content],
    scores: NDArray,
    cuts: Sequence[float] = (),
) -> Curve:
    """Estimate the curve by cross-validation: each answer is scored by a head made without it.

    `evidence` includes the answers. `stream` holds recent items, and `scores` their scores under
    the head of all the evidence.
    """
    keys = list(map(content_key, stream))
    taught = {*map(content_key, evidence.examples), *(content_key(x.item) for x in answers)}
    fresh = [row for row in np.argsort(-scores, kind="stable") if keys[row] not in taught]
    anchors = fresh[:_ANCHORS]
    answers = sorted(answers, key=lambda answer: (answer.yes, content_key(answer.item)))
    held_out = np.zeros(len(answers))
    for fold in range(min(_FOLDS, len(answers))):
        items = [answer.item for answer in answers[fold::_FOLDS]]
        found = scorer(_without(evidence, items), [*items, *(stream[row] for row in anchors)])
        held_out[fold::_FOLDS] = _aligned(found[: len(items)], found[len(items) :], scores[anchors])
    unseen = dict(zip((content_key(answer.item) for answer in answers), held_out, strict=True))
    population = [*scores[fresh], *(unseen[key] for key in keys if key in unseen)]
    said, weights = np.array([x.yes for x in answers]), np.array([x.weight for x in answers])
    return Curve(np.array(population or held_out), held_out, said, weights, cuts)


def is_clearly_worse(
    new: Model, old: Model, evidence: Sequence[Evidence[Content]], stream: Sequence[Content]
) -> bool:
    """Tell whether a model tags worse than another, by more than the noise of so few examples.

    Each example is judged by heads that were made without it. The `stream` holds unlabelled items.
    """
    labels = [_abridged(each) for each in evidence if len(each.positives) > 1]
    if not labels:
        return False
    (new_counts, new_tags), (old_counts, old_tags) = (
        _cross_validate(model, labels, stream) for model in (new, old)
    )
    # Up to a constant, this is precision times recall on the stream.
    hits = (new_counts[:, 0].sum() + 1) / (old_counts[:, 0].sum() + 1)
    growth = (new_tags + _FEWEST_TAGGED) / (old_tags + _FEWEST_TAGGED)
    gain = hits**2 / growth
    if gain < 1 / _FLOOD and new_tags - old_tags > 0.1 * len(stream):
        return True
    draws = np.random.default_rng(0).poisson(size=(_DRAWS, len(new_counts)))  # a paired bootstrap
    new_f1, old_f1 = (
        2 * (draws @ x[:, 0]) / (draws @ x[:, 1]).clip(1) for x in (new_counts, old_counts)
    )
    return bool(gain < 1 and np.quantile(new_f1 - old_f1, (1 + _COVERAGE) / 2) < -_F1_MARGIN)


def _abridged(evidence: Evidence[Content]) -> Evidence[Content]:
    return evidence.mapped(lambda examples: distinct(examples)[:_COMPARED_EXAMPLES])


def _cross_validate(
    model: Model, labels: Sequence[Evidence[Content]], stream: Sequence[Content]
) -> tuple[NDArray, float]:
    """Tag the held-out examples and the stream, and return the mean number of the stream's tags.

    Before that comes (examples, 2): each one's right tags, and its tags and true labels together.
    """
    yeses = [set(map(content_key, each.positives)) for each in labels]
    examples = list({content_key(x): x for each in labels for x in each.examples}.values())
    counts, tags = [], []
    for fold in range(min(_COMPARED_FOLDS, len(examples))):
        held_out = examples[fold::_COMPARED_FOLDS]
        heads = model.adapt([_without(each, held_out) for each in labels])
        table = model.table(heads)
        columns = [table.labels.index(head.label) for head in heads]
        tagged = model.decisions([*held_out, *stream], table).emitted[:, columns]
        truth = np.array([[content_key(x) in yes for yes in yeses] for x in held_out])
        judged = tagged[: len(held_out)]
        counts.append(np.column_stack([(judged & truth).sum(1), judged.sum(1) + truth.sum(1)]))
        tags.append(tagged[len(held_out) :].sum())
    return np.vstack(counts), float(np.mean(tags))


def _without(evidence: Evidence[Content], items: Sequence[Content]) -> Evidence[Content]:
    keys = set(map(content_key, items))
    return evidence.mapped(lambda examples: [x for x in examples if content_key(x) not in keys])


def _aligned(scores: NDArray, anchors: NDArray, wanted: NDArray) -> NDArray:
    """Shift scores to the scale of the whole head, which gives the `anchors` the scores `wanted`.

    Otherwise leaving out a yes would lower its score, and leaving out a no would raise it.
    """
    if not (both := (anchors > 0) & (wanted > 0)).any():
        return scores
    theirs, ours, own = (logit(x.clip(1e-6, 1 - 1e-6)) for x in (anchors, wanted, scores))
    return expit(own + np.mean((ours - theirs)[both])) * (scores > 0)
