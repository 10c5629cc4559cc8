"""Learning from yeses and noes: a Bayesian logistic regression whose prior is a few-shot head.

The regression moves the head's offset, its slope, the weights of its views and a direction among
the items' vectors. What is meta-learned is how far each may move, and what each example is worth:
a shot that someone went looking for says nothing of the label's rate, and a yes in review does.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, one_hot
from torch.nn.utils.rnn import pad_sequence

from sin.labels import Evidence
from sin.models.layers import perceptron

YES, NO, PASSED_OVER = range(3)
ANSWER_FACTS = 10
_USUAL_SHOTS = 5
_USUAL_SLIPS = -3.5  # the logit of the chance that an answer is wrong
_STEP_LIMITS = (4.0, 4.0, 4.0, 3.0, 3.0, 2.0)  # on the change in any example's logit
_SPREADS = (1.0, 0.2, 0.06, 2.0)  # of the offset, the slope, the views and the direction, at first


class Scored(NamedTuple):
    """Items under the few-shot heads of some labels."""

    logits: Tensor  # (labels, items)
    views: Tensor  # (labels, items, views), standardised on the background
    weights: Tensor  # (labels, items): how many items each stands for, and 0 for padding

    def mean(self, values: Tensor) -> Tensor:
        """Average (labels, items) values by the items' weights: (labels,)."""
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
        """Pad the labels' examples into a batch. Scores are in `Evidence.examples` order."""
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
        """Keep the examples of these kinds, by giving the others no weight."""
        wanted = torch.isin(self.kinds, self.kinds.new_tensor(kinds))
        return self.examples._replace(weights=self.examples.weights * wanted)

    def facts(self) -> Tensor:
        """Summarise each label's examples: (labels, ANSWER_FACTS), each from about -1 to 1."""
        counts = [self.only(kind).weights.sum(1) for kind in (YES, NO, PASSED_OVER)]
        facts = [*(count.log1p() / 2 - 1 for count in counts), self.reviewed]
        facts += [1 / (counts[YES] + 1), 1 / (counts[NO] + counts[PASSED_OVER] + 1)]
        for side in self.only(YES), self.only(NO, PASSED_OVER):
            logits = (side.logits / 3).asinh()
            mean = side.mean(logits)
            facts += [mean, (side.mean((logits - mean[:, None]).square()) + 1e-2).sqrt() * 2 - 1]
        return torch.stack(facts, dim=1)


class HeadUpdate(NamedTuple):
    """The change that answers make to few-shot heads."""

    offset: Tensor  # (labels,)
    slope: Tensor  # (labels,), a factor on the logit
    views: Tensor  # (labels, views)
    direction: Tensor  # (labels, width)

    def applied(self, items: Scored, along: Tensor) -> Scored:
        """Score items after the change.

        `along` is (labels, items): the products of their vectors with `direction`.
        """
        logits = self.offset[:, None] + self.slope[:, None] * items.logits + along
        return items._replace(logits=logits + (items.views @ self.views[..., None])[..., 0])


class AnswerRegression(nn.Module):
    """The regression, with the meta-learned networks that set its prior and its weights.

    A `robust` one also learns the odds that each answer is a slip, and so discounts an answer
    that all else contradicts.
    """

    def __init__(self, robust: bool = False) -> None:
        super().__init__()
        self.usual = nn.Parameter(torch.zeros(len(_SPREADS) + 3))
        self.weigh_label = perceptron(ANSWER_FACTS, len(_SPREADS) + 3)
        self.weigh_example = perceptron(ANSWER_FACTS + 5, 2 + robust)

    def forward(
        self, answered: Answered, vectors: Tensor, background: Scored, background_vectors: Tensor
    ) -> HeadUpdate:
        """Fit each label's answers. Without a negative or a passed-over item, nothing changes.

        Vectors are (labels, items, width), of about unit length. The type of `vectors` sets the
        precision of the arithmetic.
        """
        logits, views, weights = answered.examples
        facts, yes = answered.facts(), answered.kinds == YES
        contrasted = (answered.only(NO, PASSED_OVER).weights.sum(1) > 0)[:, None]
        if not contrasted.any():
            none = facts.new_zeros(len(facts))
            on_views, direction = (
                facts.new_zeros(len(facts), x.shape[2]) for x in (views, vectors)
            )
            return HeadUpdate(none, none + 1, on_views, direction)
        gates = (self.usual + self.weigh_label(facts)) * contrasted
        spreads = gates[:, :-3].exp() * gates.new_tensor(_SPREADS)
        offset, slope = gates[:, -3, None], gates[:, -2, None].exp()

        own = [(logits / 3).asinh(), (logits / 2).tanh()]
        each = [facts[:, None].expand(-1, logits.shape[1], -1), torch.stack(own, dim=2)]
        each_gates = self.weigh_example(torch.cat([*each, one_hot(answered.kinds, 3)], dim=2))
        worth, shift, *doubt = each_gates.unbind(2)
        slips = 2 * doubt[0] + _USUAL_SLIPS if doubt else torch.full_like(worth, -torch.inf)
        said = torch.where(yes, -slips, slips).to(vectors)
        worth = weights * contrasted * (2 * worth.sigmoid())
        sought = (worth * yes).sum(1) * (_share_sought(answered).logit() + gates[:, -1]).sigmoid()

        # Fewer examples than axes span a smaller space, in which the regression is cheaper.
        basis = _span(vectors) if vectors.shape[1] < vectors.shape[2] else None
        sizes = [1, 1, views.shape[2], min(vectors.shape[1:])]
        scales = spreads.repeat_interleave(torch.tensor(sizes, device=gates.device), dim=1)

        def rows(items: Scored, vectors: Tensor, shift: Tensor | float) -> _Rows:
            logits = items.logits[..., None]
            coordinates = vectors if basis is None else vectors @ basis
            features = torch.cat([torch.ones_like(logits), logits, items.views, coordinates], dim=2)
            start = offset + slope * items.logits + shift
            return _Rows(features * scales[:, None], start.to(vectors), items.weights.to(vectors))

        examples = rows(answered.examples._replace(weights=worth), vectors, shift)
        stream = rows(background, background_vectors.to(vectors), 0.0)
        moves = _most_likely(examples, said, stream, sought.to(vectors)) * scales
        on_offset, on_slope, on_views, direction = moves.split(sizes, dim=1)
        direction = direction if basis is None else (basis @ direction[..., None])[..., 0]
        parts = (offset + on_offset)[:, 0], (slope + on_slope)[:, 0], on_views, direction
        return HeadUpdate(*(part.float() for part in parts))


