"""The table of the kinds of model. Loading, `metatrain` and `evaluate` know a kind only from it.

The command line reads this table for its help, and importing torch takes seconds. So each kind's
code is imported inside the function that calls it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sin.defaults import BERT_TINY, BUILTIN_ENCODERS, DEFAULT_ENCODER
from sin.errors import SinError

if TYPE_CHECKING:
    from torch import Tensor

    from sin.content import Content
    from sin.encoders import Encoder, SentenceEncoder
    from sin.folder import Config
    from sin.model import Model
    from sin.models.training_plan import TrainingPlan
    from sin.progress import Track

    Tensors = dict[str, Tensor]


def _past_labels(
    config: Config, tensors: Tensors, encoder: SentenceEncoder, exclusive: bool
) -> Model:
    from sin.models.past_labels.exclusive import exclusive_sin
    from sin.models.past_labels.model import PastLabelsModel

    return (exclusive_sin if exclusive else PastLabelsModel)(config, tensors, encoder)


def _builtin(config: Config, tensors: Tensors, encoder: SentenceEncoder, exclusive: bool) -> Model:
    from sin.models.builtin.model import BuiltinModel, OneGroupModel

    return (OneGroupModel if exclusive else BuiltinModel)(config, tensors, encoder)


def _migrate_builtin(config: Config, tensors: Tensors) -> tuple[Config, Tensors]:
    from sin.models.builtin.model import migrated

    return migrated(config, tensors)


def _mgimn(config: Config, tensors: Tensors, encoder: SentenceEncoder, exclusive: bool) -> Model:
    from sin.models.mgimn.model import MatchingModel

    return MatchingModel(config, tensors, encoder)


def _plain_background(encoder: Encoder, sample: Sequence[Content], track: Track) -> Tensors:
    from sin.models.past_labels.model import background_of

    return background_of(encoder, sample, track)


def _builtin_background(encoder: Encoder, sample: Sequence[Content], track: Track) -> Tensors:
    from sin.models.builtin.model import background_of

    return background_of(encoder, sample, track)


def _train_sin(plan: TrainingPlan, method: str, source: str, device: str, track: Track) -> Model:
    from sin.device import pick_device
    from sin.encoders import load_encoder
    from sin.models.builtin.training.pipeline import train_builtin
    from sin.models.past_labels.training.pipeline import metatrain

    split, recipe, seed = plan.split, plan.recipe, plan.seed
    if plan.builtin:
        samples, encoder = plan.builtin_samples(), load_encoder(source, pick_device(device))
        return train_builtin(samples, encoder, plan.builtin, seed, track)
    past = plan.domains[0].with_labels(split.past) if split else plan.domains[0]
    return metatrain(
        [past], split=split, recipe=recipe, encoder=source, seed=seed, device=device, track=track
    )


def _train_mgimn(plan: TrainingPlan, method: str, source: str, device: str, track: Track) -> Model:
    from sin.device import pick_device
    from sin.encoders import load_encoder
    from sin.models.mgimn.training import train_mgimn

    samples = plan.single_label_samples() if plan.builtin else {}
    return train_mgimn(
        method,
        load_encoder(source, pick_device(device), compiled=False),
        list(samples.values()) or plan.domains,
        name=plan.name,
        split=plan.split,
        benchmarks=list(samples),
        regimen=plan.regimen,
        seed=plan.seed,
        track=track,
    )


@dataclass(frozen=True)
class Kind:
    """How to open, train and calibrate one kind of model."""

    summary: str  # for `metatrain --help`
    # Takes a folder's contents, the text encoder, and whether exclusive mode is wanted.
    model: Callable[[Config, Tensors, SentenceEncoder, bool], Model]
    # Takes the plan, the kind's name, the encoder's source, the device and a progress tracker.
    trainer: Callable[[TrainingPlan, str, str, str, Track], Model] | None = None
    # Turns a sample of the stream into the tensors that calibrating stores.
    encode_background: Callable[[Encoder, Sequence[Content], Track], Tensors] = _plain_background
    # Brings a folder's contents up to the present format, if the kind keeps no earlier learner.
    migrate: Callable[[Config, Tensors], tuple[Config, Tensors]] | None = None
    encoder: str | None = None  # to train with, if not the default one
    compiled: bool = True  # whether it reads items through the encoder's `encode`
    scored_as: str | None = None  # the method of `evaluate` that scores it, if not its own name


# By the `method` in a model folder's config.json.
KINDS = {
    "sin": Kind(summary="any number of labels an item", model=_past_labels, trainer=_train_sin),
    "sin-general": Kind(
        summary="what `sin` makes of builtin: SIN for any domain, with no past labels",
        model=_builtin,
        encode_background=_builtin_background,
        migrate=_migrate_builtin,
        scored_as="sin",
    ),
    "mgimn": Kind(
        summary="one label a text, tuning a small encoder",
        model=_mgimn,
        trainer=_train_mgimn,
        encoder=BERT_TINY,
        compiled=False,
        scored_as="rtc-mgimn",
    ),
    "mgimn-frozen": Kind(
        summary="one label a text, on the encoder as it is",
        model=_mgimn,
        trainer=_train_mgimn,
        compiled=False,
    ),
}


def methods() -> list[str]:
    """List the kinds that `metatrain --method` can train."""
    return [name for name, kind in KINDS.items() if kind.trainer]


def kind_to_train(method: str) -> Kind:
    """Look up a kind by name, and refuse one that has no trainer."""
    if method not in methods():
        raise SinError(
            f"unknown method {method!r}: use {', '.join(methods())}; "
            "evaluate trains the others itself"
        )
    return KINDS[method]


def train(plan: TrainingPlan, method: str, encoder: str | None, device: str, track: Track) -> Model:
    """Train a model of the kind `method`. With no `encoder`, the kind or the plan chooses one."""
    kind = kind_to_train(method)
    assert kind.trainer
    encoder = encoder or kind.encoder or BUILTIN_ENCODERS.get(plan.name, DEFAULT_ENCODER)
    return kind.trainer(plan, method, encoder, device, track)
