"""The item side of SIN: semantic inference (equations 1 to 4 of the paper)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.network.space import ACTIVITY_WIDTH, Views

_RANK = 16


def _correction(width: int, activation: nn.Module) -> nn.Module:
    """A low-rank map that starts at zero. A few hundred labels cannot train a full matrix."""
    last = nn.Linear(_RANK, width, bias=False)
    nn.init.zeros_(last.weight)
    return nn.Sequential(nn.Linear(width, _RANK), activation, last)


class SemanticInference(nn.Module):
    """Mixes the feature, label and attention levels into one vector to meet a label's vector."""

    def __init__(self, label_width: int) -> None:
        super().__init__()
        self.feature_level = _correction(label_width, nn.Tanh())
        self.label_level = _correction(label_width, nn.Identity())
        self.attention_level = _correction(label_width, nn.Tanh())
        self.mix = nn.Parameter(torch.zeros(3))
        self.item_term = nn.Sequential(nn.Linear(ACTIVITY_WIDTH, 8), nn.Tanh(), nn.Linear(8, 1))

    def forward(self, views: Views) -> Tensor:
        """(items, blocks + label_width + 1): the blocks, the levels' mix, and the item's term.

        The last column lets a label's threshold depend on the item.
        """
        feature, label, attention = views.levels.unbind(1)
        mix = self.mix.softmax(0)
        semantic = (
            mix[0] * normalize(feature + self.feature_level(feature), dim=1)
            + mix[1] * (label + self.label_level(label))
            + mix[2] * (attention + self.attention_level(attention))
        )
        return torch.cat([views.blocks, semantic, self.item_term(views.activity)], dim=1)
