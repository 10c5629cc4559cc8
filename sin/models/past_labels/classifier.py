"""The past-label classifier."""

from torch import Tensor, nn

from sin.encoders.sparse import Rows, through

_GAIN = 0.6


class Classifier(nn.Module):
    """One wide hidden layer, and a free output for each past label.

    It predicts the past labels much better than the extractor, whose output layer is their names.
    """

    def __init__(self, inputs: int, hidden: int, past: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, hidden)
        self.dropout = nn.Dropout(0.5)
        self.output = nn.Linear(hidden, past)

    def states(self, inputs: Rows) -> Tensor:
        """(items, inputs) unit vectors -> (items, hidden), which `output` reads."""
        gain = _GAIN * self.hidden.in_features**0.5
        return self.dropout(through(self.hidden, inputs, gain).relu_())

    def forward(self, inputs: Tensor) -> Tensor:
        """(items, past) logits."""
        return self.output(self.states(inputs))
