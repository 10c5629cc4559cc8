"""Learning from yeses and noes: a Bayesian logistic regression whose prior is a few-shot head.

The regression moves the head's offset, its slope, the weights of its views and a direction among
the items' vectors. What is meta-learned is how far each may move, and what each example is worth:
a shot that someone went looking for says nothing of the label's rate, and a yes in review does.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

from sin.labels import Evidence
from sin.models.layers import perceptron

YES, NO, PASSED_OVER = range(3)
ANSWER_FACTS = 10
_MOST_ITERATIONS = 40
_LONGEST_STEP = 3.0  # in any example's logit
_SPREADS = (1.5, 0.2, 0.15, 2.0)  # of the offset, the slope, the views and the direction, at first


class Scored(NamedTuple):
    """Items under the few-shot heads of some labels."""

    logits: Tensor  # (labels, items)
    views: Tensor  # (labels, items, views), standardised on the background
    weights: Tensor  # (labels, items): how many items each stands for, and 0 for padding

    def mean(self, values: Tensor) -> Tensor:
        """(labels, items) -> (labels,)."""
        return (values * self.weights).sum(1) / self.weights.sum(1).clamp(min=1e-6)


class Answered(NamedTuple):
    """Some labels' examples. A positive is scored by a head that was made without it."""

    examples: Scored
    kinds: Tensor  # (labels, examples): YES, NO or PASSED_OVER
    reviewed: Tensor  # (labels,): the share of the positives that turned up in full reviews

    @classmethod
    def of(
        cls, evidence: Sequence[Evidence[Any]], logits: Sequence[Tensor], views: Sequence[Tensor]
    ) -> Self:
        """Each label's scores are in the order of `Evidence.examples`."""
        kinds, weights, reviewed = [], [], []
        for each in evidence:
            given = torch.tensor([*map(len, (each.positives, each.negatives, each.passed_over))])
            misses = each.reviewed - each.reviewed_positives
            counts = given.maximum(torch.tensor([each.all_positives, each.all_negatives, misses]))
            kinds.append(torch.repeat_interleave(given))
            weights.append((counts / given.clamp(min=1))[kinds[-1]])
            reviewed.append(min(each.reviewed_positives / max(int(counts[YES]), 1), 1.0))
        *scored, padded_kinds = (
            pad_sequence(list(part), batch_first=True).to(logits[0].device)
            for part in (logits, views, weights, kinds)
        )
        return cls(Scored(*scored), padded_kinds, logits[0].new_tensor(reviewed))

    def only(self, *kinds: int) -> Scored:
        wanted = torch.isin(self.kinds, self.kinds.new_tensor(kinds))
        return self.examples._replace(weights=self.examples.weights * wanted)

    def facts(self) -> Tensor:
        """(labels, ANSWER_FACTS), each from about -1 to 1."""
        counts = [self.only(kind).weights.sum(1) for kind in (YES, NO, PASSED_OVER)]
        facts = [*(count.log1p() / 2 - 1 for count in counts), self.reviewed]
        facts += [1 / (counts[YES] + 1), 1 / (counts[NO] + counts[PASSED_OVER] + 1)]
        for side in self.only(YES), self.only(NO, PASSED_OVER):
            logits = (side.logits / 3).asinh()
            mean = side.mean(logits)
            facts += [mean, (side.mean((logits - mean[:, None]).square()) + 1e-2).sqrt() * 2 - 1]
        return torch.stack(facts, dim=1)


class Change(NamedTuple):
    """What answers make of few-shot heads."""

    offset: Tensor  # (labels,)
    slope: Tensor  # (labels,), a factor on the logit
    views: Tensor  # (labels, views)
    direction: Tensor  # (labels, width)

    def applied(self, items: Scored, along: Tensor) -> Scored:
        """`along` is (labels, items): their vectors' products with `direction`."""
        logits = self.offset[:, None] + self.slope[:, None] * items.logits + along
        return items._replace(logits=logits + (items.views @ self.views[..., None])[..., 0])


