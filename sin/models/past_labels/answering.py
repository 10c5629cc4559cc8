"""Learning from a reviewer's answers, starting from the few-shot head."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from sin.labels import MAX_PASSED_OVER, MAX_POSITIVES, Evidence
from sin.models.feedback.answers import Scored
from sin.models.feedback.corrector import Corrector, ScoredExamples, can_overrule, overruled
from sin.models.past_labels.learner import MetaLearner
from sin.models.past_labels.space import ACTIVITY, Space
from sin.models.past_labels.tensors import Examples, Linear, Support

_FOLDS = 5


def has_answers(evidence: Evidence[Any]) -> bool:
    """Tell whether the evidence holds more than the few-shot learner was trained to read."""
    more = len(evidence.passed_over) > MAX_PASSED_OVER
    return bool(evidence.positives) and (bool(evidence.negatives) or more)


class FewShotHeads(NamedTuple):
    """The heads that the shots alone give, which the answers then correct.

    A view is what one block of the representation adds to the logit.
    """

    heads: Linear
    views: Tensor  # (labels, blocks, width), with unit spread on the background
    held_out: Scored  # the positives, each under a head that was made without it

    @classmethod
    def of(
        cls, learner: MetaLearner, space: Space, names: Tensor, shots: Examples
    ) -> "FewShotHeads":
        """Make the heads, and score each shot by cross-validation."""
        labels, count = shots.present.shape
        places = torch.arange(count, device=names.device)
        # The first head has all the shots that the learner reads. Each other leaves a fold out.
        fold = (places % _FOLDS + 1) * (places < MAX_POSITIVES)
        sets = min(count, _FOLDS) + 1
        kept = (torch.arange(sets, device=names.device)[:, None] != fold)[:, :MAX_POSITIVES]
        read = Examples(*(x[:, :MAX_POSITIVES].repeat_interleave(sets, dim=0) for x in shots))
        read = read._replace(present=read.present * kept.repeat(labels, 1))
        nothing, none = Examples(*(x[:, :0] for x in read)), names.new_zeros(labels * sets)
        support = Support(names.repeat_interleave(sets, dim=0), read, nothing, nothing, none, none)
        made = learner.uncorrected(space, support)
        weights, bias, mention = (x.unflatten(0, (labels, sets)) for x in made)

        blocks = enumerate(space.split(weights)[:ACTIVITY])
        views = torch.stack([space.placed(x, block) for block, x in blocks], dim=2)
        spreads = (views[:, 0] @ space.background.T).square().mean(2).sqrt() + 1e-3
        views = views / spreads[:, None, :, None]
        logits = (weights @ shots.items.mT)[:, fold, places]
        logits = logits + bias[:, fold] + mention[:, fold] * shots.mentions
        scores = torch.einsum("lsvw,lnw->lsnv", views, shots.items)[:, fold, places]
        heads = Linear(weights[:, 0], bias[:, 0], mention[:, 0])
        return cls(heads, views[:, 0], Scored(logits, scores, shots.present))

    def scored(self, items: Tensor, mentions: Tensor | float = 0.0) -> Scored:
        """Score (items, width) representations with their (items, labels) mentions."""
        logits = self.heads.logits(items, mentions).T
        return Scored(logits, (self.views @ items.T).mT, torch.ones_like(logits))


def learn_from_answers(
    networks: tuple[MetaLearner, Corrector],
    space: Space,
    evidence: Evidence[Any],
    name: Tensor,
    examples: Examples,
) -> tuple[Linear, Tensor]:
    """Make one label's head and its (1,) threshold, a logit.

    `examples` holds all the label's examples in one row, positives first.
    """
    (learner, corrector), count = networks, len(evidence.positives)
    start = FewShotHeads.of(learner, space, name[None], Examples(*(x[:, :count] for x in examples)))
    others = start.scored(examples.items[0, count:], examples.mentions[0, count:, None])
    logits, views, _ = (torch.cat(x, dim=1)[0] for x in zip(start.held_out, others, strict=True))
    placed = ScoredExamples(logits, views, examples.items[0] @ space.answer_axes)
    background = start.scored(space.background), space.answer_background
    change, threshold = corrector(evidence, placed, *background)
    if can_overrule(evidence):
        change = overruled(evidence, placed, change, threshold)
    weights, bias, mention = (part * change.slope for part in start.heads)
    weights = weights + change.views @ start.views[0] + change.direction @ space.answer_axes.T
    return Linear(weights, bias + change.offset, mention), threshold[None]
