"""A trained model: it turns evidence into heads, and heads and items into tags."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from torch import Tensor

from sin.content import Content, as_items, is_blank
from sin.data.dataset import LabelSplit
from sin.data.markup import visible_text
from sin.device import full_precision, in_passes, pass_size
from sin.doubt import chances_of_yes
from sin.encoders import Encoder, SentenceEncoder, encode_items, item_encoder
from sin.encoders.cache import EncodingCache
from sin.errors import ContentError
from sin.folder import Config, fingerprint, write_folder
from sin.heads import (
    AnyHead,
    Decisions,
    Head,
    Reasons,
    Shots,
    Table,
    Tagged,
    Unlearnt,
    verdict_keys,
)
from sin.labels import NO_RULES, Caps, Evidence, label_id, standing_answers, with_examples
from sin.progress import Track, untracked
from sin.taxonomy import Taxonomy, families, levels

H = TypeVar("H", Head, Shots)

_LABELS_A_PASS = 32
_BELIEVED = 0.45  # the least chance of being right at which a teacher's answer becomes an example
_ITEMS_A_PASS = 512
_SHARED_BY_LEVELS = 8  # encodings for each item of a pass, so that its passages fit too


class Model(ABC, Generic[H]):
    """The interface of every kind of model. `sin.models.loading` opens one.

    A model is immutable, and safe to share between threads.
    """

    exclusive: ClassVar[bool] = False  # whether an item gets at most one tag
    needs_calibration = False  # whether calibrating is known to help it
    caps = Caps()  # to which a caller of `adapt` cuts the evidence

    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        self.config = config
        self.tensors = tensors
        self.text_encoder = text_encoder
        self.device = text_encoder.device
        self.labels_a_pass = pass_size(_LABELS_A_PASS, self.device)
        has_no_parts = text_encoder.is_static and not config.features
        self.items_a_pass = pass_size(_ITEMS_A_PASS * (2 if has_no_parts else 1), self.device)
        self.encoder: Encoder = item_encoder(config.features, text_encoder)
        self.fingerprint = fingerprint(config, tensors, text_encoder.digest, self.exclusive)
        self._cleans_text = config.abilities.cleans_text and not config.features
        self.past_labels = {label_id(name): name for name in config.past_labels}

    @abstractmethod
    def past_heads(self) -> list[H]:
        """Return the heads of the past labels, as they are before anyone annotates them."""

    @abstractmethod
    def make_heads(self, evidence: Sequence[Evidence[Content]]) -> list[H]:
        """Make one head for each label, from that label's evidence alone."""

    @abstractmethod
    def stack(self, heads: Sequence[H]) -> Table:
        """Stack these heads into a table that scores cleaned contents."""

    @full_precision()
    def adapt(self, evidence: Sequence[Evidence[Content]]) -> list[H | Unlearnt]:
        """Make each label's head, with its verdicts. A yes and a no for one content cancel."""
        weighed = list(map(self.with_answers, evidence))
        wanted = [x for x in weighed if x.learn]
        learnt = iter(self.make_heads(wanted) if wanted else ())
        heads: list[H | Unlearnt] = []
        for each, taught in zip(evidence, weighed, strict=True):
            head: H | Unlearnt = next(learnt) if each.learn else Unlearnt(each.name, each.group)
            if each.answers and isinstance(head, Head):
                head = replace(head, believed=verdict_keys(taught.positives[len(each.positives) :]))
            yes, no = (
                verdict_keys(each.positives),
                verdict_keys(each.examples[len(each.positives) :]),
            )
            confirmed, denied = np.setdiff1d(yes, no), np.setdiff1d(no, yes)
            heads.append(replace(head, confirmed=confirmed, denied=denied, rules=each.rules))
        return heads

    def with_answers(self, evidence: Evidence[Content]) -> Evidence[Content]:
        """Turn the teachers' answers that deserve belief into examples, after people's own."""
        if not evidence.answers:
            return evidence
        people = replace(evidence, answers=())
        if not (answers := standing_answers(evidence)):
            return people
        items: list[Content] = [x.item for x in answers]
        chances = chances_of_yes(
            self.in_context([*evidence.examples, *items])[0],
            np.arange(len(evidence.examples)) < len(evidence.positives),
            np.array([x.weight if x.yes else -x.weight for x in answers]),
            self.margins(people, items),
        )
        yes = [x.item for x, p in zip(answers, chances, strict=True) if x.yes and p > _BELIEVED]
        no = [
            x.item for x, p in zip(answers, 1 - chances, strict=True) if not x.yes and p > _BELIEVED
        ]
        return with_examples(people, yes, no, self.caps)

    def margins(self, evidence: Evidence[Content], contents: Sequence[Content]) -> NDArray:
        """Learn one label by itself, and give each item's logit less that of the threshold."""
        table = self.table(self.adapt([replace(evidence, group=None, rules=NO_RULES, learn=True)]))
        scores = self.decisions(contents, table).scores[:, 0].astype(float)
        scores, threshold = (
            np.clip(x, 1e-4, 1 - 1e-4) for x in (scores, table.threshold(0) or 0.5)
        )
        return logit(scores) - logit(threshold)

    def in_context(self, contents: Sequence[Content]) -> tuple[NDArray, NDArray]:
        """Give the items' vectors as the learner sees them, and those of any background."""
        vectors = self.embed(contents).cpu().numpy()
        return vectors, vectors[:0]

    @full_precision()
    def table(self, heads: Sequence[H | Unlearnt], muted: Collection[str] = ()) -> Table:
        """Make the table that tags items. Labels named in `muted` compete, but tag nothing."""
        each_level = levels([head for head in heads if not isinstance(head, Unlearnt)])
        shared = _SHARED_BY_LEVELS * self.items_a_pass
        model = self.with_text_cache(shared) if len(each_level) > 1 else self
        stacks = [model.stack(cast(list[H], level)) for level in each_level]
        return _ServedTable(self, stacks, heads, muted)

    def competes(self, head: H, other: H | None = None) -> bool:
        """Tell whether the head's tags depend on `other`, or by default on any other head."""
        if self.exclusive or head.rules.involve_others or (other and other.rules.involve_others):
            return True
        group = getattr(head, "group", None)
        return group is not None and group == getattr(other or head, "group", None)

    @property
    def split(self) -> LabelSplit | None:
        return self.config.split

    @property
    def former_fingerprints(self) -> tuple[str, ...]:
        """The released models that this one was migrated from. Their calibrations fit it too."""
        former = self.config.former_fingerprints
        return (former[self.exclusive],) if former else ()

    @property
    def _stored_config(self) -> Config:
        revision = self.config.encoder_revision or self.text_encoder.revision
        return self.config.model_copy(update={"encoder_revision": revision})

    def _cleaned_evidence(self, evidence: Sequence[Evidence[Content]]) -> list[Evidence[Content]]:
        return [
            replace(
                each,
                positives=self.cleaned(each.positives),
                negatives=self.cleaned(each.negatives),
                passed_over=self.cleaned(each.passed_over),
            )
            for each in evidence
        ]

    def save(self, folder: str | Path, more: Mapping[str, bytes] = {}) -> None:
        """Write the model's folder, with `more` files in it by name."""
        write_folder(Path(folder), self._stored_config, self.tensors, more)

    @full_precision()
    def embed(self, contents: Sequence[Content], track: Track = untracked) -> Tensor:
        """Encode items as (items, width) unit vectors, in the space in which they are compared."""
        return encode_items(self.cleaned(contents), self.encoder, track)

    def cleaned(self, contents: Sequence[Content]) -> Sequence[Content]:
        """Clean the texts before they are encoded. `adapt`, `embed` and tables call this."""
        if not self._cleans_text:
            return contents
        return [self.text_encoder.cleaned(x) if isinstance(x, str) else x for x in contents]

    def cannot_read(self, content: Content) -> bool:
        """Tell whether this is a text in a script that the encoder does not know."""
        is_text = self._cleans_text and isinstance(content, str)
        return is_text and not self.text_encoder.can_read(visible_text(str(content)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the weights and the encoder's name, as a folder holds them."""
        from sin.models.loading import restore

        return restore, (self._stored_config, self.tensors, self.exclusive, self.fingerprint)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def with_encoding_cache(self, count: int) -> Self:
        """Return a copy that shares the weights and keeps the last `count` encodings."""
        twin = copy.copy(self)
        twin.encoder = EncodingCache(self.encoder, count)
        return twin

    def with_text_cache(self, count: int) -> Self:
        """Add an encoding cache if a network reads the items. Otherwise one gains nothing."""
        is_quick = self.config.features or self.text_encoder.is_static
        return self if is_quick else self.with_encoding_cache(count)

    def with_cache_of(self, other: "Model") -> Self:
        """Return a copy that shares the other's encoding cache, if the two encode alike."""
        twin, cache = copy.copy(self), other.encoder
        if isinstance(cache, EncodingCache) and cache.is_of(self.encoder):
            twin.encoder = cache
        return twin

    def checked(self, contents: Iterable[Content], name: str) -> list[Content]:
        """Turn a caller's argument `name` into items, or name its first invalid one."""
        contents = as_items(contents, name, not self.config.features)
        for index, content in enumerate(contents):
            try:
                self.encoder.check(content)
            except ContentError as error:
                raise ContentError(f"{name}[{index}]: {error}") from None
        return contents

    def can_learn_from(self, content: Content) -> bool:
        """Tell whether the content can be an example: valid, readable and not blank."""
        try:
            self.encoder.check(content)
        except ContentError:
            return False
        return not is_blank(*self.cleaned([content]))

    def find_unreadable(self, contents: Sequence[Content], decisions: Decisions) -> list[bool]:
        """Tell, for each item of one pass of `decide`, whether the model cannot read it.

        Such a text was blanked, so only items that score zero for every label are looked at again.
        """
        if not self._cleans_text:
            return [False] * len(contents)
        own = True if decisions.rules is None else decisions.rules == 0
        totals = zip(contents, decisions.scores.sum(1, where=own).tolist(), strict=True)
        return [total == 0 and self.cannot_read(content) for content, total in totals]

    def tag(
        self, contents: Sequence[Content], table: Table, *, scores: bool = False
    ) -> list[Tagged]:
        """Tag each item with the table's labels. `contents` must have passed `encoder.check`."""
        results: list[Tagged] = []
        for start, decisions in self.decide(contents, table):
            flags = self.find_unreadable(contents[start : start + len(decisions.cut)], decisions)
            for result, unreadable in zip(
                decisions.tagged(table.labels, scores), flags, strict=True
            ):
                results.append(replace(result, unreadable=True) if unreadable else result)
        return results

    def decisions(self, contents: Sequence[Content], table: Table) -> Decisions:
        """Score every item against every label. A blank item has no tag."""
        passes: list[Decisions] = [x for _, x in self.decide(contents, table)] if contents else []
        none = np.zeros((0, len(table.labels)), np.float32)
        scores = np.vstack([none, *(each.scores for each in passes)])
        emitted = np.vstack([none > 0, *(each.emitted for each in passes)])
        return Decisions(scores, emitted & (scores > 0), [x for each in passes for x in each.cut])

    @torch.no_grad()
    def decide(self, contents: Sequence[Content], table: Table) -> Iterator[tuple[int, Decisions]]:
        """Score items a batch at a time, and yield each batch's first index and decisions."""
        start = 0
        for decisions in in_passes(table.decide, contents, self.items_a_pass):
            yield start, decisions
            start += len(decisions.cut)


class _ServedTable:
    """A model's table for contents as they come: blank ones score zero, and the taxonomy holds.

    `stacks` score the `levels` of the tree. A label has its score from the last that holds it.
    """

    def __init__(
        self,
        model: Model,
        stacks: Sequence[Table],
        heads: Sequence[AnyHead],
        muted: Collection[str],
    ) -> None:
        self._stacks, self._clean = stacks, model.cleaned
        self._places = {x: (stack, n) for stack in stacks for n, x in enumerate(stack.labels)}
        by_label = {head.label: head for head in heads}
        labels = [*self._places, *sorted(by_label.keys() - self._places.keys())]
        # Of tags with equal scores a parent then comes first, so no cut parts it from its child.
        self.labels = sorted(labels, key=lambda label: by_label[label].rules.depth)
        column_of = {label: column for column, label in enumerate(self.labels)}
        self._columns = [[column_of[label] for label in stack.labels] for stack in stacks]
        self._taxonomy = Taxonomy([by_label[x] for x in self.labels], model.exclusive, muted)
        self._families = families(
            {column_of[x]: by_label[x] for x in self._places}, model.past_labels
        )
        related = {x for each in self._families for x in (each.parent, *each.children)}
        # Where competition decides in place of a threshold, the relatives change no tag.
        self._thresholds = {x: bar for x in related if (bar := self.threshold(x)) is not None}

    @full_precision()
    def decide(self, contents: Sequence[Content]) -> Decisions:
        decisions = self._by_model(cleaned := self._clean(contents))
        blank = list(map(is_blank, cleaned))
        decisions.scores[blank], decisions.emitted[blank] = 0, False
        return self._taxonomy.apply(contents, decisions)

    def threshold(self, column: int) -> float | None:
        place = self._places.get(self.labels[column])
        return place and place[0].threshold(place[1])

    @full_precision()
    def explain(self, content: Content, column: int) -> Reasons:
        if not (place := self._places.get(self.labels[column])):
            return Reasons(None, None)
        (stack, own), cleaned = place, self._clean([content])
        parts, factors = reasons = stack.explain(cleaned[0], own)
        if not self._families:
            return reasons
        scores = stack.decide(cleaned).scores[0, own], self._by_model(cleaned).scores[0, column]
        alone, related = np.clip(scores, 1e-30, 1 - 1e-7)
        return Reasons(
            parts and parts | {"relatives": float(logit(related) - logit(alone))},
            factors and factors | {"relatives": float(related / alone)},
        )

    def _by_model(self, cleaned: Sequence[Content]) -> Decisions:
        if self._stacks[-1].labels == self.labels:
            return self._stacks[-1].decide(cleaned)
        scores = np.zeros((len(cleaned), len(self.labels)), np.float32)
        emitted = np.zeros(scores.shape, bool)
        for stack, columns in zip(self._stacks, self._columns, strict=True):
            scores[:, columns], emitted[:, columns], cut = stack.decide(cleaned)
        for family in self._families:
            family.reconcile(scores)
        related = list(self._thresholds)
        emitted[:, related] = scores[:, related] >= np.array([*self._thresholds.values()])
        return Decisions(scores, emitted, cut)
