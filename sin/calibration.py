"""Fitting a model to a stream from unlabelled items, which become its background."""

import hashlib
import heapq
import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from sin.content import Content, as_items, identity, is_blank
from sin.data.labelled import VectorWidth
from sin.device import full_precision, pick_device
from sin.encoders import SentenceEncoder, load_encoder
from sin.encoders.base import MAX_WIDTH
from sin.encoders.correction import Targets, encode_targets
from sin.encoders.tuned import TunedEncoder
from sin.errors import SinError
from sin.labels import copy_key
from sin.model import Model
from sin.models.backgrounds import (
    BACKGROUND,
    FOR_VECTORS,
    GENERAL,
    TARGETS,
    TUNED,
    fitted,
    prefixed,
    under,
    without,
)
from sin.models.builtin.background import packed, unpacked
from sin.models.builtin.model import KIND, background_of, builtin_encoder
from sin.models.kinds import KINDS
from sin.models.loading import assemble, read_model
from sin.progress import Track, untracked

log = logging.getLogger(__name__)

FEWEST_ITEMS = 50  # for a model that has no general background to blend them with
MOST_ITEMS = 2048
_NEW = {"former_fingerprints": None}  # a calibrated model succeeds none


@full_precision()
def calibrate(
    model: Model, items: Iterable[Content], seed: int = 0, track: Track = untracked
) -> Model:
    """Return a copy of `model` whose background is a sample of these unlabelled items.

    `items` are read once, and neither their order nor repeats matter.
    """
    sample = sample_items(model, items, seed)
    if not sample and under(GENERAL, model.tensors):
        return model
    return with_background(model, encode_background(model, sample, track))


@full_precision()
def calibrate_encoder(
    encoder: SentenceEncoder,
    texts: Iterable[Content],
    seed: int = 0,
    track: Track = untracked,
    *,
    base: str | Path = "builtin",
    exclusive: bool = False,
) -> Model:
    """Put the learner of `base` on another encoder, calibrated on these texts.

    The learner reads no encoder's axes, so any encoder will do.
    """
    config, tensors = read_model(base)
    if config.method != KIND or config.features:
        raise SinError(f"{base} is bound to its encoder: use --encoder with --model builtin")
    sample = _require_enough(_sample(_cleaned_texts(texts, encoder), seed))
    named = {"encoder_digest": encoder.digest, "encoder_revision": encoder.revision}
    config = config.model_copy(update={"encoder": encoder.source, **named, **_NEW})
    background = background_of(encoder, sample, track) | _targets(encoder, sample, track)
    tensors = fitted(without(tensors, GENERAL, TUNED), background)
    return assemble(config, tensors, encoder, exclusive)


@full_precision()
def calibrate_vectors(
    items: Iterable[Content],
    seed: int = 0,
    track: Track = untracked,
    *,
    width: VectorWidth | None = None,
    base: str | Path = "builtin",
    device: str = "auto",
    exclusive: bool = False,
    fewest: int = FEWEST_ITEMS,
) -> Model:
    """Make a model for feature vectors like these.

    `width` may hold what else is known of their width.
    """
    config, tensors = read_model(base)
    if not under(FOR_VECTORS, tensors):
        raise SinError(f"{base} has no learner for your own vectors: use builtin")
    width = width or VectorWidth()
    sample = _require_enough(_sample(_measured(_lazy_items(items, False), width), seed), fewest)
    features, no_text = _features(width), load_encoder("", pick_device(device))
    encoder = builtin_encoder(features, no_text)
    for item in sample:
        encoder.check(item)
    unnamed = {"encoder": "", "encoder_digest": "", "encoder_revision": None}
    config = config.model_copy(update={"features": features, **unnamed, **_NEW})
    background = background_of(encoder, sample, track)
    tensors = fitted(without(tensors, GENERAL, TUNED), background, FOR_VECTORS)
    return assemble(config, tensors, no_text, exclusive)


def learns_vectors(base: str | Path) -> bool:
    """Tell whether `calibrate_vectors` can start from this model."""
    return bool(under(FOR_VECTORS, read_model(base)[1]))


