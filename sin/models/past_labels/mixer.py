"""A new label's first head: a meta-learned mix of what its name and its examples suggest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sin.models.layers import perceptron, zero_linear
from sin.models.past_labels.facts import (
    AMOUNT_FACTS,
    KINSHIP_FACTS,
    amount_facts,
    kinship_facts,
    rarity_facts,
)
from sin.models.past_labels.space import (
    ACTIVITY_WIDTH,
    FEATURES,
    INPUT,
    LOGITS,
    PAST,
    Provenance,
    Space,
)
from sin.models.past_labels.tensors import Kinship, Linear, Support

_RELATIONS = 15
_INFERENCE_WIDTH = 32
_INFERENCE_GAIN = 0.03
_BLOCKS = (INPUT, PAST, LOGITS, FEATURES)
_PLAIN_BLOCKS = (INPUT, PAST, FEATURES)
_FROM_NAME, _FROM_SHOTS = 4, len(_PLAIN_BLOCKS) + len(_BLOCKS)
_CLUES = _FROM_NAME + _FROM_SHOTS
_NEIGHBOURS = 3  # places among the clues
_WHITENED = _FROM_NAME + len(_PLAIN_BLOCKS)  # plus the block
FACTS = 4 * _CLUES + 2 + AMOUNT_FACTS + KINSHIP_FACTS


class SemanticInference(nn.Module):
    """Infers what each past label says of a new one (the paper's equations 1 to 4).

    Each of the paper's levels is linear in the item, so all are worked out on the label's side, as
    weights over the past labels: on their vectors against the item's features (feature level), on
    their logits (label level), and on their probabilities (attention level).

    One small network weighs every pair of a new and a past label, from how the two relate. It never
    sees which labels they are, so it has nothing to memorise.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(12.0)))
        self.read_pair = nn.Linear(_RELATIONS, _INFERENCE_WIDTH)
        self.read_amounts = nn.Linear(AMOUNT_FACTS, _INFERENCE_WIDTH, bias=False)
        last = zero_linear(_INFERENCE_WIDTH, 3)
        self.weigh = nn.Sequential(
            nn.SiLU(), nn.Linear(_INFERENCE_WIDTH, _INFERENCE_WIDTH), nn.SiLU(), last
        )

    def kinship(self, space: Space, support: Support) -> Kinship:
        """Measure how each new label relates to each past label."""
        names, shots = space.extractor.label_vectors(support.names), support.positives
        similarity = names @ space.extractor.past_vectors.T
        probabilities = space.past_probabilities(shots.items)
        ratios = (probabilities / space.past_rates + 0.05).log()
        return Kinship(
            similarity,
            (similarity * self.log_sharpness.exp()).softmax(1),
            names @ space.name_regression,
            shots._replace(items=probabilities).centroid(),
            shots._replace(items=ratios).centroid(),
        )

    def forward(
        self, space: Space, support: Support, kinship: Kinship, whitened: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Compute the attention, label and feature levels, each (labels, block width).

        They are weights on the past, logits and features blocks. `whitened` is the shots' whitened
        mean in the past block.
        """
        spreads = space.past_spreads

        def correlation(weights: Tensor) -> Tensor:
            """Correlate this mix of the past labels with each of them, over the background."""
            covariance = weights @ space.past_covariance
            variance = (covariance * weights).sum(1, keepdim=True)
            return 2 * covariance / (spreads * (variance + 1e-8).sqrt())

        means = (space.split(x.centroid())[PAST] for x in (support.positives, support.passed_over))
        relations = torch.broadcast_tensors(
            kinship.similarity * 4,
            kinship.similarity.amax(1, keepdim=True) * 4 - 2,
            kinship.regression * 10,
            (kinship.neighbours * 30).log1p(),
            *((mean / spreads).asinh() for mean in means),
            (whitened * 5).asinh(),
            kinship.probability * 4,
            kinship.likelihood,
            kinship.likelihood - kinship.likelihood.amax(1, keepdim=True),
            (space.past_rates / space.usual_rate).log(),
            space.past_rates.sqrt() * 4,
            *map(correlation, (kinship.neighbours, kinship.regression, whitened)),
        )
        states = self.read_pair(torch.stack(relations, dim=2).detach())
        states = states + self.read_amounts(amount_facts(support))[:, None]
        attention, label, feature = (self.weigh(states) * _INFERENCE_GAIN).unbind(2)
        return attention / spreads, label, feature @ space.extractor.past_vectors


class MixerFacts(NamedTuple):
    """What the mixer found out about the evidence, for `ProbabilityScaling` to use."""

    table: Tensor  # (labels, FACTS), about the evidence
    unseen_shot: Tensor  # (labels,), how far above the background a further shot would score


class _Clue(NamedTuple):
    block: int
    vector: Tensor  # (labels, block width)
    on_shots: Tensor  # (labels,), the shots' mean score


class Mixer(nn.Module):
    """Mixes clues into a head, with weights that it predicts from facts about the evidence.

    A clue is a direction in one block.

    The name gives four: its vector against the input (for text) and against the features, the mix
    of past labels that adds up to it, and the past labels nearest to it. The shots give their mean
    in three blocks, and their whitened mean in four. Reviewed items without the label count against
    those, as they show what else the stream holds.
    """

    def __init__(self) -> None:
        super().__init__()
        self.inference = SemanticInference()
        self.log_ridge = nn.Parameter(torch.zeros(len(_BLOCKS)))
        self._sizes = [_CLUES, _FROM_SHOTS, ACTIVITY_WIDTH, 1]
        self.usual = zero_linear(AMOUNT_FACTS, sum(self._sizes))  # trained without weight decay
        self.weigh = perceptron(FACTS, sum(self._sizes))

    def forward(self, space: Space, support: Support) -> tuple[Linear, MixerFacts]:
        kinship = self.inference.kinship(space, support)
        clues = self._clues(space, support, kinship)
        background, others = map(space.split, (space.background, support.passed_over.centroid()))

        scores = torch.stack([clue.vector @ background[clue.block].T for clue in clues], dim=1)
        spread = (scores.square().mean(2) + 1e-8).sqrt()
        standard = (scores / spread[..., None]).detach()
        on_shots = torch.stack([clue.on_shots for clue in clues], dim=1) / spread
        whitened = clues[_WHITENED + PAST].vector
        on_others = (whitened * others[PAST]).sum(1) / spread[:, _WHITENED + PAST]
        amounts, own = amount_facts(support), space.origin is Provenance.OWN
        facts = torch.cat(
            [
                on_shots.asinh(),
                standard.pow(3).mean(2).asinh(),
                (standard * standard[:, _NEIGHBOURS, None]).mean(2),
                (standard * standard[:, _WHITENED + INPUT, None]).mean(2),
                on_others.asinh()[:, None],
                support.positives.mean(support.positives.mentions)[:, None],
                amounts,
                kinship_facts(space, support, kinship) if own else rarity_facts(space, support),
            ],
            dim=1,
        )

        gates = self.usual(amounts) + self.weigh(facts)
        mix, contrast, activity, mention = gates.split(self._sizes, dim=1)
        mix = mix + 1 / _CLUES
        weights = [torch.zeros_like(others[block]) for block in _BLOCKS]
        if own:  # how other domains' labels relate does not carry over
            weights[PAST:] = self.inference(space, support, kinship, whitened)
        against = self._directions(space, others)
        for column, clue in enumerate(clues):
            vector = mix[:, column, None] * clue.vector
            if (place := column - _FROM_NAME) >= 0:
                vector = vector - contrast[:, place, None] * against[place][1]
            weights[clue.block] = weights[clue.block] + vector / spread[:, column, None]
        head = Linear(
            torch.cat([*weights, activity], dim=1),
            torch.full_like(on_others, -4.0),
            (mention[:, 0] + 1) * space.text,
        )
        return head, MixerFacts(facts, (mix * on_shots).sum(1))

    def _directions(self, space: Space, means: tuple[Tensor, ...]) -> list[tuple[int, Tensor]]:
        """List each plain and each whitened block of these means, with its block's number."""
        whitened = [(b, space.whiten(means[b], b, self.log_ridge[b].exp())) for b in _BLOCKS]
        return [*((block, means[block]) for block in _PLAIN_BLOCKS), *whitened]

    def _clues(self, space: Space, support: Support, kinship: Kinship) -> list[_Clue]:
        shots = support.positives
        number, each, means = shots.number, space.split(shots.items), space.split(shots.centroid())
        names = space.extractor.label_vectors(support.names)
        from_name = [
            (INPUT, names if space.text else torch.zeros_like(means[INPUT])),
            (FEATURES, names),
            (LOGITS, kinship.regression),
            (PAST, kinship.neighbours),
        ]
        clues = [_Clue(b, vector, (means[b] * vector).sum(1)) for b, vector in from_name]

        ridges = self.log_ridge.detach().exp()
        own = [each[b].square().sum(2) for b in _PLAIN_BLOCKS]
        own += [space.whitened_square(each[b], b, ridges[b]) for b in _BLOCKS]
        for (block, vector), squares in zip(self._directions(space, means), own, strict=True):
            # A shot is scored by the others alone, as an unseen item would be.
            others = number * (means[block] * vector.detach()).sum(1) - shots.mean(squares)
            clues.append(_Clue(block, vector, others / (number - 1).clamp(min=1) * (number > 1)))
        return clues
