"""A model's tensors, taken apart into its background and its learners.

A model in the package has a background from other streams, and a learner that expects one.
Calibrating replaces the first, and puts a spare learner in place of the second.
"""

from collections.abc import Mapping

from torch import Tensor

BACKGROUND = "background"  # the tensor with a row for each item, and the prefix of any others
LEARNER, FOR_TEXTS, FOR_VECTORS = "learner.", "calibrated.", "vectors."


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Select the tensors whose names have this prefix, and take the prefix off."""
    return {x.removeprefix(prefix): value for x, value in tensors.items() if x.startswith(prefix)}


def needs_calibration(tensors: dict[str, Tensor]) -> bool:
    """Tell whether this is a model for any domain that has not been calibrated."""
    return bool(under(FOR_TEXTS, tensors))


def fitted(
    tensors: Mapping[str, Tensor], background: dict[str, Tensor], spare: str = FOR_TEXTS
) -> dict[str, Tensor]:
    """Replace the background, and put the `spare` learner in place of the packaged one."""
    dropped = BACKGROUND, FOR_TEXTS, FOR_VECTORS
    kept = {name: x for name, x in tensors.items() if not name.startswith(dropped)}
    return kept | {LEARNER + name: x for name, x in under(spare, tensors).items()} | background
