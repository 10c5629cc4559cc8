"""The model and the cluster that a command works on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from streamer.settings import Settings, load_settings

if TYPE_CHECKING:
    from sin.model import Model
    from streamer.actions.desk import Desk

log = logging.getLogger(__name__)


def open_model(settings: Settings) -> "Model":
    from sin.models.loading import load_model

    source = settings.model_source
    model = load_model(source, settings.device, exclusive=settings.exclusive)
    mode = ", exclusive" if model.exclusive else ""
    log.info("Model %s (%s%s) on %s", source, model.fingerprint, mode, model.device)
    return model


@contextmanager
def open_desk(
    patience: float = 30, model: str | None = None, device: str | None = None
) -> Iterator["Desk"]:
    """The model is loaded only if the command scores something."""
    from streamer.actions.activity import newest_model
    from streamer.actions.backgrounds import calibrations
    from streamer.actions.desk import Desk
    from streamer.client.cluster import connect

    def load() -> "Model":
        loaded = open_model(settings)
        theirs, ours = newest_model(desk), loaded.fingerprint
        if theirs not in (None, ours) and ours not in (x.base for x in calibrations(desk)):
            log.warning(
                "The workers last tagged with model %s, so their scores differ from these. "
                "Give this command their SIN_MODEL and SIN_EXCLUSIVE.",
                theirs,
            )
        return loaded

    settings = load_settings(model=model, device=device)
    with connect(settings) as cluster:
        desk = Desk(cluster, load, patience)
        yield desk
