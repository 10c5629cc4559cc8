"""All the meta-learned weights. None of them depends on a particular extractor or label."""

from torch import Tensor, nn

from sin.network.inference import SemanticInference
from sin.network.mixer import Mixer
from sin.network.space import Space
from sin.network.steps import Correct, Fit
from sin.network.tensors import Linear, Support
from sin.network.threshold import Calibration, MetaThreshold


class MetaLearner(nn.Module):
    def __init__(self, label_width: int) -> None:
        super().__init__()
        self.inference = SemanticInference(label_width)
        self.mixer = Mixer()
        self.fit = Fit()
        self.calibration = Calibration()
        self.correct = Correct()
        self.threshold = MetaThreshold()

    def forward(self, space: Space, background: Tensor, support: Support) -> Linear:
        """Heads for new labels."""
        head, mixed = self.mixer(space, background, support)
        head = self.fit(space, background, support, head)
        head = self.calibration(background, support, head, mixed)
        return self.correct(space, support, head)

    def refine(self, space: Space, background: Tensor, support: Support, head: Linear) -> Linear:
        """A past label starts from its trained head, and takes only the gradient steps."""
        return self.correct(space, support, self.fit(space, background, support, head))
