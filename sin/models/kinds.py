"""The kinds of model. Loading, `metatrain` and `evaluate` know a kind only by its entry here.

Code is named as `module:attribute`, so that reading this table imports neither torch nor training.
"""

from dataclasses import dataclass

from sin.defaults import BERT_TINY
from sin.errors import SinError


@dataclass(frozen=True)
class Kind:
    summary: str  # for `metatrain --help`
    model: str  # (config, tensors, text encoder) -> Model
    # (TrainingPlan, the kind's name, the encoder's source, device, track) -> Model
    trainer: str | None  # None if another kind's trainer makes it
    exclusive_model: str | None = None  # in place of `model`, in exclusive mode
    encoder: str | None = None  # to train with, if not the usual one
    compiled: bool = True  # whether it reads items through the encoder's `encode`
    # (item encoder, sample of the stream, track) -> the tensors of that background
    calibrator: str = "sin.models.past_labels.weights:background_of"
    scored_as: str | None = None  # the method of `evaluate` that scores it, if not its own name


# By the name that a model folder holds.
KINDS = {
    "sin": Kind(
        summary="any number of labels an item",
        model="sin.models.past_labels.model:PastLabelsModel",
        trainer="sin.models.training_plan:train_sin",
        exclusive_model="sin.models.past_labels.exclusive:exclusive_sin",
    ),
    "sin-general": Kind(
        summary="what `sin` makes of builtin: SIN for any domain, with no past labels",
        model="sin.models.builtin.model:BuiltinModel",
        trainer=None,
        exclusive_model="sin.models.builtin.model:OneGroupModel",
        calibrator="sin.models.builtin.model:background_of",
        scored_as="sin",
    ),
    "mgimn": Kind(
        summary="one label a text, tuning a small encoder",
        model="sin.models.mgimn.model:MatchingModel",
        trainer="sin.models.training_plan:train_mgimn",
        encoder=BERT_TINY,
        compiled=False,
        scored_as="rtc-mgimn",
    ),
    "mgimn-frozen": Kind(
        summary="one label a text, on the encoder as it is",
        model="sin.models.mgimn.model:MatchingModel",
        trainer="sin.models.training_plan:train_mgimn",
        compiled=False,
    ),
}


def methods() -> list[str]:
    """What `metatrain --method` takes."""
    return [name for name, kind in KINDS.items() if kind.trainer]


def kind_to_train(method: str) -> Kind:
    if method not in methods():
        raise SinError(
            f"unknown method {method!r}: use {', '.join(methods())}; "
            "evaluate trains the others itself"
        )
    return KINDS[method]
