"""Opening a model from a folder or a pickle."""

from pathlib import Path

import torch
from torch import Tensor

from sin.device import Arithmetic, full_precision, pick_device
from sin.encoders import SentenceEncoder, load_encoder
from sin.errors import SinError
from sin.folder import Config, damaged, read_folder
from sin.model import Model
from sin.models.kinds import KINDS, Kind


def load_model(
    source: str | Path,
    device: str = "auto",
    *,
    exclusive: bool = False,
    arithmetic: Arithmetic | None = None,
) -> Model:
    """Open the model in a folder, or the packaged model of this name.

    With `exclusive`, an item gets at most one tag. MGIMN is always exclusive.
    """
    return _open(*read_model(source), device, exclusive, source, arithmetic)


def read_model(source: str | Path) -> tuple[Config, dict[str, Tensor]]:
    """Read a model folder, migrated to the present format if its kind needs that."""
    return _migrated(*read_folder(source))


def _migrated(config: Config, tensors: dict[str, Tensor]) -> tuple[Config, dict[str, Tensor]]:
    migrate = _kind(config).migrate
    return migrate(config, tensors) if migrate else (config, tensors)


def restore(config: Config, tensors: dict[str, Tensor], exclusive: bool, known_as: str) -> Model:
    """Rebuild a pickled model. Users' pickles name this function, so it must not move.

    `known_as` is the fingerprint that the model had. One that was calibrated from a stream has a
    fingerprint that cannot be computed from its tensors.
    """
    config = Config.model_validate(vars(config))  # which adds the fields of later releases
    model = _open(*_migrated(config, tensors), "auto", exclusive, "the pickle")
    if model.config.format == config.format:
        model.fingerprint = known_as
    return model


def _open(
    config: Config,
    tensors: dict[str, Tensor],
    device: str,
    exclusive: bool,
    source: str | Path,
    arithmetic: Arithmetic | None = None,
) -> Model:
    compiled = _kind(config).compiled and config.features is None
    text_encoder = load_encoder(
        config.encoder,
        pick_device(device),
        compiled=compiled,
        revision=config.encoder_revision,
        digest=config.encoder_digest,
        arithmetic=arithmetic,
    )
    if text_encoder.digest != config.encoder_digest:
        raise SinError(
            f"the files of {config.encoder} have changed since {source} was made, so its tags "
            "would be wrong: calibrate or train it again, or restore those files"
        )
    try:
        return assemble(config, tensors, text_encoder, exclusive)
    except (KeyError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise damaged(source, "its weights do not fit the network") from error


@full_precision()
def assemble(
    config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder, exclusive: bool
) -> Model:
    """Build a model of the configured kind from its tensors and a loaded encoder."""
    model = _kind(config).model(config, tensors, text_encoder, exclusive)
    if exclusive and not model.exclusive:
        raise SinError(f"a {config.method} model has no exclusive mode: use it without")
    return model


def _kind(config: Config) -> Kind:
    if config.method not in KINDS:
        raise SinError(
            f"the model is of the kind {config.method!r}, and this release reads "
            f"{', '.join(KINDS)}: upgrade sin-streamer"
        )
    return KINDS[config.method]
