"""The small network that weighs the labels of a group against each other and against none."""

from typing import NamedTuple

from torch import Tensor, nn

from sin.models.feedback.threshold import Threshold
from sin.models.layers import perceptron, zeroed

STANDING = 6  # facts that a label's head brings to its group
_MEASURES, _SHARED_MEASURES = 10, 5
_FACTS, _SHARED_FACTS = STANDING + 17, 8
_HIDDEN = 16


class Contest(NamedTuple):
    measures: Tensor  # (items, labels, measures)
    facts: Tensor  # (labels, facts), or one such table for each item


class Referee(nn.Module):
    def __init__(self, informed: bool) -> None:
        super().__init__()
        measures = _MEASURES + _SHARED_MEASURES * informed
        facts = _FACTS + _SHARED_FACTS * informed
        self.usual = zeroed(measures, 1)
        self.weigh_facts = perceptron(facts, measures + _HIDDEN + 1)
        self.weigh_in = nn.Linear(measures, _HIDDEN)
        self.weigh_out = zeroed(_HIDDEN, 1)
        self.bar = Threshold(facts)  # the logit from which the likeliest label is the tag

    def forward(self, contest: Contest) -> Tensor:
        """(items, labels) logits."""
        measures, told = contest.measures, self.weigh_facts(contest.facts)
        weights, leaning, bias = told.split([measures.shape[2], _HIDDEN, 1], dim=-1)
        bent = self.weigh_out((self.weigh_in(measures) + leaning).tanh()) + bias
        return 2 * ((self.usual(measures) + 2 * bent)[..., 0] + (measures * weights).sum(2))


def referees(count: int) -> nn.ModuleList:
    return nn.ModuleList(Referee(informed=turn > 0) for turn in range(count))
