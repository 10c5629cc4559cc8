"""A past-labels model in exclusive mode, where an item gets at most one tag."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sin.content import Content
from sin.encoders import SentenceEncoder
from sin.folder import Config
from sin.heads import Head, Shots, Table
from sin.labels import MAX_EXCLUSIVE_SHOTS, Evidence, label_id
from sin.model import Model
from sin.models.groups.classes import Classes, KernelClassifier
from sin.models.groups.shots_model import Reader, ShotsModel
from sin.models.past_labels.model import PastLabelsModel
from sin.models.past_labels.table import BestTags


def exclusive_sin(
    config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder
) -> Model:
    """Build the exclusive model that suits the items: texts or feature vectors."""
    return (KernelModel if config.features is None else BestTagModel)(config, tensors, text_encoder)


class KernelModel(ShotsModel):
    """Chooses a text's label by kernel regression over all labels' shots.

    Of the folder it uses only the encoder, the background and the past labels' shots.
    """

    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        super().__init__(config, tensors, text_encoder)
        self._none = np.empty((0, text_encoder.width), np.float32)
        past = (tensors["past_shots"] if self.past_labels else torch.empty(0)).float().numpy()
        self._past = self._by_past_label([rows[rows.any(1)] for rows in past])

    def make_heads(self, evidence: Sequence[Evidence[Content]]) -> list[Shots]:
        evidence = self._cleaned_evidence(evidence)
        names = self.text_encoder.encode_names(
            [e.name for e in evidence], [e.description for e in evidence]
        )
        positives = self._encode([e.positives[:MAX_EXCLUSIVE_SHOTS] for e in evidence])
        negatives = self._encode([e.negatives for e in evidence])
        heads = []
        for each, name, yes, no in zip(evidence, names.cpu(), positives, negatives, strict=True):
            label = label_id(each.name)
            yes = np.concatenate([yes, self._past.get(label, self._none)])[:MAX_EXCLUSIVE_SHOTS]
            heads.append(Shots(self.past_labels.get(label, each.name), name[None].numpy(), yes, no))
        return heads

    def _reader(self, heads: Sequence[Shots], classes: Classes) -> Reader:
        classifier = KernelClassifier(classes)

        def read(contents: Sequence[Content]) -> tuple[Tensor, Tensor, list[bool]]:
            items, cut = self.encoder.encode(contents)
            return items, classifier.logits(items), cut

        return read

    def _encode(self, groups: Sequence[Sequence[Content]]) -> list[NDArray[np.float32]]:
        vectors, _ = self.encoder.encode([content for group in groups for content in group])
        return [part.numpy() for part in vectors.cpu().split([len(group) for group in groups])]


class BestTagModel(PastLabelsModel):
    """Keeps the best of SIN's tags. It is for features, which share no space with names."""

    exclusive = True

    def stack(self, heads: Sequence[Head]) -> Table:
        every = super().stack(heads)
        return BestTags(every.labels, every, [list(range(len(every.labels)))])
