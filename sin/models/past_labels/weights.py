"""All that a SIN model stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from sin.content import Content
from sin.encoders import Encoder, encode_items
from sin.encoders.sparse import store_by_input
from sin.folder import stored
from sin.models.backgrounds import BACKGROUND, FOR_TEXTS, fitted
from sin.models.feedback.corrector import Corrector
from sin.models.past_labels.classifier import Classifier
from sin.models.past_labels.extractor import Extractor
from sin.models.past_labels.learner import MetaLearner
from sin.progress import Track

_CORRECTOR = "corrector."


@dataclass(frozen=True)
class Weights:
    """A model for any domain also has a learner that awaits a background from the user's own."""

    classifier: Classifier
    extractor: Extractor
    learner: MetaLearner
    background: Tensor  # (background, inputs)
    calibrated: MetaLearner | None = None
    past_shots: Tensor | None = None  # (past, shots, inputs), zero-padded; for exclusive mode
    corrector: Corrector | None = None  # from format 4 on

    def packed(self) -> dict[str, Tensor]:
        """As stored. A fresh model is built from these too, so saving changes no score."""
        state = {**self._modules().state_dict(), "background": self.background}
        if self.calibrated:
            state |= self.calibrated.state_dict(prefix=FOR_TEXTS)
        if self.past_shots is not None:
            state["past_shots"] = self.past_shots
        return stored(state)

    @classmethod
    def unpack(cls, tensors: dict[str, Tensor], device: torch.device) -> Self:
        """What is needed to tag in multi-label mode."""
        spare = FOR_TEXTS, "past_shots"
        state = {name: x.float() for name, x in tensors.items() if not name.startswith(spare)}
        background = state.pop("background").to(device)
        hidden, inputs = state["classifier.hidden.weight"].shape
        past, label_width = state["extractor.past_vectors"].shape
        classifier = Classifier(inputs, hidden, past)
        extractor = Extractor(inputs, len(state["extractor.layers.1.weight"]), past, label_width)
        corrector = Corrector() if any(name.startswith(_CORRECTOR) for name in state) else None
        weights = cls(classifier, extractor, MetaLearner(), background, corrector=corrector)
        modules = weights._modules()
        modules.load_state_dict(state)
        modules.to(device).requires_grad_(False).eval()
        store_by_input(classifier)
        store_by_input(extractor)
        return weights

    def _modules(self) -> nn.Module:
        names = "classifier", "extractor", "learner", "corrector"
        return nn.ModuleDict({name: x for name in names if (x := getattr(self, name)) is not None})


def background_of(encoder: Encoder, sample: Sequence[Content], track: Track) -> dict[str, Tensor]:
    return stored({BACKGROUND: encode_items(sample, encoder, track)})


def with_background(tensors: dict[str, Tensor], background: Tensor) -> dict[str, Tensor]:
    """A stored model's tensors, for a (background, inputs) sample of the stream that it tags."""
    return fitted(tensors, stored({BACKGROUND: background}))
