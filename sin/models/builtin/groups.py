"""Labels that compete with each other and with "none of these". Start at `Group`.

A `GroupScorer` turns several measures of an item and a label into a logit, beside a logit of zero
for none. The first scorer knows only the labels. Each further one also reads the pseudo-labels that
the scorer before it gave the background: which items each label got, and how many were left to
none.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sin.heads import Head, Shots
from sin.models.builtin.background import Background, unit
from sin.models.feedback.corrector import Threshold
from sin.models.groups.classes import Classes, ClassVectors, KernelClassifier
from sin.models.layers import perceptron, zero_linear

RELIABILITY_FACTS = 6  # facts that a label's head brings to its group
_MEASURES, _SHARED_MEASURES = 10, 5
_FACTS, _SHARED_FACTS = RELIABILITY_FACTS + 17, 8
_HIDDEN = 16

_NEIGHBOUR_SHARPNESS = 2.5  # how sharply neighbours are weighed, in units of the spread of cosines
_SHARED_WEIGHT = 0.5  # of a background item in a prototype, beside a shot
_REJECTED_FROM, _VETO = 0.95, 1000.0  # a cosine to a rejected item, and the logits lost beyond it
_CELLS_A_PASS = 2**18
_KERNEL, _MEAN, _SHARED_MEAN = 2, 3, 13  # indices into `GroupFeatures.measures`
_TIGHT_MARGIN = 1.4  # logits, added to the thresholds of tight labels that few items fit
_LOOSE, _TIGHT, _MOST_TIGHTNESS = 0.42, 0.56, 0.7  # cosines of a shot to its label's other shots


class GroupFeatures(NamedTuple):
    """What a `GroupScorer` reads: measures of each item and label, and facts of each label."""

    measures: Tensor  # (items, labels, measures)
    facts: Tensor  # (labels, facts), or one such table for each item


class GroupScorer(nn.Module):
    """The small network that weighs the labels of a group against each other and against none.

    An `informed` one also reads pseudo-labels. The attributes' names are tensor keys.
    """

    def __init__(self, informed: bool) -> None:
        super().__init__()
        measures = _MEASURES + _SHARED_MEASURES * informed
        facts = _FACTS + _SHARED_FACTS * informed
        self.usual = zero_linear(measures, 1)
        self.weigh_facts = perceptron(facts, measures + _HIDDEN + 1)
        self.weigh_in = nn.Linear(measures, _HIDDEN)
        self.weigh_out = zero_linear(_HIDDEN, 1)
        self.bar = Threshold(facts)  # the logit from which the likeliest label is the tag

    def forward(self, features: GroupFeatures) -> Tensor:
        """Give (items, labels) logits against none."""
        measures, told = features.measures, self.weigh_facts(features.facts)
        weights, leaning, bias = told.split([measures.shape[2], _HIDDEN, 1], dim=-1)
        bent = self.weigh_out((self.weigh_in(measures) + leaning).tanh()) + bias
        return 2 * ((self.usual(measures) + 2 * bent)[..., 0] + (measures * weights).sum(2))


def new_group_scorers(count: int) -> nn.ModuleList:
    """Make untrained scorers, of which all but the first read pseudo-labels."""
    return nn.ModuleList(GroupScorer(informed=turn > 0) for turn in range(count))


def group_probabilities(logits: Tensor) -> Tensor:
    """Turn (items, labels) logits into (items, labels + 1) probabilities, with none last."""
    return pad(logits, (0, 1)).softmax(1)


class GroupLabels:
    """The labels of one group, with the statistics that their heads give.

    `tightness` grows from 0 as the shots of each label lie closer together, as those of intents do.
    """

    def __init__(self, heads: Sequence[Head], background: Background) -> None:
        device, width = background.whitened.device, background.whitened.shape[1]
        rows = [np.reshape(np.asarray(head.shots), (-1, width)) for head in heads]
        classes = Classes([Shots("", x[:1], x[1:], x[:0]) for x in rows], 0.0, device)
        self._kernel, self._prototypes = KernelClassifier(classes), classes.prototypes
        rejected = [np.reshape(np.asarray(head.rejected), (-1, width)) for head in heads]
        self._rejected, self.shots = (
            ClassVectors.of(rejected, device),
            ClassVectors.of(rows, device),
        )
        self.count, self.background = len(heads), background
        self.sums = self.by_label(self.shots.vectors)
        self.sizes = self.shots.owners.bincount()

        vectors, owners = classes.positives
        counts = (self.sizes - 1) * (self.sizes > 2)
        nearness = (vectors * unit(self.sums[owners] - vectors)).sum(1) * (counts[owners] > 0)
        pooled = (nearness.sum() + 0.4) / (counts.sum() + 1)
        self.tightness = _MOST_TIGHTNESS * ((pooled - _LOOSE) / (_TIGHT - _LOOSE)).clamp(0, 1)
        tight = pooled.repeat(self.count).index_add(0, owners, nearness) / (counts + 1)
        crowded = torch.cat([self._nearest_other_label(x) for x in self._prototypes.split(512)])
        named = classes.names.vectors.norm(dim=1)
        facts = [4 * tight - 1.5, 4 * crowded - 1.5, named, (self.sizes == 1).float()]
        facts += [(4 * pooled - 1.5).expand(self.count), named * 0 + np.log(self.count) / 2 - 1]
        reliability = torch.from_numpy(np.array([head.standing for head in heads])).to(device)
        self.thresholds = reliability[:, -1] - 1  # logits: each label's own, outside the group
        # How much nearer a shot is to the others than to its neighbours shows the label's breadth.
        to_neighbours = background.neighbour_similarity(vectors)
        leads = 6 * (nearness[:, None] - to_neighbours) * (counts[owners, None] > 0)
        usual = leads.sum(0) / (counts.sum() + 1)
        lead = usual.repeat(self.count, 1).index_add(0, owners, leads) / (counts[:, None] + 1)
        shared = torch.cat([usual, reliability[:, 3:5].mean(0)]).expand(self.count, -1)
        around = 6 * background.neighbour_similarity(self._prototypes) - 2
        columns = [reliability, torch.stack(facts, dim=1), lead, around, shared]
        self.facts = torch.cat(columns, dim=1)

    def by_label(self, values: Tensor) -> Tensor:
        """Sum over each label's shots: (shots, columns) -> (labels, columns)."""
        return values.new_zeros(self.count, values.shape[1]).index_add(0, self.shots.owners, values)

    def features(self, items: Tensor, logits: Tensor) -> GroupFeatures:
        """Measure (items, width) unit vectors, given the heads' (items, labels) logits."""
        cosines = items @ self._prototypes.T
        nearest = self.shots.nearest(items, self.count)
        measures = [logits / 4, (logits / 2).tanh(), self._kernel.logits(items) / 6]
        measures += [4 * cosines - 1.5, 4 * nearest - 1.5]
        overall = (logits.logsumexp(1) / 2).asinh(), 4 * cosines.amax(1) - 1.5
        measures += [each[:, None].expand_as(logits) for each in overall]
        # An item that its neighbours in the background explain better fits none of the labels.
        stream = self.background
        is_sample = items is stream.whitened
        around = stream.sample_similarity if is_sample else stream.neighbour_similarity(items)
        measures += [6 * (cosines - each[:, None]) for each in around.unbind(1)]
        return GroupFeatures(torch.stack(measures, dim=2), self.facts)

    def veto(self, items: Tensor) -> Tensor | float:
        """Give the (items, labels) logit penalty that keeps a rejected tag off its item."""
        if not len(self._rejected.owners):
            return 0.0
        return (self._rejected.nearest(items, self.count) - _REJECTED_FROM).clamp(min=0) * -_VETO

    def _nearest_other_label(self, prototypes: Tensor) -> Tensor:
        return pad(prototypes @ self._prototypes.T, (0, 1)).topk(2).values[:, 1]