def sample_items(model: Model, items: Iterable[Content], seed: int = 0) -> list[Content]:
    """Draw the sample that `calibrate` would take of these items."""
    readable = filter(model.can_learn_from, _lazy_items(items, not model.config.features))
    return _sample(readable, seed)


def encode_background(model: Model, sample: Sequence[Content], track: Track) -> dict[str, Tensor]:
    """Encode distinct items as a background's tensors, with a row for each, in order."""
    encode = KINDS[model.config.method].encode_background
    _require_enough(sample, 1 if under(GENERAL, model.tensors) else FEWEST_ITEMS)
    texts, sample = model.text_encoder, model.cleaned(sample)
    if texts.is_static and model.config.method == KIND:  # the model's own may have been fitted
        return encode(texts, sample, track) | _targets(texts, sample, track)
    untuned = texts.untuned if isinstance(texts, TunedEncoder) else model.encoder
    return encode(untuned, sample, track)


def with_background(model: Model, background: dict[str, Tensor]) -> Model:
    """Return a copy of `model` with a background from `encode_background`."""
    return with_tensors(model, fitted(model.tensors, background))


def with_tensors(model: Model, tensors: dict[str, Tensor]) -> Model:
    """Return a model like `model`, but with these tensors."""
    config = model.config.model_copy(update=_NEW)
    return assemble(config, tensors, model.text_encoder, model.exclusive)


def without_rows(background: dict[str, Tensor], rows: Collection[int]) -> dict[str, Tensor]:
    """Remove these items from a background's tensors."""
    kept = [row for row in range(len(background[BACKGROUND])) if row not in rows]
    if background.keys() == {BACKGROUND}:
        return {BACKGROUND: background[BACKGROUND][kept]}
    reduced = packed(unpacked(background, torch.device("cpu")).take(kept))
    if targets := under(TARGETS, background):
        reduced |= prefixed(TARGETS, Targets.of(targets).take(kept).tensors())
    return reduced


def _targets(encoder: SentenceEncoder, texts: Sequence[Content], track: Track) -> dict[str, Tensor]:
    return prefixed(TARGETS, encode_targets(encoder, cast(Sequence[str], texts), track))


def _cleaned_texts(texts: Iterable[Content], encoder: SentenceEncoder) -> Iterator[str]:
    for text in _lazy_items(texts, True):
        encoder.check(text)
        yield encoder.denoised(encoder.cleaned(str(text)))


def _measured(items: Iterable[Content], width: VectorWidth) -> Iterator[Content]:
    for item in items:
        width.add(item)
        yield item


def _lazy_items(items: Iterable[Content], texts: bool) -> Iterable[Content]:
    """Check a collection as `as_items` does, but leave an iterator unread."""
    return items if isinstance(items, Iterator) else as_items(items, "items", texts)


def _features(width: VectorWidth) -> int:
    if width.is_known:
        return width.least
    # Wide vectors cost the same at any width, so they get room for indices not yet seen.
    features = width.least if width.least <= MAX_WIDTH else 1 << (width.least - 1).bit_length()
    log.warning(
        "No item states its width, so the model reads indices below %d and refuses others. "
        "`calibrate --width` sets it.",
        features,
    )
    return features


def _require_enough(sample: Sequence[Content], fewest: int = FEWEST_ITEMS) -> Sequence[Content]:
    if len(sample) < fewest:
        raise SinError(
            f"calibrating needs {fewest} different items that are not blank, and there are "
            f"{len(sample)}: collect more"
        )
    return sample


def _sample(items: Iterable[Content], seed: int) -> list[Content]:
    """Sample the items with the highest hashes, without blanks and with one of near copies."""
    kept: dict[bytes, Content] = {}
    lowest: list[bytes] = []
    for item in items:
        rank = hashlib.sha256(b"%d " % seed + copy_key(item)).digest()
        if rank in kept:
            kept[rank] = min(kept[rank], item, key=identity)
        elif not is_blank(item):
            kept[rank] = item
            heapq.heappush(lowest, rank)
            if len(kept) > MOST_ITEMS:
                del kept[heapq.heappop(lowest)]
    return [kept[rank] for rank in sorted(kept)]
