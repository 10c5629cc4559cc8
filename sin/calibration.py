"""Fitting a model to a stream from unlabelled items, which become its background."""

import hashlib
import heapq
from collections.abc import Iterable
from pkgutil import resolve_name

from sin.content import Content, identity
from sin.errors import SinError
from sin.model import Model
from sin.models.kinds import KINDS
from sin.models.loading import assemble
from sin.progress import Track, untracked

FEWEST_ITEMS = 50
MOST_ITEMS = 2048


def calibrate(
    model: Model, items: Iterable[Content], seed: int = 0, track: Track = untracked
) -> Model:
    """A copy of `model`. `items` are read once, and neither their order nor repeats matter."""
    sample = _sample(filter(model.can_learn_from, items), seed)
    if len(sample) < FEWEST_ITEMS:
        raise SinError(
            f"calibrating needs {FEWEST_ITEMS} different items that are not blank, and there are "
            f"{len(sample)}: collect more, or use the model as it is"
        )
    tensors = resolve_name(KINDS[model.config.method].calibrator)(model, sample, track)
    return assemble(model.config, tensors, model.text_encoder, model.exclusive)


def _sample(items: Iterable[Content], seed: int) -> list[Content]:
    """Those with the highest hashes."""
    kept: dict[bytes, Content] = {}
    lowest: list[bytes] = []
    for item in items:
        if (rank := hashlib.sha256(b"%d " % seed + identity(item)).digest()) not in kept:
            kept[rank] = item
            heapq.heappush(lowest, rank)
            if len(kept) > MOST_ITEMS:
                del kept[heapq.heappop(lowest)]
    return [kept[rank] for rank in sorted(kept)]
