"""What a cluster adds to its deployed model: a background from the stream, a tuning, or both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import starmap

from safetensors.torch import load, save
from torch import Tensor

from sin.calibration import FEWEST_ITEMS, with_background, without_rows
from sin.model import Model
from sin.models.backgrounds import TUNED, prefixed, under, without, without_tuning
from sin.tuning import with_tuning
from topics.heads import Calibration, HashedItem, StoredTuning


@dataclass(frozen=True)
class StreamFit:
    """A calibration with its tensors. The empty one leaves the model as it was deployed.

    `items` are the rows of the background. `undone` keeps the cluster from calibrating itself.
    Background and tuning can each be changed without the other, and with no model at hand.
    """

    tensors: dict[str, Tensor] = field(default_factory=dict)
    items: list[HashedItem] = field(default_factory=list)
    tuning: StoredTuning | None = None
    undone: bool = False

    @classmethod
    def decode(cls, calibration: Calibration, data: bytes) -> "StreamFit":
        """Join a calibration with the bytes of its pieces."""
        tensors = load(data) if data else {}
        return cls(tensors, calibration.items, calibration.tuning, calibration.stops_calibrating)

    def encode(self) -> bytes:
        return save(self.tensors) if self.tensors else b""

    def applied_to(self, deployed: Model) -> Model:
        """Make the model that tags under this fit."""
        model = with_tuning(deployed, _weights(self.tensors)) if self.tuning else deployed
        return with_background(model, self._background) if self._background else model

    def calibrated(self, background: dict[str, Tensor], items: list[HashedItem]) -> "StreamFit":
        """Replace the background, and keep the tuning."""
        return replace(self, tensors=_weights(self.tensors) | background, items=items)

    def tuned(self, model: Model, tuning: StoredTuning) -> "StreamFit":
        """Take over the tuning of a model, and keep the background."""
        tensors = without_tuning(self.tensors) | _weights(model.tensors)
        return replace(self, tensors=tensors, tuning=tuning)

    def untuned(self) -> "StreamFit":
        return replace(self, tensors=without_tuning(self.tensors), tuning=None)

    def without(self, is_forgotten: Callable[[str, int], bool]) -> "StreamFit":
        """Leave out forgotten items. A tuning goes with any item that it has read."""
        if self.tuning and any(starmap(is_forgotten, self.tuning.items)):
            return self.untuned().without(is_forgotten)
        if not (rows := {row for row, item in enumerate(self.items) if is_forgotten(*item)}):
            return self
        items = [item for row, item in enumerate(self.items) if row not in rows]
        if len(items) < FEWEST_ITEMS:
            return self.calibrated({}, [])
        return self.calibrated(without_rows(self._background, rows), items)

    @property
    def _background(self) -> dict[str, Tensor]:
        return without(self.tensors, TUNED)


def _weights(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return prefixed(TUNED, under(TUNED, tensors))