class PseudoLabels(NamedTuple):
    """The background's items, softly assigned to a group's labels."""

    shares: Tensor  # (background, labels)
    weights: Tensor  # (background, labels), of a kernel regression on those shares
    sums: Tensor  # (labels, width), of each label's shots and its share of the items
    facts: Tensor  # (labels, facts)

    @classmethod
    def of(cls, members: GroupLabels, logits: Tensor) -> Self:
        """Assign the background by a scorer's (background, labels) logits."""
        background, shots = members.background, members.shots
        every = group_probabilities(logits)
        shares, mass = every[:, :-1], every[:, :-1].sum(0)
        weights, theirs = background.kernel_inverse @ shares, shares.T @ background.whitened
        kernel = background.kernel(shots.vectors @ background.whitened.T)
        at_shots = (members.by_label(kernel) * weights.T).sum(1) / members.sizes
        own = [
            (mass / len(shares) + 1e-4).log() / 2 + 2,
            2 * shares.square().sum(0) / (mass + 0.5) - 1,
            4 * theirs.norm(dim=1) / (mass + 1) - 2,
            4 * (unit(theirs) * unit(members.sums)).sum(1) - 3,
            4 * at_shots - 1,
        ]
        overall = [
            every[:, -1].mean().logit(eps=3e-3) / 2,
            2 * shares.square().sum() / (mass.sum() + 0.5) - 1,
            mass.new_tensor(len(shares)).log() / 2 - 3.5,
        ]
        facts = torch.stack([*own, *(each.expand_as(mass) for each in overall)], dim=1)
        return cls(shares, weights, members.sums + _SHARED_WEIGHT * theirs, facts)

    def extend(
        self, features: GroupFeatures, background: Background, items: Tensor | None
    ) -> GroupFeatures:
        """Extend the features of (items, width) vectors by what the pseudo-labels say.

        If `items` is None, the features are of the background's own items, each leaving itself out.
        """
        cosines = (background.whitened if items is None else items) @ background.whitened.T
        if items is None:
            regressed = self.shares - self.weights / background.kernel_inverse.diagonal()[:, None]
            along = background.whitened @ self.sums.T - _SHARED_WEIGHT * self.shares
        else:
            regressed, along = background.kernel(cosines) @ self.weights, items @ self.sums.T
        near = background.neighbours(cosines, _NEIGHBOUR_SHARPNESS) @ self.shares
        measures = [3 * regressed, (near + 0.003).log() / 2 + 1, 2 * near]
        measures += [4 * along / self.sums.norm(dim=1).clamp(min=0.1) - 1.5]
        measures += [(2 * near.sum(1, keepdim=True) - 1).expand_as(near)]
        return GroupFeatures(
            torch.cat([features.measures, torch.stack(measures, dim=2)], dim=2),
            torch.cat([features.facts, self.facts], dim=1),
        )


