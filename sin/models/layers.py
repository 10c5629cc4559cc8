"""The small networks that learners are made of."""

from torch import nn


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """Make a linear layer whose weights and bias start at zero."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def perceptron(inputs: int, outputs: int, hidden: int = 32) -> nn.Module:
    """Make a network with one hidden layer, whose output starts at zero.

    The tanh bounds the output, so that unusual evidence cannot push it to extremes.
    """
    last = zero_linear(hidden, outputs)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), last)
