"""Semantic inference: what each past label says of a new one (the paper's equations 1 to 4).

Each of the paper's levels is linear in the item, so all are worked out on the label's side, as
weights over the past labels: on their vectors against the item's features (feature level), on
their logits (label level), and on their probabilities (attention level).
"""

import math

import torch
from torch import Tensor, nn

from sin.models.layers import zeroed
from sin.models.past_labels.facts import AMOUNT_FACTS, amount_facts
from sin.models.past_labels.space import PAST, Space
from sin.models.past_labels.tensors import Kin, Support

_RELATIONS = 15
_WIDTH = 32
_GAIN = 0.03


class SemanticInference(nn.Module):
    """One small network weighs every pair of a new and a past label, from how the two relate.

    It never sees which labels they are, so it has nothing to memorise.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(12.0)))
        self.read_pair = nn.Linear(_RELATIONS, _WIDTH)
        self.read_amounts = nn.Linear(AMOUNT_FACTS, _WIDTH, bias=False)
        last = zeroed(_WIDTH, 3)
        self.weigh = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), last)

    def kin(self, space: Space, support: Support) -> Kin:
        names, shots = space.extractor.label_vectors(support.names), support.positives
        similarity = names @ space.extractor.past_vectors.T
        probabilities = space.past_probabilities(shots.items)
        ratios = (probabilities / space.past_rates + 0.05).log()
        return Kin(
            similarity,
            (similarity * self.log_sharpness.exp()).softmax(1),
            names @ space.name_regression,
            shots._replace(items=probabilities).centroid(),
            shots._replace(items=ratios).centroid(),
        )

    def forward(
        self, space: Space, support: Support, kin: Kin, whitened: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The attention, label and feature levels: vectors in the past, logits and features blocks.

        `whitened` is the shots' whitened mean in the past block.
        """
        spreads = space.past_spreads

        def correlation(weights: Tensor) -> Tensor:
            """Of this mix of the past labels with each of them, over the background."""
            covariance = weights @ space.past_covariance
            variance = (covariance * weights).sum(1, keepdim=True)
            return 2 * covariance / (spreads * (variance + 1e-8).sqrt())

        means = (space.split(x.centroid())[PAST] for x in (support.positives, support.passed_over))
        relations = torch.broadcast_tensors(
            kin.similarity * 4,
            kin.similarity.amax(1, keepdim=True) * 4 - 2,
            kin.regression * 10,
            (kin.neighbours * 30).log1p(),
            *((mean / spreads).asinh() for mean in means),
            (whitened * 5).asinh(),
            kin.probability * 4,
            kin.likelihood,
            kin.likelihood - kin.likelihood.amax(1, keepdim=True),
            (space.past_rates / space.usual_rate).log(),
            space.past_rates.sqrt() * 4,
            *map(correlation, (kin.neighbours, kin.regression, whitened)),
        )
        states = self.read_pair(torch.stack(relations, dim=2).detach())
        states = states + self.read_amounts(amount_facts(support))[:, None]
        attention, label, feature = (self.weigh(states) * _GAIN).unbind(2)
        return attention / spreads, label, feature @ space.extractor.past_vectors