def _span(vectors: Tensor) -> Tensor:
    """Find orthonormal axes that span the examples: (labels, width, examples).

    A copy of an example adds an axis of no length.
    """
    variances, mixes = torch.linalg.eigh(vectors @ vectors.mT)
    return vectors.mT @ mixes * (variances.clamp(min=0) + 1e-4).rsqrt()[:, None]


def _share_sought(answered: Answered) -> Tensor:
    """Guess the share of the positives that someone went looking for: (labels,)."""
    yeses = answered.only(YES).weights.sum(1).clamp(min=1)
    noes = answered.only(NO, PASSED_OVER).weights.sum(1)
    share = torch.maximum(_USUAL_SHOTS / yeses, 1 - 2 * noes / yeses).clamp(max=1)
    return (share * (1 - answered.reviewed)).clamp(0.01, 0.95)


class _Rows(NamedTuple):
    features: Tensor  # (labels, items, features)
    start: Tensor  # (labels, items) logits
    weights: Tensor  # (labels, items)

    def logits(self, moves: Tensor) -> Tensor:
        return self.start + (self.features @ moves[..., None])[..., 0]


def _most_likely(examples: _Rows, said: Tensor, stream: _Rows, sought: Tensor) -> Tensor:
    """Find the likeliest (labels, features) weights under a normal prior, by Newton's method.

    `said` is (labels, examples): the log odds that each answer gives for a yes.

    A positive that was sought is a draw from the label's items, not a draw from the stream that
    turned out to be one. So for each of those, the likelihood is divided by the label's rate.
    """
    features = examples.features
    identity = torch.eye(features.shape[2]).to(features)

    def newton_step(moves: Tensor) -> Tensor:
        logits, usual = examples.logits(moves), stream.logits(moves)
        chances = logits.sigmoid()
        shares = (logsigmoid(usual) + (stream.weights + 1e-12).log()).softmax(1)
        slopes = stream.features * (-usual).sigmoid()[..., None]
        of_rate = shares[:, None] @ slopes  # the gradient of the rate's log
        errors = examples.weights * ((logits + said).sigmoid() - chances)
        ascent = (errors[:, None] @ features - sought[:, None, None] * of_rate)[:, 0] - moves
        with torch.no_grad():
            own = features * (examples.weights * chances * (1 - chances)).sqrt()[..., None]
            other = (slopes - of_rate) * (shares * sought[:, None]).sqrt()[..., None]
            factor = torch.linalg.cholesky(own.mT @ own + other.mT @ other + identity)
        return torch.cholesky_solve(ascent[..., None], factor)[..., 0]

    def limited(step: Tensor, limit: float) -> Tensor:
        shifts = (features @ step[..., None])[..., 0].detach().abs() * (examples.weights > 0)
        return step * (limit / (shifts.amax(1, keepdim=True) + 1e-12)).clamp(max=1)

    moves = features.new_zeros(len(features), features.shape[2])
    with torch.no_grad():
        # Always the same steps, so that rounding cannot change their number and so a score.
        for limit in _STEP_LIMITS:
            moves += limited(newton_step(moves), limit)
    # At the optimum, the gradient of one more step is that of the optimum itself.
    return moves + limited(newton_step(moves), _STEP_LIMITS[-1])
