"""Tuning a built-in model's encoder on the labels' examples. Start at `tune`.

`examples` holds some out, `targets` has `training` teach the rest to one of the `students`, and
`proof` decides whether the result is kept. It is an ordinary model, whose tensors hold the changes
under `TUNED`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

from torch import Tensor

from sin import calibration
from sin.content import Content
from sin.encoders.parts import Encodings
from sin.encoders.tuned import TunedEncoder
from sin.errors import SinError
from sin.insight.audit import Range
from sin.labels import NO_RULES, Caps, Evidence, capped, content_key
from sin.model import Model
from sin.models.backgrounds import TUNED, prefixed, under, without_tuning
from sin.models.builtin.anchors import ANCHORS, Anchors
from sin.models.builtin.model import BuiltinModel
from sin.progress import Track, untracked
from sin.tuning.examples import Examples, restricted
from sin.tuning.proof import Proof, Trial
from sin.tuning.students import were_tuned_on
from sin.tuning.targets import train_on

MOST_LABELS = 1024  # that are tuned on
_CHECKED_LABELS, _CHECKED_ROWS, _CHECKED_ITEMS, _CHECKED_NOES = 192, 4096, 1024, 20_000
_CACHED = 2 * _CHECKED_ROWS  # encodings
_FEWEST_HELD_OUT = 8  # positives
_TOO_FEW = (
    "The model stays as it was, because there are too few examples to check a tuning with. "
    "It needs three labels with three examples each, or one with twenty."
)


class Tuning(NamedTuple):
    """The outcome of `tune`. `model` is the old one, unless the tuning was `accepted`."""

    model: Model
    accepted: bool
    before: float | None  # micro-F1 on the held-out examples, if there were enough
    after: float | None
    gain: Range | None
    held_out: int
    summary: str


def tune(
    model: Model,
    evidence: Sequence[Evidence[Content]],
    items: Iterable[Content] = (),
    track: Track = untracked,
    *,
    calibrate: bool = True,
) -> Tuning:
    """Tune the encoder on most of the evidence, and keep the result if it tags the rest better.

    `items` are unlabelled, and are read once. With `calibrate`, they and the examples become the
    background. Training starts from the untuned weights, and the result must beat `model` as it
    is given. An exception from `track` cancels it.
    """
    if not isinstance(model, BuiltinModel):
        raise SinError(
            f"a {model.config.method} model was trained for its encoder as it is, so that cannot "
            "be tuned: tune builtin, or a model calibrated from it"
        )
    labels = _labels(model, evidence)
    examples = Examples.of(labels)
    stream = calibration.sample_items(model, items)
    cached = model.with_text_cache(_CACHED)
    sample = calibration.sample_items(model, [*stream, *examples.contents])
    is_enough = 2 * len(sample) > model.background.size  # to replace the present background
    if calibrate and (model.needs_calibration or (stream and is_enough)):
        model = calibration.calibrate(cached, sample, 0, track)
    # The fairest judges are people's examples that the old model was not tuned on.
    peoples = {content_key(x) for each in evidence for x in each.examples}
    seen = compress(examples.keys, were_tuned_on(model, examples.contents))
    folds = examples.folds(peoples.difference(seen))
    truth = examples.yes[[*chain(*folds)], :_CHECKED_LABELS]
    if truth.sum() < _FEWEST_HELD_OUT:
        return Tuning(model, False, None, None, None, 0, _TOO_FEW)

    known = set(examples.keys)
    stream = [x for x in stream if content_key(x) not in known]
    old, base = _with_cache(model, cached), _with_cache(untuned(model), cached)
    before, after = [], []
    for number, fold in enumerate(folds):
        kept = sorted(known - {examples.keys[row] for row in fold})
        tuned = _tuned(base, restricted(labels, set(kept)), stream, sample, track)
        lessons = _abridged(restricted(labels[:_CHECKED_LABELS], set(kept[:_CHECKED_ROWS])))
        held_out = [examples.contents[row] for row in fold]
        others = stream[number : _CHECKED_ITEMS : len(folds)]
        before.append(Trial.of(old, lessons, held_out, others, track))
        after.append(Trial.of(tuned, lessons, held_out, others, track))
    proof = Proof.of(Trial.joined(before), Trial.joined(after), truth)
    if not proof.objection and len(folds) > 1:  # there are too few examples to spare any
        tuned = _tuned(base, labels, stream, sample, track)
    chosen = model if proof.objection else with_tuning(tuned, tuned.tensors)  # without a cache
    return Tuning(chosen, not proof.objection, *proof[:3], len(truth), proof.summary(len(truth)))


def can_tune(model: Model) -> bool:
    return isinstance(model, BuiltinModel)


def with_tuning(model: Model, tensors: Mapping[str, Tensor]) -> Model:
    """Return a copy of `model` with the `TUNED` ones of these tensors in place of its own."""
    tuning = prefixed(TUNED, under(TUNED, tensors))
    return calibration.with_tensors(model, without_tuning(model.tensors) | tuning)


def untuned(model: Model) -> Model:
    """Return the model as it was before any tuning."""
    return with_tuning(model, {}) if under(TUNED, model.tensors) else model


def _tuned(
    base: Model,
    labels: Sequence[Evidence[Content]],
    stream: Sequence[Content],
    sample: Sequence[Content],
    track: Track,
) -> Model:
    """Train on the labels and the stream, and anchor the result at the `sample`."""
    tensors = train_on(base, labels, stream, track)
    tuned = _with_cache(with_tuning(base, tensors), base)
    if not isinstance(encoder := tuned.text_encoder, TunedEncoder):
        return tuned
    before, after = base.embed(sample, track), tuned.embed(sample, track)
    mapped = encoder.carried(Encodings.whole(before, [False] * len(before))).vectors
    anchors = prefixed(TUNED + ANCHORS, Anchors.of(before, after - mapped)._asdict())
    return with_tuning(tuned, tensors | anchors).with_cache_of(tuned)


def _labels(model: Model, evidence: Sequence[Evidence[Content]]) -> list[Evidence[Content]]:
    """Choose the labels with the most examples, as they are without their rules."""
    learnt = (model.with_answers(capped(x, model.caps)) for x in evidence if x.learn)
    richest = sorted((x for x in learnt if x.positives), key=lambda x: (-len(x.positives), x.name))
    return [replace(each, rules=NO_RULES) for each in richest[:MOST_LABELS]]


def _abridged(labels: Sequence[Evidence[Content]]) -> list[Evidence[Content]]:
    """Share `_CHECKED_NOES` out among the labels, since each label reads its own."""
    share = _CHECKED_NOES // len(labels)
    return [capped(each, Caps(len(each.positives), share, share)) for each in labels]


def _with_cache(model: Model, like: Model) -> Model:
    """Copy a model and give it a cache of encodings: that of `like`, if they encode alike."""
    shared = model.with_cache_of(like)
    return shared if shared.encoder is like.encoder else model.with_text_cache(_CACHED)
