"""The service and its commands: the only package that joins `topics` and `sin`.

Start at `plugin.py`, which adds the `agents` to a Faust app; `worker` runs them. `actions` holds
what people can do to a cluster, and `commands` and `console` are its two front ends.
"""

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
