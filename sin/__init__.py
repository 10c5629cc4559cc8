"""Few-shot streaming label learning with a Semantic Inference Network (SIN)."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sin.content import Sparse
from sin.errors import SinError

if TYPE_CHECKING:
    from sin.classifier import SinClassifier
    from sin.tagger import Tagger

__all__ = ["SinClassifier", "SinError", "Sparse", "Tagger"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and commands that only talk to Kafka use this package too.
    homes = {"Tagger": "sin.tagger", "SinClassifier": "sin.classifier"}
    if name in homes:
        return getattr(import_module(homes[name]), name)
    if name.isidentifier() and not name.startswith(("_", "builtin")) and find_spec(f"sin.{name}"):
        return import_module(f"sin.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
