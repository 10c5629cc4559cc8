"""The inner loop: meta-learned gradient steps on a label's head, and on nothing else.

Each loss is a cross-entropy, and each step is whitened by the background's covariance. The
gradients are written out, so meta-training differentiates through them (second order) and serving
needs no autograd.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from sin.models.past_labels.space import ACTIVITY, ACTIVITY_WIDTH, Space
from sin.models.past_labels.tensors import Examples, Linear, Support

STEPS = 2
_DAMPING = 10  # the weight of a kind of example grows with its number, and levels off beyond this
_MARGIN = 0.3  # below the threshold, in logits
_OVERRULE_RIDGE = 0.1
_SLACK = 1e-3  # lets the same item be rejected twice


class _Step(nn.Module):
    """Turns a direction of descent into a move, with a size and a ridge for each block."""

    def __init__(self) -> None:
        super().__init__()
        self.log_size = nn.Parameter(torch.full((ACTIVITY,), 2.0))
        self.log_ridge = nn.Parameter(torch.zeros(ACTIVITY))

    def forward(self, space: Space, descent: Tensor) -> Tensor:
        """Turn a (labels, width) direction into the change to the weights."""
        moves = [
            space.whiten(part, block, self.log_ridge[block].exp())
            * (self.log_size[block].exp() / part.shape[1])
            for block, part in enumerate(space.split(descent)[:ACTIVITY])
        ]
        return pad(torch.cat(moves, dim=1), (0, ACTIVITY_WIDTH))


def _errors(head: Linear, examples: Examples, target: float) -> Tensor:
    error = target - head.example_logits(examples).sigmoid()
    return error * examples.present / (examples.number[:, None] + _DAMPING)


class FitSteps(nn.Module):
    """Steps towards the positives.

    The background stands in for the negatives that nobody gives: it takes as much weight as the
    positives do, spread over the items on which the head fires.
    """

    def __init__(self) -> None:
        super().__init__()
        self.step = _Step()

    def forward(self, space: Space, support: Support, head: Linear) -> Linear:
        for _ in range(STEPS):
            move = self.step(space, self.descent(space.background, support, head))
            head = head._replace(weights=head.weights + move)
        return head

    def descent(self, background: Tensor, support: Support, head: Linear) -> Tensor:
        """Compute the loss's (labels, width) negative gradient; zero without positives."""
        errors = _errors(head, support.positives, 1.0)
        firing = logsigmoid(head.logits(background)).softmax(0).T
        balance = errors.sum(1, keepdim=True) * (firing @ background)
        return support.positives.weighted_sum(errors) - balance


class CorrectionSteps(nn.Module):
    """Steps away from the negatives. They follow the scaling, so that it cannot undo them.

    The head turns about a pivot on the way from the background to the positives. A negative
    therefore lowers the items like it, and spares those that are more like the positives.
    """

    def __init__(self) -> None:
        super().__init__()
        self.step = _Step()
        self.logit_pivot = nn.Parameter(torch.zeros(()))
        self.log_passed_over = nn.Parameter(torch.zeros(()))  # its weight beside a negative's

    def forward(self, space: Space, support: Support, head: Linear) -> Linear:
        pivot = support.positives.centroid() * self.logit_pivot.sigmoid()
        for _ in range(STEPS):
            move = self.step(space, self.descent(support, head, pivot))
            head = Linear(head.weights + move, head.bias - (move * pivot).sum(1), head.mention)
        return head

    def descent(self, support: Support, head: Linear, pivot: Tensor) -> Tensor:
        """Compute the (labels, width) negative gradient, with the logit at `pivot` fixed."""

        def away_from(examples: Examples) -> Tensor:
            errors = _errors(head, examples, 0.0)
            return examples.weighted_sum(errors) - errors.sum(1, keepdim=True) * pivot

        passed_over = self.log_passed_over.exp() * away_from(support.passed_over)
        return away_from(support.negatives) + passed_over


def overrule(space: Space, negatives: Examples, head: Linear, thresholds: Tensor) -> Linear:
    """Push each head's negatives below its threshold, moving the background's scores least.

    `thresholds` are (labels,) logits. One negative is weak evidence, so the learnt steps often
    leave its item tagged, but whoever rejected the tag does not expect to see it again.
    """
    if not negatives.present.any():
        return head
    items = negatives.items * negatives.present[..., None]
    blocks, ridge = space.split(items), items.new_tensor(_OVERRULE_RIDGE)
    moves = [space.whiten(blocks[block], block, ridge) for block in range(ACTIVITY)]
    directions = torch.cat([*moves, torch.zeros_like(blocks[ACTIVITY])], dim=2).double()
    gram = directions @ items.double().mT
    gram = gram + torch.diag_embed(gram.diagonal(dim1=1, dim2=2) * _SLACK + 1e-6)
    excess = (head.example_logits(negatives) - thresholds[:, None] + _MARGIN).relu()
    amounts = torch.linalg.solve(gram, (excess * negatives.present).double())
    return head._replace(weights=head.weights - (amounts[:, None] @ directions)[:, 0].float())
