"""The small networks that learners are made of."""

from torch import nn

_HIDDEN = 32


def zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def perceptron(inputs: int, outputs: int) -> nn.Module:
    """Starts at zero, and is bounded, so that odd evidence cannot push it to extremes."""
    last = zeroed(_HIDDEN, outputs)
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.Tanh(), last)
