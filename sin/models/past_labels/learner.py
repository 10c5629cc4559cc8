"""The meta-learner, which turns a label's evidence into a head, a probability and a threshold."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from sin.models.layers import perceptron, zero_linear
from sin.models.past_labels.facts import AMOUNT_FACTS, amount_facts, rate_estimate
from sin.models.past_labels.mixer import FACTS, Mixer, MixerFacts
from sin.models.past_labels.space import FEATURES, INPUT, LOGITS, PAST, Space
from sin.models.past_labels.steps import CorrectionSteps, FitSteps
from sin.models.past_labels.tensors import Linear, Support

_OFFSET_ITERATIONS = 5
_NAME_CLUES = 5
_SHARPNESS = 12.0


class MetaLearner(nn.Module):
    """All the meta-learned weights. None of them depends on a particular label."""

    def __init__(self) -> None:
        super().__init__()
        self.mixer = Mixer()
        self.fit = FitSteps()
        self.calibration = ProbabilityScaling()
        self.correct = CorrectionSteps()
        self.threshold = MetaThreshold()
        self.from_name = NameOnlyHead()

    def forward(self, space: Space, support: Support) -> Linear:
        """Make the heads of new labels."""
        return self.correct(space, support, self.uncorrected(space, support))

    def uncorrected(self, space: Space, support: Support) -> Linear:
        """Make heads that ignore `support.negatives`: those whose tags people reject."""
        head, mixed = self.mixer(space, support)
        return self.calibration(space, support, self.fit(space, support, head), mixed)

    def refine(self, space: Space, support: Support, head: Linear) -> Linear:
        """Update the trained heads of past labels, by the gradient steps alone."""
        return self.correct(space, support, self.fit(space, support, head))


class ProbabilityScaling(nn.Module):
    """Scales and shifts a head so that its sigmoid is the probability that the label applies."""

    def __init__(self) -> None:
        super().__init__()
        self.usual = zero_linear(AMOUNT_FACTS, 4)
        self.predict = perceptron(FACTS + 4, 4)

    def forward(self, space: Space, support: Support, head: Linear, mixed: MixerFacts) -> Linear:
        logits = head.logits(space.background)
        level = _log_mean_exp(logits)
        margin = support.positives.mean(head.example_logits(support.positives)) - level
        fit = torch.stack([margin, mixed.unseen_shot, level - logits.mean(0), logits.std(0)], dim=1)
        facts = torch.cat([mixed.table, fit.asinh() - 1], dim=1)
        gates = self.usual(amount_facts(support)) + self.predict(facts)
        log_scale, shift, towards_shots, belief = gates.unbind(1)
        scale = log_scale.exp()

        # By Bayes' rule, the logit is the evidence against the background plus the rate's logit.
        # If the background is from another domain, every item outscores it, so the shots' own
        # scores set the level instead.
        bar = level + towards_shots * mixed.unseen_shot
        guessed = space.expected_rate.logit() + shift - scale * bar
        rate, trust = rate_estimate(support)
        odds = trust * belief.exp()
        offset = torch.lerp(guessed, offset_for(scale * logits, rate), odds / (odds + 1 - trust))
        return Linear(
            head.weights * scale[:, None], scale * head.bias + offset, head.mention * scale
        )


def offset_for(logits: Tensor, rate: Tensor) -> Tensor:
    """Find what to add to (items, labels) logits so that each mean probability fits `rate`.

    `rate` holds (labels,) logits.
    """
    offset = rate - _log_mean_exp(logits)
    for _ in range(_OFFSET_ITERATIONS):
        yes, no = (_log_mean_exp(logsigmoid(sign * (logits + offset))) for sign in (1, -1))
        offset = offset + 1.5 * (rate - (yes - no))  # the slope is at most 1, so this converges
    return offset


def _log_mean_exp(values: Tensor) -> Tensor:
    return values.logsumexp(0) - math.log(len(values))


class MetaThreshold(nn.Module):
    """The logit from which a label is emitted. It is trained last, with all else frozen.

    Scores are calibrated, so the best threshold depends only on how good they are, and that
    follows the amount of evidence. Given facts that tell labels apart, it memorises them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(AMOUNT_FACTS))
        self.bias = nn.Parameter(torch.tensor(-2.0))

    def forward(self, amounts: Tensor) -> Tensor:
        """Map (labels, AMOUNT_FACTS) facts to (labels,) thresholds."""
        return amounts @ self.weights + self.bias


class NameOnlyHead(nn.Module):
    """Makes the head of a label that has a name, perhaps a description, and no example.

    It is a logistic regression on what the name suggests, and on its mention.
    """

    weights: Tensor
    bias: Tensor
    threshold: Tensor  # a logit

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(_NAME_CLUES + 1))
        self.register_buffer("bias", torch.zeros(()))
        self.register_buffer("threshold", torch.zeros(()))

    def forward(self, space: Space, names: Tensor) -> Linear:
        vectors, offsets = name_clues(space, names)
        mix, mention = self.weights[:_NAME_CLUES], self.weights[_NAME_CLUES]
        weights = torch.einsum("c,clw->lw", mix, vectors)
        return Linear(weights, mix @ offsets + self.bias, mention.repeat(len(names)))


def name_clues(space: Space, names: Tensor) -> tuple[Tensor, Tensor]:
    """Derive linear scores from names: (clues, labels, width) weights and their biases.

    The first is the plain cosine to the name. The others are standardised on the background.
    """
    centred = space.extractor.label_vectors(names)
    cosine = space.cosine_heads(names)
    by_block = {
        INPUT: space.split(space.cosine_heads(centred)[0])[INPUT],
        PAST: (centred @ space.extractor.past_vectors.T * _SHARPNESS).softmax(1),
        LOGITS: centred @ space.name_regression,
        FEATURES: centred,
    }
    vectors = torch.stack([cosine[0], *(space.placed(x, block) for block, x in by_block.items())])
    vectors[1:] /= (vectors[1:] @ space.background.T).std(2, keepdim=True) + 1e-6
    offsets = torch.zeros_like(vectors[..., 0])
    offsets[0] = cosine[1]
    return vectors, offsets