class Answers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weigh_label = perceptron(ANSWER_FACTS, len(_SPREADS) + 2)
        self.weigh_example = perceptron(ANSWER_FACTS + 5, 2)

    def forward(self, answered: Answered, vectors: Tensor) -> Change:
        """`vectors` is (labels, examples, width), of unit length, and sets the precision.

        Without a negative or a passed-over item, nothing changes.
        """
        logits, views, weights = answered.examples
        facts, yes = answered.facts(), answered.kinds == YES
        contrasted = (answered.only(NO, PASSED_OVER).weights.sum(1) > 0)[:, None]
        gates = self.weigh_label(facts) * contrasted
        spreads = gates[:, :-2].exp() * gates.new_tensor(_SPREADS)
        offset, slope = gates[:, -2], gates[:, -1].exp()

        own = [(logits / 3).asinh(), (logits / 2).tanh()]
        each = [facts[:, None].expand(-1, logits.shape[1], -1), torch.stack(own, dim=2)]
        worth, shift = self.weigh_example(torch.cat([*each, one_hot(answered.kinds, 3)], 2)).unbind(
            2
        )
        worth = weights * contrasted * (2 * worth.sigmoid())
        start = offset[:, None] + slope[:, None] * logits + shift

        coordinates, basis = _in_own_span(vectors)
        blocks = [torch.ones_like(logits)[..., None], logits[..., None], views, coordinates]
        sizes = [block.shape[2] for block in blocks]
        scales = spreads.repeat_interleave(torch.tensor(sizes, device=gates.device), dim=1)
        features = torch.cat([block.to(vectors) for block in blocks], dim=2) * scales[:, None]
        moves = _most_likely(features, start.to(vectors), yes, worth.to(vectors)) * scales
        on_offset, on_slope, on_views, direction = moves.split(sizes, dim=1)
        if basis is not None:
            direction = (direction[:, None] @ basis)[:, 0]
        parts = offset + on_offset[:, 0], slope + on_slope[:, 0], on_views, direction
        return Change(*(part.float() for part in parts))


def _in_own_span(vectors: Tensor) -> tuple[Tensor, Tensor | None]:
    """Coordinates in a basis with as many axes as there are vectors, if that is the smaller."""
    if vectors.shape[1] >= vectors.shape[2]:
        return vectors, None
    basis, coordinates = torch.linalg.qr(vectors.mT)
    return coordinates.mT, basis.mT


def _most_likely(features: Tensor, start: Tensor, yes: Tensor, worth: Tensor) -> Tensor:
    """(labels, features) weights under a standard normal prior, by Newton's method."""
    identity = torch.eye(features.shape[2]).to(features)

    def newton_step(weights: Tensor) -> Tensor:
        chances = (start + (features @ weights[..., None])[..., 0]).sigmoid()
        ascent = ((worth * (yes.to(chances) - chances))[:, None] @ features)[:, 0] - weights
        with torch.no_grad():
            scaled = features * (worth * chances * (1 - chances)).sqrt()[..., None]
            factor = torch.linalg.cholesky(scaled.mT @ scaled + identity)
        return torch.cholesky_solve(ascent[..., None], factor)[..., 0]

    weights = features.new_zeros(len(features), features.shape[2])
    settled = torch.finfo(features.dtype).eps ** 0.25  # the next step squares it
    with torch.no_grad():
        for iteration in range(_MOST_ITERATIONS):
            step = newton_step(weights)
            longest = ((features @ step[..., None])[..., 0].abs() * (worth > 0)).amax(
                1, keepdim=True
            )
            # The limit tightens, so that steps cannot swing to and fro for ever.
            weights += step * (_LONGEST_STEP * 0.93**iteration / (longest + 1e-12)).clamp(max=1)
            if longest.max() < settled:
                break
    # At the optimum, the gradient of one more step is that of the optimum itself.
    return weights + newton_step(weights).clamp(-1, 1)
