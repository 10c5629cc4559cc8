"""SIN for any domain, as served."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain, pairwise

import torch
from torch import Tensor

from sin.content import Content
from sin.device import in_passes
from sin.encoders import SentenceEncoder
from sin.folder import Config, stored
from sin.heads import Head, Table
from sin.labels import WIDEST_CAPS, Evidence
from sin.model import Model
from sin.models.answers import Change
from sin.models.blocks import Blocks
from sin.models.corrector import Placed, can_overrule, overruled
from sin.models.general.background import Background, packed, unpacked
from sin.models.general.items import Read, Seen, read_items, read_names
from sin.models.general.learner import FewShot, Learner
from sin.models.general.prior import Mix, Standard
from sin.models.general.table import Block, GeneralTable
from sin.models.general.views import SIZES, Views, scores_of
from sin.progress import Track, untracked
from sin.teaching import in_order, passes

# A model in the package has a background from other streams, and a learner that expects one.
# Calibrating replaces the first, and puts the spare learner in place of the second.
_LEARNER, _SPARE = "learner.", "calibrated."
_ITEMS_A_READ = 512


class GeneralModel(Model[Head]):
    caps = WIDEST_CAPS

    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        super().__init__(config, tensors, text_encoder)
        self._learner = Learner()
        self._learner.load_state_dict(_under(_LEARNER, tensors))
        self._learner.to(self.device).requires_grad_(False)
        if self.past_labels or tensors["background"].shape[1] != self.encoder.width:
            raise RuntimeError("the configuration does not describe these weights")
        self._background = Background(unpacked(tensors, self.device))
        self._blocks = Blocks(partial(Block, device=self.device))

    def past_heads(self) -> list[Head]:
        return []

    @torch.no_grad()
    def adapt(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        groups = passes(list(map(in_order, evidence)), self.labels_a_pass)
        return [x for group in groups for x in chain(*in_passes(self._adapt, group, len(group)))]

    def table(self, heads: Sequence[Head]) -> Table:
        return GeneralTable(heads, self.encoder, self._background, self._blocks)

    def _adapt(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        background = self._background
        called = [[each.name, *each.former_names] for each in evidence]
        described = [
            e.description for e, names in zip(evidence, called, strict=True) for _ in names
        ]
        names = self._apart(read_names(self.text_encoder, [*chain(*called)], described), called)
        given = [each.examples for each in evidence]
        examples = self._apart(read_items(self.encoder, [*chain(*given)]), given)
        shots = [x.span(0, len(e.positives)) for x, e in zip(examples, evidence, strict=True)]
        few = FewShot.of(background, names, shots)
        mixes = self._learner.prior(few.case)

        heads = []
        for row, (each, items) in enumerate(zip(evidence, examples, strict=True)):
            views, standard, mix = few.views[row], few.standard.of_label(row), mixes.of_label(row)
            others = standard(scores_of([views], items.span(len(each.positives), len(items))))
            scores = torch.cat([few.held_out[row], others[0]])
            placed = Placed(scores @ mix.weights[0] + mix.bias, scores, items.own)
            usual = mix.scored(few.case.background[row, None], few.case.weights[row, None])
            change, threshold = self._learner.corrector(each, placed, usual, background.own)
            if can_overrule(each):
                change = overruled(each, placed, change, threshold)
            heads.append(_head(each.name, views, standard, mix, change, threshold))
        return heads

    def _apart(self, read: Read, groups: Sequence[Sequence[object]]) -> list[Seen]:
        seen = self._background.see(read)
        return [seen.span(*ends) for ends in pairwise(accumulate(map(len, groups), initial=0))]


def _head(
    label: str, views: Views, standard: Standard, mix: Mix, change: Change, threshold: Tensor
) -> Head:
    """Folds the standardising and the answers into the views."""
    weights = (change.slope * mix.weights + change.views)[0] / standard.spread[0, 0]
    bias = change.slope * mix.bias + change.offset - weights @ standard.centre[0, 0]
    on_dense, on_probes, on_words = weights.split(list(SIZES))
    dense = on_dense @ views.dense
    dense[: change.direction.shape[1]] += change.direction[0]
    parts = dense, views.probes.flatten(), on_probes, views.words @ on_words
    dense_, probes, probe_weights, term_weights = (x.cpu().numpy().copy() for x in parts)
    sparse = probes, probe_weights, views.terms, term_weights
    return Head(label, dense_, float(bias), 0.0, float(threshold.sigmoid()), *sparse)


def pack(learner: Learner, calibrated: Learner, background: Read) -> dict[str, Tensor]:
    """What a folder holds of a model that awaits a background of the user's own."""
    state = learner.state_dict(prefix=_LEARNER) | calibrated.state_dict(prefix=_SPARE)
    return stored(state) | packed(background)


def calibrated(
    model: Model, sample: Sequence[Content], track: Track = untracked
) -> dict[str, Tensor]:
    """The model's tensors, for this sample of the stream that it tags."""
    starts = track(range(0, len(sample), _ITEMS_A_READ), "Encoding items")
    read = Read.joined([read_items(model.encoder, sample[x : x + _ITEMS_A_READ]) for x in starts])
    learner = _under(_SPARE, model.tensors) or _under(_LEARNER, model.tensors)
    return {_LEARNER + name: value for name, value in learner.items()} | packed(read)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {x.removeprefix(prefix): value for x, value in tensors.items() if x.startswith(prefix)}
