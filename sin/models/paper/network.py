"""SIN as published. Equations are numbered as in the paper."""

from collections.abc import Sequence
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sin.models.paper.episode import Episode, Network, adapted, perceptron

LEVELS = ("feature", "label", "attention")
# The paper does not state these. They were chosen on validation labels.
TEMPERATURE = 1.0
INNER_RATE = 1.0
UNNORMALISED_INNER_RATE = 0.3
NAMES_INNER_RATE = 0.05
THRESHOLD_INNER_RATE = 0.03


class _Level(nn.Module):
    """One level of inference: from (items, width) features to (items, width) semantic vectors."""

    past_vectors: Tensor

    def __init__(self, past_vectors: Tensor, l2: bool) -> None:
        super().__init__()
        self.register_buffer("past_vectors", past_vectors, persistent=False)
        self.past, self.width = past_vectors.shape
        self._l2 = l2

    def unit(self, vectors: Tensor) -> Tensor:
        return normalize(vectors, dim=1) if self._l2 else vectors


class FeatureLevel(_Level):
    """Transforms the item's features directly (equation 1)."""

    def __init__(self, past_vectors: Tensor, l2: bool) -> None:
        super().__init__(past_vectors, l2)
        self.transform = perceptron(self.width, self.width)

    def forward(self, features: Tensor, visible: Tensor) -> Tensor:
        return self.unit(self.transform(features))


class LabelLevel(_Level):
    """Maps the past labels' logits through a learnt correlation matrix (equation 2).

    The past labels' logits are about 150 long, and every step of training would be that much too
    large. So without l2 they are divided by one `scale`, and only each item's own length stays.
    """

    scale = 1.0

    def __init__(self, past_vectors: Tensor, l2: bool) -> None:
        super().__init__(past_vectors, l2)
        self.correlation = nn.Linear(self.past, self.width, bias=False)
        nn.init.zeros_(self.correlation.weight)

    def forward(self, features: Tensor, visible: Tensor) -> Tensor:
        return self.correlation(self.unit(features @ self.past_vectors.T * visible / self.scale))


class AttentionLevel(_Level):
    """Transforms an attention-weighted mean of the past labels' vectors (equation 3)."""

    def __init__(self, past_vectors: Tensor, l2: bool) -> None:
        super().__init__(past_vectors, l2)
        self.query = nn.Linear(self.width, self.width, bias=False)
        nn.init.eye_(self.query.weight)  # attention starts as the past labels' predictions
        self.transform = perceptron(self.width, self.width)

    def attend(self, features: Tensor, visible: Tensor) -> Tensor:
        """Average the visible past labels' vectors for each item (equation 9)."""
        weights = (self.query(features) @ self.past_vectors.T / TEMPERATURE).sigmoid() * visible
        return normalize(weights, p=1, dim=1) @ self.past_vectors

    def forward(self, features: Tensor, visible: Tensor) -> Tensor:
        return self.transform(self.unit(self.attend(features, visible)))


class Inference(nn.Module):
    """Scores a convex mix of the levels against the new labels' vectors (equation 4)."""

    def __init__(self, past_vectors: Tensor, levels: Sequence[str], l2: bool) -> None:
        super().__init__()
        kinds = dict(zip(LEVELS, (FeatureLevel, LabelLevel, AttentionLevel), strict=True))
        self.levels = nn.ModuleDict({name: kinds[name](past_vectors, l2) for name in levels})
        self.mix = nn.Parameter(torch.zeros(len(levels)))

    def forward(self, features: Tensor, label_vectors: Tensor, visible: Tensor) -> Tensor:
        """Predict the (items, ways) logits."""
        semantic = torch.stack([level(features, visible) for level in self.levels.values()], dim=2)
        return semantic @ self.mix.softmax(0) @ label_vectors.T


class PaperSin(Network):
    """The published network: the inference, adapted to each task by one gradient step.

    With only the feature level and no l2, it is MAML with label names.
    """

    def __init__(
        self,
        past_vectors: Tensor,
        levels: Sequence[str] = LEVELS,
        l2: bool = True,
        rate: float = INNER_RATE,
    ) -> None:
        super().__init__()
        self.inference = Inference(past_vectors, levels, l2)
        self._rate = rate

    def scaled_to(self, features: Tensor) -> Self:
        """Set the label level's `scale` from these (items, width) features."""
        level = cast(LabelLevel, self.inference.levels["label"])
        level.scale = float((features @ level.past_vectors.T).norm(dim=1).mean())
        return self

    def forward(self, episode: Episode) -> Tensor:
        labels = episode.label_vectors, episode.visible
        inference = adapted(
            self.inference,
            lambda logits: self.loss(logits, episode.truth),
            (episode.support, *labels),
            self._rate,
        )
        return inference(episode.queries, *labels)


class Thresholded(Network):
    """The meta-threshold, over a frozen network. It returns each logit less its threshold."""

    def __init__(self, network: Network, width: int, ways: int) -> None:
        super().__init__()
        self.frozen = network.eval().__call__  # not a submodule, so it is never trained
        self.threshold = perceptron(width, ways)

    def forward(self, episode: Episode) -> Tensor:
        both = episode._replace(queries=torch.cat([episode.support, episode.queries]))
        with torch.no_grad():
            logits = self.frozen(both)
        on_support, on_queries = logits.tensor_split([len(episode.support)])
        ways = logits.shape[1]  # a stream's last group of labels may be short
        threshold = adapted(
            self.threshold,
            lambda thresholds: self.loss(on_support - thresholds[:, :ways], episode.truth),
            (episode.support,),
            THRESHOLD_INNER_RATE,
        )
        return on_queries - threshold(episode.queries)[:, :ways]

    def loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        """Compute the log-cosh loss of equation 5, averaged over the items."""
        return (logits.sigmoid() - truth).cosh().log().sum(1).mean()
