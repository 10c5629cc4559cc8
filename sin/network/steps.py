"""The inner loop: meta-learned gradient steps on a label's head, and on nothing else."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sin.network.space import Space
from sin.network.tensors import Examples, Linear, Support

STEPS = 2


class GradientSteps(nn.Module):
    """Descends the cross-entropy of the examples, whitened by the background's covariance.

    The background stands in for the negatives that nobody gives: it takes as much weight as the
    positives do, spread over the items on which the head fires. The gradient is written out, so
    meta-training differentiates through it (second order) and serving needs no autograd.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_step = nn.Parameter(torch.full((3,), -1.0))  # a size for each block
        self.log_ridge = nn.Parameter(torch.zeros(3))
        self.log_weight = nn.Parameter(torch.tensor([0.0, 1.0, 0.0]))  # for each kind of example

    def forward(self, space: Space, background: Tensor, support: Support, head: Linear) -> Linear:
        for _ in range(STEPS):
            descent = self.descent(background, support, head)
            blocks = descent[:, : sum(space.widths)].split(space.widths, dim=1)
            moves = [
                space.whiten(part, block, self.log_ridge[block].exp())
                * (self.log_step[block].exp() * 10 / part.shape[1])
                for block, part in enumerate(blocks)
            ]
            move = pad(torch.cat(moves, dim=1), (0, descent.shape[1] - sum(space.widths)))
            head = head._replace(weights=head.weights + move)
        return head

    def descent(self, background: Tensor, support: Support, head: Linear) -> Tensor:
        """(labels, width): the negative gradient of the weighted loss; zero without examples."""
        weight = self.log_weight.exp()

        def errors(examples: Examples, target: float) -> Tensor:
            error = target - head.example_logits(examples).sigmoid()
            return error * examples.present / (examples.number[:, None] + 10)

        wanted = errors(support.positives, 1.0)
        firing = torch.nn.functional.logsigmoid(head.logits(background)).softmax(0).T
        balance = wanted.sum(1, keepdim=True) * (firing @ background)
        return (
            weight[0] * (support.positives.weighted_sum(wanted) - balance)
            + weight[1] * support.negatives.weighted_sum(errors(support.negatives, 0.0))
            + weight[2] * support.passed_over.weighted_sum(errors(support.passed_over, 0.0))
        )
