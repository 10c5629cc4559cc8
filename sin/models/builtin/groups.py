"""Labels that compete with each other and with "none of these".

A referee turns several measures of an item and a label into a logit, beside a logit of zero for
none. The first referee knows the labels alone. Each further one also knows how the referee before
it shared out the background: which items each label got, and how many were left to none.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sin.heads import Head, Shots
from sin.models.builtin.background import Background, unit
from sin.models.builtin.referee import Contest, Referee
from sin.models.groups.classes import Classes, Rows
from sin.models.groups.kernel import KernelClassifier

_NEIGHBOURLY = 2.5  # how sharply neighbours are weighed, in units of the spread of cosines
_SHARED_WEIGHT = 0.5  # of a background item in a prototype, beside a shot
_REJECTED_FROM, _VETO = 0.95, 1000.0  # a cosine to a rejected item, and the logits lost beyond it
_CELLS_A_PASS = 2**18
_KERNEL, _MEAN, _SHARED_MEAN = 2, 3, 13  # places among a contest's measures
_WARINESS = 1.4  # logits
_LOOSE, _TIGHT, _MOST_TIGHTNESS = 0.42, 0.56, 0.7  # cosines of a shot to its label's other shots


def chances(logits: Tensor) -> Tensor:
    """(items, labels) -> (items, labels + 1), of which the last is none's."""
    return pad(logits, (0, 1)).softmax(1)


class Rivals:
    """The labels of one group, as their heads describe them."""

    def __init__(self, heads: Sequence[Head], background: Background) -> None:
        device, width = background.own.device, background.own.shape[1]
        rows = [np.reshape(np.asarray(head.shots), (-1, width)) for head in heads]
        classes = Classes([Shots("", x[:1], x[1:], x[:0]) for x in rows], 0.0, device)
        self._kernel, self._prototypes = KernelClassifier(classes), classes.prototypes
        rejected = [np.reshape(np.asarray(head.rejected), (-1, width)) for head in heads]
        self._rejected, self.shots = Rows.of(rejected, device), Rows.of(rows, device)
        self.count, self.background = len(heads), background
        self.sums = self.by_label(self.shots.vectors)
        self.sizes = self.shots.owners.bincount()

        vectors, owners = classes.positives
        counts = (self.sizes - 1) * (self.sizes > 2)
        nearness = (vectors * unit(self.sums[owners] - vectors)).sum(1) * (counts[owners] > 0)
        pooled = (nearness.sum() + 0.4) / (counts.sum() + 1)
        self.tightness = _MOST_TIGHTNESS * ((pooled - _LOOSE) / (_TIGHT - _LOOSE)).clamp(0, 1)
        tight = pooled.repeat(self.count).index_add(0, owners, nearness) / (counts + 1)
        crowded = torch.cat([self._nearest_rival(x) for x in self._prototypes.split(512)])
        named = classes.names.vectors.norm(dim=1)
        facts = [4 * tight - 1.5, 4 * crowded - 1.5, named, (self.sizes == 1).float()]
        facts += [(4 * pooled - 1.5).expand(self.count), named * 0 + np.log(self.count) / 2 - 1]
        standing = torch.from_numpy(np.array([head.standing for head in heads])).to(device)
        self.thresholds = standing[:, -1] - 1  # logits: each label's own, outside the group
        # How much nearer a shot is to the others than to its neighbours shows the label's breadth.
        leads = 6 * (nearness[:, None] - background.reach(vectors)) * (counts[owners, None] > 0)
        usual = leads.sum(0) / (counts.sum() + 1)
        lead = usual.repeat(self.count, 1).index_add(0, owners, leads) / (counts[:, None] + 1)
        shared = torch.cat([usual, standing[:, 3:5].mean(0)]).expand(self.count, -1)
        around = 6 * background.reach(self._prototypes) - 2
        self.facts = torch.cat([standing, torch.stack(facts, dim=1), lead, around, shared], dim=1)

    def by_label(self, values: Tensor) -> Tensor:
        """(shots, columns) -> (labels, columns), summed."""
        return values.new_zeros(self.count, values.shape[1]).index_add(0, self.shots.owners, values)

    def contest(self, items: Tensor, logits: Tensor) -> Contest:
        """From (items, width) unit vectors and the heads' (items, labels) logits for them."""
        cosines = items @ self._prototypes.T
        nearest = self.shots.nearest(items, self.count)
        measures = [logits / 4, (logits / 2).tanh(), self._kernel.logits(items) / 6]
        measures += [4 * cosines - 1.5, 4 * nearest - 1.5]
        overall = (logits.logsumexp(1) / 2).asinh(), 4 * cosines.amax(1) - 1.5
        measures += [each[:, None].expand_as(logits) for each in overall]
        # An item that its neighbours in the background explain better fits none of the labels.
        stream = self.background
        reach = stream.own_reach if items is stream.own else stream.reach(items)
        measures += [6 * (cosines - each[:, None]) for each in reach.unbind(1)]
        return Contest(torch.stack(measures, dim=2), self.facts)

    def veto(self, items: Tensor) -> Tensor | float:
        """To add to (items, labels) logits, so that no item gets a tag that was rejected for it."""
        if not len(self._rejected.owners):
            return 0.0
        return (self._rejected.nearest(items, self.count) - _REJECTED_FROM).clamp(min=0) * -_VETO

    def _nearest_rival(self, prototypes: Tensor) -> Tensor:
        return pad(prototypes @ self._prototypes.T, (0, 1)).topk(2).values[:, 1]


