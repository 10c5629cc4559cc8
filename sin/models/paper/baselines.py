"""ProtoNet, AM3 and MAML, each deciding on every label apart, since an item may have several."""

import torch
from torch import Tensor, nn

from sin.models.paper.episode import Episode, Network, adapted, perceptron

MAML_INNER_RATE = 1.0


class ProtoNet(Network):
    """A label has two prototypes: of the support items with it, and of those without."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = perceptron(width, width)
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.bias = nn.Parameter(torch.tensor(-1.0))

    def forward(self, episode: Episode) -> Tensor:
        support, queries = (x + self.embed(x) for x in (episode.support, episode.queries))
        having = self.prototypes(_means(support, episode.truth), episode.label_vectors)
        lacking = _means(support, 1 - episode.truth)
        # The difference of the squared distances to the two.
        margin = 2 * queries @ (having - lacking).T + (lacking.square() - having.square()).sum(1)
        return margin * self.log_scale.exp() / support.shape[1] ** 0.5 + self.bias

    def prototypes(self, means: Tensor, label_vectors: Tensor) -> Tensor:
        """Make the (ways, width) prototypes from the means of the shots."""
        return means


class Am3(ProtoNet):
    """The prototype is a convex mix of the shots' mean and the name, weighed by the name."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.project = perceptron(width, width)
        self.share = perceptron(width, 1)

    def prototypes(self, means: Tensor, label_vectors: Tensor) -> Tensor:
        semantic = label_vectors + self.project(label_vectors)
        return torch.lerp(semantic, means, self.share(semantic).sigmoid())


class Maml(Network):
    """A perceptron with one output for each of a task's labels. It never sees their names."""

    def __init__(self, width: int, ways: int) -> None:
        super().__init__()
        self.classify = perceptron(width, ways)

    def forward(self, episode: Episode) -> Tensor:
        ways = episode.truth.shape[1]
        classify = adapted(
            self.classify,
            lambda logits: self.loss(logits[:, :ways], episode.truth),
            (episode.support,),
            MAML_INNER_RATE,
        )
        return classify(episode.queries)[:, :ways]


def _means(items: Tensor, members: Tensor) -> Tensor:
    """Average (items, width) by (items, ways) membership; zero for a label with no members."""
    return members.T @ items / members.sum(0).clamp(min=1)[:, None]
