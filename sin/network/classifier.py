"""The past-label classifier."""

from torch import Tensor, nn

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

    def forward(self, inputs: Tensor) -> Tensor:
        """(items, inputs) unit vectors -> (items, past) logits."""
        states = self.hidden(inputs * (_GAIN * inputs.shape[-1] ** 0.5)).relu()
        return self.output(self.dropout(states))