class Sharing(NamedTuple):
    """The background, shared out among a group's labels."""

    shares: Tensor  # (background, labels)
    weights: Tensor  # (background, labels), of a kernel regression on those shares
    sums: Tensor  # (labels, width), of each label's shots and its share of the items
    facts: Tensor  # (labels, facts)

    @classmethod
    def of(cls, rivals: Rivals, logits: Tensor) -> Self:
        """From a referee's (background, labels) logits."""
        background, shots = rivals.background, rivals.shots
        every = chances(logits)
        shares, mass = every[:, :-1], every[:, :-1].sum(0)
        weights, theirs = background.kernel_inverse @ shares, shares.T @ background.own
        kernel = background.kernel(shots.vectors @ background.own.T)
        at_shots = (rivals.by_label(kernel) * weights.T).sum(1) / rivals.sizes
        own = [
            (mass / len(shares) + 1e-4).log() / 2 + 2,
            2 * shares.square().sum(0) / (mass + 0.5) - 1,
            4 * theirs.norm(dim=1) / (mass + 1) - 2,
            4 * (unit(theirs) * unit(rivals.sums)).sum(1) - 3,
            4 * at_shots - 1,
        ]
        overall = [
            every[:, -1].mean().logit(eps=3e-3) / 2,
            2 * shares.square().sum() / (mass.sum() + 0.5) - 1,
            mass.new_tensor(len(shares)).log() / 2 - 3.5,
        ]
        facts = torch.stack([*own, *(each.expand_as(mass) for each in overall)], dim=1)
        return cls(shares, weights, rivals.sums + _SHARED_WEIGHT * theirs, facts)

    def informed(self, contest: Contest, background: Background, items: Tensor | None) -> Contest:
        """With measures of these (items, width), or of the background's, each without itself."""
        cosines = (background.own if items is None else items) @ background.own.T
        if items is None:
            regressed = self.shares - self.weights / background.kernel_inverse.diagonal()[:, None]
            along = background.own @ self.sums.T - _SHARED_WEIGHT * self.shares
        else:
            regressed, along = background.kernel(cosines) @ self.weights, items @ self.sums.T
        near = background.neighbours(cosines, _NEIGHBOURLY) @ self.shares
        measures = [3 * regressed, (near + 0.003).log() / 2 + 1, 2 * near]
        measures += [4 * along / self.sums.norm(dim=1).clamp(min=0.1) - 1.5]
        measures += [(2 * near.sum(1, keepdim=True) - 1).expand_as(near)]
        return Contest(
            torch.cat([contest.measures, torch.stack(measures, dim=2)], dim=2),
            torch.cat([contest.facts, self.facts], dim=1),
        )


class Group:
    """Ready to judge items."""

    def __init__(self, rivals: Rivals, panel: Sequence[Referee], usual: Tensor | None) -> None:
        """`usual` is the heads' (background, labels) logits, or None for the first referee."""
        self._rivals, self._referee = rivals, panel[0]
        self._sharing: Sharing | None = None
        if usual is not None:
            background = rivals.background
            plain = contest = rivals.contest(background.own, usual)
            for referee in panel[1:]:
                self._sharing = Sharing.of(
                    rivals, self._referee(contest) + rivals.veto(background.own)
                )
                if referee is not panel[-1]:
                    contest = self._sharing.informed(plain, background, None)
                self._referee = referee
        shared = [self._sharing.facts] if self._sharing else []
        bars = self._referee.bar(torch.cat([rivals.facts, *shared], dim=1))
        if self._sharing:  # tight labels in a stream that is mostly about other things
            bars = bars + _WARINESS * rivals.tightness * (1 - self._sharing.shares.sum(1).mean())
        self._bars = bars
        self.odds = bars.exp().cpu().numpy()  # (labels,): against none, from which each is a tag

    def logits(self, items: Tensor, logits: Tensor) -> Tensor:
        """The heads' (items, labels) logits, as the group has them."""
        size = max(_CELLS_A_PASS // self._rivals.count, 1)
        return torch.cat(list(map(self._judge, items.split(size), logits.split(size))))

    def _judge(self, items: Tensor, logits: Tensor) -> Tensor:
        contest = self._rivals.contest(items, logits)
        if self._sharing:
            contest = self._sharing.informed(contest, self._rivals.background, items)
        own, logits, measures = logits, self._referee(contest), contest.measures
        # Among tight labels, the regression and the mean choose better than a referee, which has
        # seen few real intents. Whether any label fits is still the referee's to say.
        plain = (
            6 * measures[..., _KERNEL] + 3 * measures[..., _SHARED_MEAN if self._sharing else _MEAN]
        )
        choice = logits.lerp(plain, self._rivals.tightness).log_softmax(1)
        logits = logits.logsumexp(1, keepdim=True) + choice
        # A label without shots gives the group little to go by. It beats none where it would alone.
        alone = own - self._rivals.thresholds + self._bars
        logits = logits.where(self._rivals.sizes > 1, logits.maximum(alone))
        return logits + self._rivals.veto(items)
