"""The commands' way to a desk."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from streamer.commands.tag import open_model
from streamer.settings import load_settings

if TYPE_CHECKING:
    from sin.model import Model
    from streamer.actions.desk import Desk

log = logging.getLogger(__name__)


@contextmanager
def open_desk(patience: float = 30, model: str | None = None) -> Iterator["Desk"]:
    """The model is loaded only if the command scores something."""
    from streamer.client.cluster import connect
    from streamer.actions.activity import newest_model
    from streamer.actions.desk import Desk

    def load() -> "Model":
        loaded = open_model(settings)
        if (theirs := newest_model(desk)) not in (None, loaded.fingerprint):
            log.warning(
                "The workers last tagged with model %s, so their scores differ from these. "
                "Give this command their SIN_MODEL and SIN_EXCLUSIVE.",
                theirs,
            )
        return loaded

    settings = load_settings(model=model)
    with connect(settings) as cluster:
        desk = Desk(cluster, load, patience)
        yield desk
