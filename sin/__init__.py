"""Few-shot streaming label learning with a Semantic Inference Network (SIN).

Start at `tagger.Tagger`. It gives each label's `labels.Evidence` to a `model.Model`, which makes a
`heads.Head` of it and tags items with a table of heads. `models` holds the kinds of model,
`encoders` turns items into vectors, `data` reads users' files, `insight` studies a stream, and
`evaluation` measures methods on `datasets`.
"""

from typing import TYPE_CHECKING, Any

from sin.content import Sparse
from sin.errors import SinError

if TYPE_CHECKING:
    from sin.classifier import SinClassifier
    from sin.tagger import Tagger
    from sin.teachers.chat import ChatTeacher

__all__ = ["ChatTeacher", "SinClassifier", "SinError", "Sparse", "Tagger"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and commands that only talk to Kafka use this package too.
    if name == "Tagger":
        from sin.tagger import Tagger

        return Tagger
    if name == "SinClassifier":
        from sin.classifier import SinClassifier

        return SinClassifier
    if name == "ChatTeacher":
        from sin.teachers.chat import ChatTeacher

        return ChatTeacher
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
