"""The built-in learner as a `Model`: it joins the encoder, the background and the weights."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise

import torch
from numpy.typing import NDArray
from torch import Tensor

from sin.content import Content, identity
from sin.defaults import BUILTIN_ENCODERS
from sin.device import full_precision, in_passes
from sin.encoders import Encoder, SentenceEncoder, item_encoder
from sin.encoders.base import MAX_WIDTH
from sin.encoders.correction import Targets, corrected
from sin.encoders.features import FoldedFeatures
from sin.encoders.parts import Encodings
from sin.encoders.tuned import TunedEncoder, with_changes
from sin.folder import Config, fingerprint, read_folder
from sin.formats import NEWEST_FORMAT
from sin.heads import Head, Table, verdict_keys
from sin.labels import WIDEST_CAPS, Evidence, content_key, one_of_each_copy, passes
from sin.model import Model
from sin.models.backgrounds import (
    BACKGROUND,
    FOR_TEXTS,
    FOR_VECTORS,
    GENERAL,
    LEARNER,
    TARGETS,
    TUNED,
    prefixed,
    under,
)
from sin.models.builtin.anchors import ANCHORS, Anchors
from sin.models.builtin.background import Background, packed, unpacked
from sin.models.builtin.items import EncodedItems, WhitenedItems, nameless, read_names
from sin.models.builtin.learner import Learner, make_heads
from sin.models.builtin.passages import Passages, read_contents, read_with_passages, without_footer
from sin.models.builtin.projection import PROJECTION, Projection
from sin.models.builtin.table import BuiltinTable, TableCache
from sin.progress import Track, untracked

KIND = "sin-general"
NEAR = "near"  # a tensor: how many of the background's items can be neighbours, if not all
_ITEMS_A_READ = 512


class BuiltinModel(Model[Head]):
    """A model for any domain. It has no past labels, and learns each from its evidence."""

    caps = WIDEST_CAPS

    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        tuning = under(TUNED, tensors)
        super().__init__(config, tensors, text_encoder := with_changes(text_encoder, tuning))
        self.encoder = builtin_encoder(config.features, text_encoder)
        self.needs_calibration = BACKGROUND not in tensors
        self._learner = Learner.of(under(LEARNER, tensors)).to(self.device)
        samples = [self._sample(each) for each in (tensors, under(GENERAL, tensors))]
        if self.past_labels or {x.encodings.vectors.shape[1] for x in samples if x} != {
            self.encoder.width
        }:
            raise RuntimeError("the configuration does not describe these weights")
        self._name_encoder = text_encoder
        if samples[0] and (targets := under(TARGETS, tensors)):
            vectors, _, _, cut = samples[0].encodings
            self._name_encoder, vectors = corrected(text_encoder, vectors, Targets.of(targets))
            self.encoder = self._name_encoder
            samples[0] = samples[0]._replace(encodings=Encodings.whole(vectors, cut))
        near = int(tensors[NEAR]) if NEAR in tensors else None
        layers = {name: x.to(self.device) for name, x in under(PROJECTION, tuning).items()}
        projection = Projection(**layers) if layers else None
        self.background = Background(samples[0], samples[1], not config.features, near, projection)
        self._table_cache = TableCache(self.background, self._learner.joint)

    def past_heads(self) -> list[Head]:
        return []

    @torch.no_grad()
    def make_heads(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        runs = passes(list(map(_without_copies, evidence)), self.labels_a_pass)
        make = partial(self._make_heads, _ExampleReader(self.encoder, self.background))
        return [x for run in runs for x in chain(*in_passes(make, run, len(run)))]

    def stack(self, heads: Sequence[Head]) -> Table:
        return BuiltinTable(heads, self.encoder, self._table_cache)

    def competes(self, head: Head, other: Head | None = None) -> bool:
        return True

    def cleaned(self, contents: Sequence[Content]) -> Sequence[Content]:
        """Also leave out what carries no meaning, such as encoded blobs, and mend typos."""
        denoised = self.text_encoder.denoised
        return [denoised(x) if isinstance(x, str) else x for x in super().cleaned(contents)]

    @full_precision()
    def embed(self, contents: Sequence[Content], track: Track = untracked) -> Tensor:
        """Encode as a table does, so that cached encodings serve for tagging too."""
        contents = self.cleaned(contents)
        starts = track(range(0, len(contents) or 1, _ITEMS_A_READ), "Encoding items")
        read = (read_contents(self.encoder, contents[x : x + _ITEMS_A_READ]) for x in starts)
        return torch.cat([each.encodings.vectors for each in read])

    @full_precision()
    def in_context(self, contents: Sequence[Content]) -> tuple[NDArray, NDArray]:
        """Whiten the items, each with its neighbourhood. The background ends in general items."""
        contents, starts = self.cleaned(contents), range(0, len(contents), _ITEMS_A_READ)
        read = (read_contents(self.encoder, contents[x : x + _ITEMS_A_READ]) for x in starts)
        vectors = torch.cat([self.background.whiten(each).vectors for each in read])
        return vectors.cpu().numpy(), self.background.items.vectors.cpu().numpy()

    def as_read(
        self, evidence: Sequence[Evidence[Content]]
    ) -> tuple[list[Evidence[Content]], list[list[str]]]:
        """Clean the labels' examples and take their footers off. Return both."""
        evidence = self._cleaned_evidence(evidence)
        if self.config.features:
            return evidence, []
        stripped = [without_footer(each, self.text_encoder) for each in evidence]
        return [x for x, _ in stripped], [footers for _, footers in stripped]

    def _sample(self, tensors: dict[str, Tensor]) -> EncodedItems | None:
        """Unpack a sample, and carry it over to the encoder's space if that is tuned."""
        if BACKGROUND not in tensors:
            return None
        sample = unpacked(tensors, self.device)
        if isinstance(self.text_encoder, TunedEncoder):
            carried = self.text_encoder.carried(sample.encodings)
            if anchors := under(TUNED + ANCHORS, self.tensors):
                vectors = Anchors(**anchors).mended(sample.encodings.vectors, carried.vectors)
                carried = carried._replace(vectors=vectors)
            return sample._replace(encodings=carried)
        return sample

    def _make_heads(
        self, reader: "_ExampleReader", evidence: Sequence[Evidence[Content]]
    ) -> list[Head]:
        keys = [verdict_keys(each.examples) for each in evidence]
        evidence, lines = self.as_read(evidence)
        footers = list(map(self._passages, lines))
        called = [[each.name, *each.former_names] for each in evidence]
        described = [
            e.description for e, names in zip(evidence, called, strict=True) for _ in names
        ]
        if self.config.features:
            named = nameless(len(described), self.encoder.width, self.device)
        else:
            named = read_names(self._name_encoder, [*chain(*called)], described)
        names, given = _split(self.background.whiten(named), called), [x.examples for x in evidence]
        examples = _split(reader.read([*chain(*given)]), given)
        return make_heads(self._learner, self.background, evidence, names, examples, keys, footers)

    def _passages(self, footers: Sequence[str]) -> Passages | None:
        if not footers:
            return None
        # The line break makes a footer count as a long text, which is cut into passages.
        read = list(read_with_passages(self.encoder, [f"{x}\n" for x in footers]))
        sizes = [size for each in read for size in each.sizes]
        return Passages.of(EncodedItems.joined([x.passages for x in read]), sizes, self.background)


