"""Making a rejection stick.

One negative is weak evidence, so the learnt steps often leave its item tagged. Whoever rejected
the tag does not expect to see it again.
"""

import torch
from torch import Tensor

from sin.models.past_labels.space import ACTIVITY, Space
from sin.models.past_labels.tensors import Examples, Linear

_MARGIN = 0.3  # below the threshold, in logits
_RIDGE = 0.1
_SLACK = 1e-3  # lets the same item be rejected twice


def overrule(space: Space, negatives: Examples, head: Linear, thresholds: Tensor) -> Linear:
    """The change to each head that takes its negatives below its threshold, a (labels,) logit,
    and that moves the background's scores least."""
    if not negatives.present.any():
        return head
    items = negatives.items * negatives.present[..., None]
    blocks, ridge = space.split(items), items.new_tensor(_RIDGE)
    moves = [space.whiten(blocks[block], block, ridge) for block in range(ACTIVITY)]
    directions = torch.cat([*moves, torch.zeros_like(blocks[ACTIVITY])], dim=2).double()
    gram = directions @ items.double().mT
    gram = gram + torch.diag_embed(gram.diagonal(dim1=1, dim2=2) * _SLACK + 1e-6)
    excess = (head.example_logits(negatives) - thresholds[:, None] + _MARGIN).relu()
    amounts = torch.linalg.solve(gram, (excess * negatives.present).double())
    return head._replace(weights=head.weights - (amounts[:, None] @ directions)[:, 0].float())
