"""The service and its commands: the only package that joins `topics` and `sin`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamer.live import LiveTagger
    from streamer.plugin import attach

__all__ = ["LiveTagger", "attach"]


def __getattr__(name: str) -> Any:
    # They import torch, which takes seconds, and which most commands do not need.
    homes = {"LiveTagger": "streamer.live", "attach": "streamer.plugin"}
    if name in homes:
        return getattr(import_module(homes[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