class Group:
    """One group of labels, ready to score items."""

    def __init__(
        self, members: GroupLabels, scorers: Sequence[GroupScorer], on_background: Tensor | None
    ) -> None:
        """Run the scorers in turn on the background, and keep the last.

        `on_background` is the heads' (background, labels) logits, or None to use the first scorer.
        """
        self._members, self._scorer = members, scorers[0]
        self._pseudo_labels: PseudoLabels | None = None
        if on_background is not None:
            background = members.background
            plain = features = members.features(background.whitened, on_background)
            for scorer in scorers[1:]:
                logits = self._scorer(features) + members.veto(background.whitened)
                self._pseudo_labels = PseudoLabels.of(members, logits)
                if scorer is not scorers[-1]:
                    features = self._pseudo_labels.extend(plain, background, None)
                self._scorer = scorer
        shared = [self._pseudo_labels.facts] if self._pseudo_labels else []
        thresholds = self._scorer.bar(torch.cat([members.facts, *shared], dim=1))
        if self._pseudo_labels:  # tight labels in a stream that is mostly about other things
            unassigned = 1 - self._pseudo_labels.shares.sum(1).mean()
            thresholds = thresholds + _TIGHT_MARGIN * members.tightness * unassigned
        self._thresholds = thresholds
        self.odds = thresholds.exp().cpu().numpy()  # (labels,): the least odds against none

    def logits(self, items: Tensor, logits: Tensor) -> Tensor:
        """Turn the heads' (items, labels) logits into the group's logits against none."""
        size = max(_CELLS_A_PASS // self._members.count, 1)
        return torch.cat(list(map(self._score, items.split(size), logits.split(size))))

    def _score(self, items: Tensor, logits: Tensor) -> Tensor:
        features = self._members.features(items, logits)
        if self._pseudo_labels:
            features = self._pseudo_labels.extend(features, self._members.background, items)
        of_heads, logits, measures = logits, self._scorer(features), features.measures
        # Among tight labels, the regression and the mean choose better than a scorer, which has
        # seen few real intents. Whether any label fits is still the scorer's to say.
        mean = _SHARED_MEAN if self._pseudo_labels else _MEAN
        plain = 6 * measures[..., _KERNEL] + 3 * measures[..., mean]
        choice = logits.lerp(plain, self._members.tightness).log_softmax(1)
        logits = logits.logsumexp(1, keepdim=True) + choice
        # A label without shots gives the group little to go by. It beats none where it would alone.
        alone = of_heads - self._members.thresholds + self._thresholds
        logits = logits.where(self._members.sizes > 1, logits.maximum(alone))
        return logits + self._members.veto(items)
