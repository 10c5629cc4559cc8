"""The built-in learner as a `Model`: it joins the encoder, the background and the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import cast

import torch
from torch import Tensor

from sin.content import Content
from sin.device import in_passes
from sin.encoders import Encoder, SentenceEncoder, item_encoder
from sin.encoders.base import MAX_WIDTH
from sin.encoders.features import FoldedFeatures
from sin.folder import Config, stored
from sin.heads import Head, Table
from sin.labels import WIDEST_CAPS, Evidence, in_order, passes
from sin.model import Model
from sin.models.backgrounds import LEARNER, needs_calibration, under
from sin.models.builtin.background import Background, packed, unpacked
from sin.models.builtin.groups import GroupScorer
from sin.models.builtin.items import EncodedItems, WhitenedItems, nameless, read_items, read_names
from sin.models.builtin.learner import Learner, make_heads
from sin.models.builtin.passages import Passages, cut_passages, without_footer
from sin.models.builtin.table import BuiltinTable, TableCache
from sin.progress import Track, untracked

KIND = "sin-general"
NEAR = "near"  # a tensor: how many of the background's items can be neighbours, if not all
_ITEMS_A_READ = 512


class BuiltinModel(Model[Head]):
    """A model for any domain. It has no past labels, and learns each from its evidence."""

    caps = WIDEST_CAPS

    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        super().__init__(config, tensors, text_encoder)
        self.encoder = builtin_encoder(config.features, text_encoder)
        self.needs_calibration = needs_calibration(tensors)
        self._learner = Learner.of(under(LEARNER, tensors)).to(self.device)
        if self.past_labels or tensors["background"].shape[1] != self.encoder.width:
            raise RuntimeError("the configuration does not describe these weights")
        near = int(tensors[NEAR]) if NEAR in tensors else None
        self.background = Background(
            unpacked(tensors, self.device), not config.features, self.needs_calibration, near
        )
        self._table_cache = TableCache(
            self.background, cast(list[GroupScorer], [*self._learner.referees])
        )

    def past_heads(self) -> list[Head]:
        return []

    @torch.no_grad()
    def adapt(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        groups = passes(list(map(in_order, self._cleaned_evidence(evidence))), self.labels_a_pass)
        return [x for group in groups for x in chain(*in_passes(self._adapt, group, len(group)))]

    def embed(self, contents: Sequence[Content], track: Track = untracked) -> Tensor:
        """Encode by way of the parts, so that cached encodings serve for tagging too."""
        contents = self.cleaned(contents)
        starts = track(range(0, len(contents) or 1, _ITEMS_A_READ), "Encoding items")
        parts = (self.encoder.encode_parts(contents[x : x + _ITEMS_A_READ]) for x in starts)
        return torch.cat([each.vectors for each in parts])

    def table(self, heads: Sequence[Head]) -> Table:
        return BuiltinTable(heads, self.encoder, self._table_cache)

    def _adapt(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        footers: Sequence[list[str]] = [[] for _ in evidence]
        if not self.config.features:
            cleaned = (without_footer(each, self.text_encoder) for each in evidence)
            evidence, footers = zip(*cleaned, strict=True)
        called = [[each.name, *each.former_names] for each in evidence]
        described = [
            e.description for e, names in zip(evidence, called, strict=True) for _ in names
        ]
        if self.config.features:
            named = nameless(len(described), self.encoder.width, self.device)
        else:
            named = read_names(self.text_encoder, [*chain(*called)], described)
        names, given = self._whiten_by_label(named, called), [each.examples for each in evidence]
        examples = self._whiten_by_label(read_items(self.encoder, [*chain(*given)]), given)
        return make_heads(
            self._learner, self.background, evidence, names, examples, self._passages, footers
        )

    def _passages(self, contents: Sequence[Content]) -> Passages | None:
        return Passages.of(map(cut_passages, contents), self.encoder, self.background)

    def _whiten_by_label(
        self, read: EncodedItems, groups: Sequence[Sequence[object]]
    ) -> list[WhitenedItems]:
        """Whiten the items, and split them into runs as long as each of `groups`."""
        items = self.background.whiten(read)
        return [items.span(*ends) for ends in pairwise(accumulate(map(len, groups), initial=0))]


class OneGroupModel(BuiltinModel):
    """The built-in learner in exclusive mode: all labels form one group."""

    exclusive = True

    def adapt(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        return super().adapt([replace(each, group="") for each in evidence])


def builtin_encoder(features: int | None, text_encoder: SentenceEncoder) -> Encoder:
    """Choose the encoder of items. Very wide vectors are folded into fewer dimensions."""
    if features and features > MAX_WIDTH:
        return FoldedFeatures(features, text_encoder.device)
    return item_encoder(features, text_encoder)


def pack(learners: Mapping[str, Learner], background: EncodedItems) -> dict[str, Tensor]:
    """Give an uncalibrated model's tensors: each learner under its prefix, and a background."""
    states = (learner.state_dict(prefix=prefix) for prefix, learner in learners.items())
    return stored({name: x for state in states for name, x in state.items()}) | packed(background)


def background_of(encoder: Encoder, sample: Sequence[Content], track: Track) -> dict[str, Tensor]:
    """Encode a sample of the stream as the tensors of a background."""
    starts = track(range(0, len(sample), _ITEMS_A_READ), "Encoding items")
    return packed(
        EncodedItems.joined([read_items(encoder, sample[x : x + _ITEMS_A_READ]) for x in starts])
    )
