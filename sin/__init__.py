"""Few-shot streaming label learning with a Semantic Inference Network (SIN)."""

from typing import TYPE_CHECKING, Any

from sin import moved
from sin.content import Sparse
from sin.errors import SinError

if TYPE_CHECKING:
    from sin.tagger import Tagger

__all__ = ["SinError", "Sparse", "Tagger"]

moved.install()


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and commands that only talk to Kafka use this package too.
    if name == "Tagger":
        from sin.tagger import Tagger

        return Tagger
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
