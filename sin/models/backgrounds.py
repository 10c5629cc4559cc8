"""A model's tensors, taken apart by the prefixes of their names.

`BACKGROUND` is a sample of the stream, and `GENERAL` a sample of other streams. `LEARNER` is the
weights in use, and `FOR_VECTORS` spares that calibrating can put in their place. `TUNED` is a
tuning. Samples stay as the untuned encoder gave them, so dropping a tuning undoes it exactly.
"""

from collections.abc import Mapping

from torch import Tensor

BACKGROUND = "background"  # the tensor with a row for each item, and the prefix of any others
GENERAL, LEARNER, FOR_VECTORS = "general.", "learner.", "vectors."
TUNED = "tuned."
TARGETS = f"{BACKGROUND}.targets."  # what a static encoder is fitted to, for each of those items
FOR_TEXTS = "calibrated."  # which only an uncalibrated model of format 3 or 4 has


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Select the tensors whose names have this prefix, and take the prefix off."""
    return {x.removeprefix(prefix): value for x, value in tensors.items() if x.startswith(prefix)}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Put a prefix before the tensors' names."""
    return {prefix + name: value for name, value in tensors.items()}


def without(tensors: Mapping[str, Tensor], *prefixes: str) -> dict[str, Tensor]:
    """Drop the tensors whose names have one of these prefixes."""
    return {name: value for name, value in tensors.items() if not name.startswith(prefixes)}


def without_tuning(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Drop all that a tuning has added."""
    return without(tensors, TUNED)


def fitted(
    tensors: Mapping[str, Tensor], background: dict[str, Tensor], spare: str = FOR_TEXTS
) -> dict[str, Tensor]:
    """Replace the background, and put the `spare` weights to use if there are any."""
    kept = without(tensors, BACKGROUND, FOR_TEXTS, FOR_VECTORS)
    return kept | prefixed(LEARNER, under(spare, tensors)) | background
