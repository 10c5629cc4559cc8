"""All the meta-learned weights. None of them depends on a particular classifier or label."""

from torch import nn

from sin.models.past_labels.from_name import FromName
from sin.models.past_labels.mixer import Mixer
from sin.models.past_labels.space import Space
from sin.models.past_labels.steps import Correct, Fit
from sin.models.past_labels.tensors import Linear, Support
from sin.models.past_labels.threshold import MetaThreshold, ProbabilityScaling


class MetaLearner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mixer = Mixer()
        self.fit = Fit()
        self.calibration = ProbabilityScaling()
        self.correct = Correct()
        self.threshold = MetaThreshold()
        self.from_name = FromName()

    def forward(self, space: Space, support: Support) -> Linear:
        """Heads for new labels."""
        return self.correct(space, support, self.uncorrected(space, support))

    def uncorrected(self, space: Space, support: Support) -> Linear:
        """The heads whose false tags people would reject. They ignore `support.negatives`."""
        head, mixed = self.mixer(space, support)
        return self.calibration(space, support, self.fit(space, support, head), mixed)

    def refine(self, space: Space, support: Support, head: Linear) -> Linear:
        """A past label starts from its trained head, and takes only the gradient steps."""
        return self.correct(space, support, self.fit(space, support, head))
