"""Items that are mostly zeros, kept that way through the first layer."""

from typing import NamedTuple, TypeAlias

from torch import Tensor, nn
from torch.nn.functional import embedding_bag


class SparseRows(NamedTuple):
    """(items, inputs): the entries of one row after another."""

    columns: Tensor
    values: Tensor
    starts: Tensor  # (items,), where each row begins

    def __matmul__(self, matrix: Tensor) -> Tensor:
        """Fast if the (inputs, outputs) matrix is contiguous."""
        return embedding_bag(
            self.columns, matrix, self.starts, mode="sum", per_sample_weights=self.values
        )

    def abs(self) -> "SparseRows":
        return self._replace(values=self.values.abs())


Rows: TypeAlias = Tensor | SparseRows


def through(layer: nn.Linear, inputs: Rows, gain: float) -> Tensor:
    """`layer(inputs * gain)`."""
    if isinstance(inputs, Tensor):
        return layer(inputs * gain)
    return (inputs._replace(values=inputs.values * gain) @ layer.weight.T).add_(layer.bias)


def store_by_input(network: nn.Module) -> None:
    """So that a sparse entry reads one run of memory. Small dense batches gain too."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data = layer.weight.data.T.contiguous().T
