"""From names and shots to few-shot heads, and all the weights that are meta-learned."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from sin.models.builtin.background import Background
from sin.models.builtin.items import WhitenedItems
from sin.models.builtin.prior import Case, Prior, Standard
from sin.models.builtin.referee import referees
from sin.models.builtin.views import Views, make_views, scores_of
from sin.models.feedback.corrector import Corrector


class Learner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.prior = Prior()
        self.corrector = Corrector()
        self.referees = nn.ModuleList()  # of groups; they are trained last

    @classmethod
    def of(cls, state: Mapping[str, Tensor]) -> Self:
        learner = cls()
        turns = {name.split(".")[1] for name in state if name.startswith("referees.")}
        learner.referees = referees(max(len(turns), 1))
        learner.load_state_dict(state)
        return learner.requires_grad_(False)


class FewShot(NamedTuple):
    """Some labels' views, measured against the background."""

    views: list[Views]
    standard: Standard
    held_out: list[Tensor]  # for each label, (positives, VIEWS) standardised scores
    case: Case

    @classmethod
    def of(
        cls, background: Background, names: Sequence[WhitenedItems], shots: Sequence[WhitenedItems]
    ) -> Self:
        views = [make_views(background, *label) for label in zip(names, shots, strict=True)]
        scores = scores_of(views, background.items)
        weights = torch.stack([each.unseen for each in views]).softmax(1)
        standard = Standard.of(scores, weights)
        held_out = [standard.of_label(row)(x.held_out)[0] for row, x in enumerate(views)]
        return cls(views, standard, held_out, Case.of(held_out, standard(scores), weights))

    def scores(self, items: WhitenedItems) -> Tensor:
        """(labels, items, VIEWS), standardised."""
        return self.standard(scores_of(self.views, items))
