"""A new label's first head: a meta-learned mix of what its name and its shots suggest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sin.network.facts import AMOUNT_FACTS, KINSHIP_FACTS, amount_facts, kinship_facts
from sin.network.space import Space
from sin.network.tensors import Linear, Support, perceptron

_SEMANTIC = 3  # the block that follows the three of `Space`
_CLUES = 8
FACTS = 4 * _CLUES + 1 + AMOUNT_FACTS + KINSHIP_FACTS


class Facts(NamedTuple):
    table: Tensor  # (labels, FACTS), about the evidence
    unseen_shot: Tensor  # (labels,), how far above the background a further shot would score


class Mixer(nn.Module):
    """Each clue is a direction in one block. Its weight follows from facts about the evidence.

    The name gives three clues: its vector against the inference levels, the past labels near
    it, and (for text) its vector against the input. The shots give five: their mean in the
    input and past blocks, and their whitened mean in all three blocks.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(10.0)))
        self.log_ridge = nn.Parameter(torch.zeros(3))
        self.weigh = perceptron(FACTS, _CLUES + 2)

    def forward(self, space: Space, background: Tensor, support: Support) -> tuple[Linear, Facts]:
        """`background` is the (background, width) representation of the background sample."""
        widths = [*space.widths, support.names.shape[1], 1]
        names = space.extractor.label_vectors(support.names)
        similarity = names @ space.extractor.past_vectors.T
        neighbours = (similarity * self.log_sharpness.exp()).softmax(1)
        background_blocks = background.split(widths, dim=1)
        clues = self._clues(space, support, widths, names, neighbours)

        scores = torch.stack([vector @ background_blocks[b].T for b, vector, _ in clues], dim=1)
        centre = scores.mean(2)
        spread = (scores.var(2) + 1e-8).sqrt()
        standard = (scores - centre[..., None]) / spread[..., None]
        on_shots = (torch.stack([score for _, _, score in clues], dim=1) - centre) / spread
        facts = torch.cat(
            [
                on_shots.asinh(),
                standard.pow(3).mean(2).asinh(),
                (standard * standard[:, :1]).mean(2),
                (standard * standard[:, -1:]).mean(2),
                support.positives.mean(support.positives.mentions)[:, None],
                amount_facts(support),
                kinship_facts(space, support, similarity, neighbours),
            ],
            dim=1,
        )

        mix, mention, item_term = self.weigh(facts).split([_CLUES, 1, 1], dim=1)
        mix = mix + 1 / _CLUES
        unseen_shot = (mix * on_shots).sum(1)
        mix = mix / spread
        weights = pad(item_term + 1, (sum(widths) - 1, 0))
        for column, (block, vector, _) in enumerate(clues):
            margins = sum(widths[:block]), sum(widths[block + 1 :])
            weights = weights + pad(mix[:, column, None] * vector, margins)
        bias = -(background.mean(0) * weights).sum(1) - 4.0
        return Linear(weights, bias, (mention[:, 0] + 1) * space.text), Facts(facts, unseen_shot)

    def _clues(
        self,
        space: Space,
        support: Support,
        widths: list[int],
        names: Tensor,
        neighbours: Tensor,
    ) -> list[tuple[int, Tensor, Tensor]]:
        """For each clue: its block, (labels, block width) vectors, and the shots' mean score."""
        shots = support.positives
        number = shots.number.clamp(min=1)
        means = (shots.weighted_sum(shots.present) / number[:, None]).split(widths, dim=1)
        items = shots.items.split(widths, dim=2)

        def from_name(block: int, vector: Tensor) -> tuple[int, Tensor, Tensor]:
            return block, vector, (means[block] * vector).sum(1)

        def from_shots(block: int, whiten: bool) -> tuple[int, Tensor, Tensor]:
            # Frozen blocks: only the ridge needs a gradient.
            each, mean = items[block].detach(), means[block].detach()
            seen, vector = each, mean
            if whiten:
                ridge = self.log_ridge[block].exp()
                seen = space.whiten(each, block, ridge.detach())
                vector = space.whiten(mean, block, ridge)
            # A shot is scored by the others alone, as an unseen item would be.
            own = shots.mean((each * seen).sum(2))
            others = (number * (mean * vector).sum(1) - own) / (number - 1).clamp(min=1)
            return block, vector, others * (number > 1)

        in_input = names if space.text else torch.zeros_like(means[Space.INPUT])
        return [
            from_name(_SEMANTIC, names),
            from_name(Space.PAST, neighbours),
            from_name(Space.INPUT, in_input),
            from_shots(Space.INPUT, whiten=False),
            from_shots(Space.PAST, whiten=False),
            from_shots(Space.LATENT, whiten=True),
            from_shots(Space.PAST, whiten=True),
            from_shots(Space.INPUT, whiten=True),
        ]
