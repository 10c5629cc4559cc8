"""Opening a model folder."""

import logging
from pathlib import Path

import torch
from torch import Tensor

from sin.device import pick_device
from sin.encoders import SentenceEncoder, load_encoder
from sin.folder import Config, damaged, read_folder
from sin.model import Model
from sin.models.exclusive.model import BestTagModel, KernelModel
from sin.models.mgimn.model import MatchingModel
from sin.models.multilabel.model import SinModel

log = logging.getLogger(__name__)


def load_model(source: str | Path, device: str = "auto", *, exclusive: bool = False) -> Model:
    """`source` is a folder, or the name of a model in the package. MGIMN is always exclusive."""
    config, tensors = read_folder(source)
    compiled = config.features is None and config.method == "sin"
    text_encoder = load_encoder(config.encoder, pick_device(device), compiled=compiled)
    if text_encoder.digest != config.encoder_digest:
        log.warning(
            "%s is not the encoder that %s was trained with. The fingerprint changes, so "
            "labels are learnt again; train the model again for full quality.",
            config.encoder,
            source,
        )
    try:
        return assemble(config, tensors, text_encoder, exclusive)
    except (KeyError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise damaged(source, "its weights do not fit the network") from error


def assemble(
    config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder, exclusive: bool
) -> Model:
    if config.method != "sin":
        return MatchingModel(config, tensors, text_encoder)
    if not exclusive:
        return SinModel(config, tensors, text_encoder)
    return (KernelModel if config.features is None else BestTagModel)(config, tensors, text_encoder)
