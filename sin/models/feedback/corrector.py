"""All that follows a few-shot head: learning from answers, the threshold, and rejections."""

from typing import Any, NamedTuple

import torch
from scipy.optimize import nnls
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.labels import Evidence
from sin.models.feedback.answers import YES, Answered, AnswerRegression, HeadUpdate, Scored
from sin.models.feedback.threshold import Threshold, threshold_facts

_MARGIN = 0.3  # by which a rejected item ends below the threshold, in logits
_MOST_OVERRULED = 64
_SPARED = 0.95
_SLACK = 1e-3  # lets the same item be rejected twice


class Placed(NamedTuple):
    """Items under one label's few-shot head."""

    logits: Tensor  # (items,)
    views: Tensor  # (items, views)
    vectors: Tensor  # (items, width)


class Corrector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.answers = AnswerRegression()
        self.cutoff = Threshold()

    def forward(
        self, evidence: Evidence[Any], examples: Placed, background: Scored, vectors: Tensor
    ) -> tuple[HeadUpdate, Tensor]:
        """One label's change and threshold, a logit. `vectors` are the background's."""
        answered = Answered.of([evidence], [examples.logits], [examples.views])
        change = self.answers(
            answered, examples.vectors[None].double(), background, vectors[None].double()
        )
        after = change.applied(answered.examples, change.direction @ examples.vectors.T)
        background = change.applied(background, change.direction @ vectors.T)
        positives = answered._replace(examples=after).only(YES)
        (threshold,) = self.cutoff(threshold_facts(answered.facts(), background, positives))
        return change, threshold


def can_overrule(evidence: Evidence[Any]) -> bool:
    """Among more rejections than a few, some are mistakes, which must not bend the head."""
    return 0 < len(evidence.negatives) <= _MOST_OVERRULED


def overruled(
    evidence: Evidence[Any], examples: Placed, change: HeadUpdate, threshold: Tensor
) -> HeadUpdate:
    """The change with which every negative ends below the threshold."""
    yes, no = len(evidence.positives), len(evidence.negatives)
    rejected = Placed(*(part[yes : yes + no] for part in examples))
    return pushed_below(rejected, examples.vectors[:yes], change, threshold)


def pushed_below(
    rejected: Placed, positives: Tensor, change: HeadUpdate, threshold: Tensor
) -> HeadUpdate:
    """`positives` are (items, width) vectors. `threshold` is one logit, or one for each item."""
    logits, views, vectors = rejected
    scored = Scored(logits[None], views[None], torch.ones_like(logits)[None])
    excess = change.applied(scored, change.direction @ vectors.T).logits[0] - threshold + _MARGIN
    spared = normalize(positives.sum(0), dim=0, eps=1e-3)
    push = _least_push(vectors.double(), excess.double(), spared.double())
    return change._replace(direction=change.direction - push.float())


def _least_push(vectors: Tensor, excess: Tensor, spared: Tensor) -> Tensor:
    """The shortest direction whose product with each vector is at least its excess.

    One negative is weak evidence, so the regression often leaves its item tagged. Whoever rejected
    the tag does not expect to see it again. Length along `spared`, the positives' direction, costs
    more, so that the push falls on what sets the rejected items apart.
    """
    directions = vectors - _SPARED * (vectors @ spared)[:, None] * spared
    gram = (directions @ vectors.T).cpu()
    gram += torch.diag(gram.diagonal() * _SLACK + 1e-6)
    factor = torch.linalg.cholesky(gram)
    target = torch.linalg.solve_triangular(factor, excess.cpu()[:, None], upper=False)[:, 0]
    amounts, _ = nnls(factor.T.numpy(), target.numpy())
    return torch.from_numpy(amounts).to(vectors) @ directions
