"""What follows a few-shot head: the update from answers, the threshold, and rejections."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.labels import Evidence
from sin.models.feedback.answers import (
    ANSWER_FACTS,
    YES,
    Answered,
    AnswerRegression,
    HeadUpdate,
    Scored,
)
from sin.models.layers import perceptron

_FACTS = ANSWER_FACTS + 9
_RECALLS = (0.1, 0.3, 0.6)

_MARGIN = 0.3  # by which a rejected item ends below the threshold, in logits
_MOST_OVERRULED = 64
_SPARED = 0.95
_SLACK = 1e-3  # lets the same item be rejected twice


def threshold_facts(answer_facts: Tensor, background: Scored, positives: Scored) -> Tensor:
    """Compute the (labels, facts) that `Threshold` reads, from the final heads' logits.

    The first fact is the threshold that would be best in theory.
    """
    chances, order = background.logits.sigmoid().sort(dim=1, descending=True)
    shares = background.weights.gather(1, order) / background.weights.sum(1, keepdim=True)
    hits = (chances * shares).cumsum(1)
    rate = hits[:, -1:] + 1e-5
    # If scores are true probabilities, F1 is highest at a threshold of half that F1.
    best = (hits / (shares.cumsum(1) + rate)).amax(1).logit(eps=1e-3)
    mean = positives.mean(positives.logits)
    spread = (positives.mean((positives.logits - mean[:, None]).square()) + 0.1).sqrt()
    recall = positives.mean((2 * (positives.logits - best[:, None])).sigmoid())
    above = background.mean((2 * (background.logits - mean[:, None])).sigmoid()) + 1e-4
    facts = [best, rate[:, 0].log() / 2 + 2, (mean / 2).asinh(), spread.log(), 2 * recall - 1]
    own = torch.stack([*facts, above.log() / 2 + 2], dim=1)
    return torch.cat([own, (_quantiles(positives) / 2).asinh(), answer_facts], dim=1)


def _quantiles(positives: Scored) -> Tensor:
    """Find the (labels, 3) thresholds that would give these positives each of `_RECALLS`."""
    logits, order = positives.logits.sort(dim=1, descending=True)
    weights = positives.weights.gather(1, order)
    ranks = (weights.cumsum(1) - weights / 2) / weights.sum(1, keepdim=True).clamp(min=1e-6)
    near = (-30 * (ranks[:, None] - ranks.new_tensor(_RECALLS)[:, None]).square()).exp()
    shares = near * weights[:, None]
    return (shares * logits[:, None]).sum(2) / shares.sum(2).clamp(min=1e-12)


class Threshold(nn.Module):
    """The network that gives the logit from which a label is emitted. It is trained last."""

    def __init__(self, facts: int = _FACTS) -> None:
        super().__init__()
        self.theory = nn.Parameter(torch.tensor(0.5))
        self.bias = nn.Parameter(torch.tensor(-0.7))
        self.weigh = perceptron(facts, 1)

    def forward(self, facts: Tensor) -> Tensor:
        return self.theory * facts[:, 0] + self.bias + self.weigh(facts)[:, 0]


class ScoredExamples(NamedTuple):
    """Items under one label's few-shot head."""

    logits: Tensor  # (items,)
    views: Tensor  # (items, views)
    vectors: Tensor  # (items, width)


class Corrector(nn.Module):
    """The meta-learned weights that update a head from its answers and set its threshold."""

    def __init__(self, robust: bool = False) -> None:
        super().__init__()
        self.answers = AnswerRegression(robust)
        self.cutoff = Threshold()

    def forward(
        self, evidence: Evidence[Any], examples: ScoredExamples, background: Scored, vectors: Tensor
    ) -> tuple[HeadUpdate, Tensor]:
        """Compute one label's update, and its threshold as a logit.

        `vectors` are the background's: (background, width).
        """
        answered = Answered.of([evidence], [examples.logits], [examples.views])
        change = self.answers(answered, examples.vectors[None].double(), background, vectors[None])
        after = change.applied(answered.examples, change.direction @ examples.vectors.T)
        background = change.applied(background, change.direction @ vectors.T)
        positives = answered._replace(examples=after).only(YES)
        (threshold,) = self.cutoff(threshold_facts(answered.facts(), background, positives))
        return change, threshold


def can_overrule(evidence: Evidence[Any]) -> bool:
    """Tell whether there are so few negatives that each can be forced below the threshold.

    Among many rejections some are mistakes, which must not bend the head.
    """
    return 0 < len(evidence.negatives) <= _MOST_OVERRULED


def overruled(
    evidence: Evidence[Any], examples: ScoredExamples, change: HeadUpdate, threshold: Tensor
) -> HeadUpdate:
    """Extend the update so that every negative ends below the threshold."""
    yes, no = len(evidence.positives), len(evidence.negatives)
    rejected = ScoredExamples(*(part[yes : yes + no] for part in examples))
    return pushed_below(rejected, examples.vectors[:yes], change, threshold)


def pushed_below(
    rejected: ScoredExamples, positives: Tensor, change: HeadUpdate, threshold: Tensor
) -> HeadUpdate:
    """Extend the update so that every rejected item ends below the threshold.

    `positives` are (items, width) vectors. `threshold` is one logit, or one for each item.
    """
    logits, views, vectors = rejected
    scored = Scored(logits[None], views[None], torch.ones_like(logits)[None])
    excess = change.applied(scored, change.direction @ vectors.T).logits[0] - threshold + _MARGIN
    spared = normalize(positives.sum(0), dim=0, eps=1e-3)
    push = _least_push(vectors.double(), excess.double(), spared.double())
    return change._replace(direction=change.direction - push.float())


def _least_push(vectors: Tensor, excess: Tensor, spared: Tensor) -> Tensor:
    """Find the shortest direction whose product with each vector is at least its excess.

    One negative is weak evidence, so the regression often leaves its item tagged. Whoever rejected
    the tag does not expect to see it again. Length along `spared`, the positives' direction, costs
    more, so that the push falls on what sets the rejected items apart.
    """
    if not (excess > 0).any():
        return vectors.new_zeros(vectors.shape[1])
    from scipy.optimize import nnls  # slow to import, and seldom needed

    directions = vectors - _SPARED * (vectors @ spared)[:, None] * spared
    gram = (directions @ vectors.T).cpu()
    gram += torch.diag(gram.diagonal() * _SLACK + 1e-6)
    factor = torch.linalg.cholesky(gram)
    target = torch.linalg.solve_triangular(factor, excess.cpu()[:, None], upper=False)[:, 0]
    amounts, _ = nnls(factor.T.numpy(), target.numpy())
    return torch.from_numpy(amounts).to(vectors) @ directions