class OneGroupModel(BuiltinModel):
    """The built-in learner in exclusive mode: all labels form one group."""

    exclusive = True

    def make_heads(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        return super().make_heads([replace(each, group="") for each in evidence])


class _ExampleReader:
    """Whitens the examples of one pass after another, and reuses those of the pass before.

    In a sheet with a column for each label, all labels have nearly the same noes.
    """

    def __init__(self, encoder: Encoder, background: Background) -> None:
        self._encoder, self._background = encoder, background
        self._last: list[WhitenedItems] = []
        self._keys: list[bytes] = []

    def read(self, contents: Sequence[Content]) -> WhitenedItems:
        keys, known = list(map(identity, contents)), set(self._keys)
        new = {key: x for key, x in zip(keys, contents, strict=True) if key not in known}
        with torch.inference_mode():
            fresh = self._background.whiten(read_contents(self._encoder, [*new.values()]))
        rows = {key: row for row, key in enumerate(chain(self._keys, new))}
        items = WhitenedItems.joined([*self._last, fresh]).take([rows[key] for key in keys])
        self._last, self._keys = [items], keys
        return items


def _split(items: WhitenedItems, groups: Sequence[Sequence[object]]) -> list[WhitenedItems]:
    """Split the items into runs as long as each of `groups`."""
    return [items.span(*ends) for ends in pairwise(accumulate(map(len, groups), initial=0))]


def _without_copies(evidence: Evidence[Content]) -> Evidence[Content]:
    """Keep one of the positives that are near copies, or they would make the label narrow.

    Beside noes two are kept, so that a no to something alike cannot outweigh them all.
    """
    kept = one_of_each_copy(evidence.positives)
    if evidence.negatives:
        keys = set(map(content_key, kept))
        kept += one_of_each_copy(x for x in evidence.positives if content_key(x) not in keys)
    return replace(evidence, positives=kept)


def builtin_encoder(features: int | None, text_encoder: SentenceEncoder) -> Encoder:
    """Choose the encoder of items. Very wide vectors are folded into fewer dimensions."""
    if features and features > MAX_WIDTH:
        return FoldedFeatures(features, text_encoder.device)
    return item_encoder(features, text_encoder)


def migrated(config: Config, tensors: dict[str, Tensor]) -> tuple[Config, dict[str, Tensor]]:
    """Give a model of an earlier format the packaged learner, and keep its background."""
    if config.format == NEWEST_FORMAT:
        return config, tensors
    name = next((x for x, own in BUILTIN_ENCODERS.items() if own == config.encoder), "builtin")
    packaged, theirs = read_folder(name)
    background = {key: x for key, x in tensors.items() if key.startswith(BACKGROUND)}
    if under(FOR_TEXTS, tensors):  # it was never calibrated
        kept = prefixed(GENERAL, background) | prefixed(FOR_VECTORS, under(FOR_VECTORS, theirs))
    else:
        same_space = packaged.encoder_digest == config.encoder_digest
        kept = background | prefixed(GENERAL, under(GENERAL, theirs) if same_space else {})
    kept |= prefixed(LEARNER, under(FOR_VECTORS if config.features else LEARNER, theirs))
    kept |= {NEAR: tensors[NEAR]} if NEAR in tensors else {}
    former = tuple(fingerprint(config, tensors, config.encoder_digest, x) for x in (False, True))
    changes = {"format": NEWEST_FORMAT, "trained_on": packaged.trained_on}
    return config.model_copy(update=changes | {"former_fingerprints": former}), kept


def background_of(encoder: Encoder, sample: Sequence[Content], track: Track) -> dict[str, Tensor]:
    """Encode a sample of the stream as the tensors of a background."""
    starts = track(range(0, len(sample), _ITEMS_A_READ), "Encoding items")
    read = [read_contents(encoder, sample[x : x + _ITEMS_A_READ]) for x in starts]
    return packed(EncodedItems.joined(read))
