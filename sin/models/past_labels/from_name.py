"""The head of a label that has a name, perhaps a description, and no example."""

import torch
from torch import Tensor, nn

from sin.models.past_labels.space import FEATURES, INPUT, LOGITS, PAST, Space
from sin.models.past_labels.tensors import Linear

_CLUES = 5
_SHARPNESS = 12.0


class FromName(nn.Module):
    """A logistic regression on what the name suggests, and on its mention."""

    weights: Tensor
    bias: Tensor
    threshold: Tensor  # a logit

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(_CLUES + 1))
        self.register_buffer("bias", torch.zeros(()))
        self.register_buffer("threshold", torch.zeros(()))

    def forward(self, space: Space, names: Tensor) -> Linear:
        vectors, offsets = clues(space, names)
        mix, mention = self.weights[:_CLUES], self.weights[_CLUES]
        weights = torch.einsum("c,clw->lw", mix, vectors)
        return Linear(weights, mix @ offsets + self.bias, mention.repeat(len(names)))


def clues(space: Space, names: Tensor) -> tuple[Tensor, Tensor]:
    """(clues, labels, width) weights and (clues, labels) biases.

    The first is the plain cosine to the name. The others are standardised on the background.
    """
    centred = space.extractor.label_vectors(names)
    cosine = space.cosine_heads(names)
    by_block = {
        INPUT: space.split(space.cosine_heads(centred)[0])[INPUT],
        PAST: (centred @ space.extractor.past_vectors.T * _SHARPNESS).softmax(1),
        LOGITS: centred @ space.name_regression,
        FEATURES: centred,
    }
    vectors = torch.stack([cosine[0], *(space.placed(x, block) for block, x in by_block.items())])
    vectors[1:] /= (vectors[1:] @ space.background.T).std(2, keepdim=True) + 1e-6
    offsets = torch.zeros_like(vectors[..., 0])
    offsets[0] = cosine[1]
    return vectors, offsets
