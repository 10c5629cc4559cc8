"""All the meta-learned weights. None of them depends on a particular extractor or label."""

from torch import Tensor, nn

from sin.network.inference import SemanticInference
from sin.network.mixer import Mixer
from sin.network.space import Space
from sin.network.steps import GradientSteps
from sin.network.tensors import Linear, Support
from sin.network.threshold import Calibration, MetaThreshold


class MetaLearner(nn.Module):
    def __init__(self, label_width: int) -> None:
        super().__init__()
        self.inference = SemanticInference(label_width)
        self.mixer = Mixer()
        self.steps = GradientSteps()
        self.calibration = Calibration()
        self.threshold = MetaThreshold()

    def forward(self, space: Space, background: Tensor, support: Support) -> tuple[Linear, Tensor]:
        """Heads for new labels, and the facts from which `threshold` gives their thresholds."""
        head, facts = self.mixer(space, background, support)
        head = self.steps(space, background, support, head)
        return self.calibration(background, support, head, facts)
