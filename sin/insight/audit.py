"""Drawing the items of an audit, and scoring its answers by heads that never saw them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from sin.content import Content
from sin.insight.accuracy import Curve
from sin.labels import Evidence, content_key

# Makes a head from the evidence, and gives the items' scores: zero where a rival label wins.
Judge: TypeAlias = Callable[[Evidence[Content], Sequence[Content]], NDArray]

_UNTAGGED_SHARE = 0.25  # of the questions. They show what the label misses
_FOLDS = 5
_ANCHORS = 150


class AuditAnswer(NamedTuple):
    item: Content
    yes: bool
    weight: float = 1.0  # less, if the label or the stream has changed since


def draw(scores: NDArray, tagged: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.intp]:
    """All indices in a random order, of which any beginning is a sample.

    Tagged items are equally likely. The others come less often, and mostly from near the top.
    """
    # An exponential race: each item arrives at its own rate, and the rates of each side add up to
    # that side's share of the questions.
    rates = np.where(tagged, 0.0, np.square(scores, dtype=float) + 1e-9)
    rates *= _UNTAGGED_SHARE / max(rates.sum(), 1e-9)
    rates[tagged] = (1 - _UNTAGGED_SHARE) / max(tagged.sum(), 1)
    return np.argsort(rng.exponential(size=len(scores)) / rates)


def measure(
    judge: Judge,
    evidence: Evidence[Content],
    answers: Sequence[AuditAnswer],
    stream: Sequence[Content],
    scores: NDArray,
    cuts: Sequence[float] = (),
) -> Curve:
    """`evidence` holds the answers too, and gives the `stream`, of recent items, its `scores`."""
    keys = list(map(content_key, stream))
    taught = {*map(content_key, evidence.examples), *(content_key(x.item) for x in answers)}
    fresh = [row for row in np.argsort(-scores, kind="stable") if keys[row] not in taught]
    anchors = fresh[:_ANCHORS]
    answers = sorted(answers, key=lambda answer: (answer.yes, content_key(answer.item)))
    held_out = np.zeros(len(answers))
    for fold in range(min(_FOLDS, len(answers))):
        items = [answer.item for answer in answers[fold::_FOLDS]]
        found = judge(_without(evidence, items), [*items, *(stream[row] for row in anchors)])
        held_out[fold::_FOLDS] = _aligned(found[: len(items)], found[len(items) :], scores[anchors])
    unseen = dict(zip((content_key(answer.item) for answer in answers), held_out, strict=True))
    population = [*scores[fresh], *(unseen[key] for key in keys if key in unseen)]
    said, weights = np.array([x.yes for x in answers]), np.array([x.weight for x in answers])
    return Curve(np.array(population or held_out), held_out, said, weights, cuts)


def _without(evidence: Evidence[Content], items: Sequence[Content]) -> Evidence[Content]:
    keys = set(map(content_key, items))
    groups = evidence.positives, evidence.negatives, evidence.passed_over
    yes, no, others = ([x for x in group if content_key(x) not in keys] for group in groups)
    return replace(evidence, positives=yes, negatives=no, passed_over=others)


def _aligned(scores: NDArray, anchors: NDArray, wanted: NDArray) -> NDArray:
    """On the scale of the whole head, which gives the `anchors` the scores `wanted`.

    Or leaving out a yes would lower its score, and leaving out a no would raise it.
    """
    if not (both := (anchors > 0) & (wanted > 0)).any():
        return scores
    theirs, ours, own = (logit(x.clip(1e-6, 1 - 1e-6)) for x in (anchors, wanted, scores))
    return expit(own + np.mean((ours - theirs)[both])) * (scores > 0)
