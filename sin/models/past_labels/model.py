"""SIN as served: a linear head for each label."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from sin.content import Content
from sin.device import in_passes
from sin.encoders import SentenceEncoder
from sin.folder import Config
from sin.heads import Head, Table
from sin.labels import WIDEST_CAPS, Caps, Evidence, capped, in_order, label_id
from sin.model import Model
from sin.models.backgrounds import needs_calibration
from sin.models.groups.best_tag import BestTags, columns_by_group
from sin.models.past_labels.answering import has_answers, learn_from_answers
from sin.models.past_labels.facts import amount_facts
from sin.models.past_labels.mentions import Mentions
from sin.models.past_labels.overrule import overrule
from sin.models.past_labels.space import FEATURES, INPUT, Provenance, Space
from sin.models.past_labels.table import HeadTable, Stacker
from sin.models.past_labels.tensors import Examples, Linear, Support
from sin.models.past_labels.weights import Weights

_Labels = Sequence[Evidence[Content]]


class PastLabelsModel(Model[Head]):
    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        super().__init__(config, tensors, text_encoder)
        weights = Weights.unpack(tensors, self.device)
        names_fit = len(self.past_labels) in (0, len(weights.extractor.past_vectors))
        if not names_fit or weights.background.shape[1] != self.encoder.width:
            raise RuntimeError("the configuration does not describe these weights")
        self._learner, self._corrector = weights.learner, weights.corrector
        if self._corrector:
            self.caps = WIDEST_CAPS
        self.needs_calibration = needs_calibration(tensors)
        borrowed = Provenance.FOREIGN if self.needs_calibration else Provenance.CALIBRATED
        self.space = Space(
            weights.classifier,
            weights.extractor,
            weights.background,
            config.features is None,
            Provenance.OWN if self.past_labels else borrowed,
        )
        past_weights, past_bias = self.space.past_heads()
        self._past = Linear(past_weights, past_bias, torch.zeros_like(past_bias))
        self._past_rows = {label: row for row, label in enumerate(self.past_labels)}
        names = config.past_labels
        untouched = _heads(names, self._past, [config.past_threshold] * len(names))
        self._stacker = Stacker(self.space, untouched)

    def past_heads(self) -> list[Head]:
        return list(self._stacker.untouched)

    @torch.no_grad()
    def adapt(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        kinds: dict[Callable[[_Labels], list[Head]], list[int]] = defaultdict(list)
        evidence = self._cleaned_evidence(evidence)
        for row, each in enumerate(evidence):
            new = self._adapt_new if each.positives else self._adapt_named
            new = self._adapt_answered if self.learns_from_answers(each) else new
            kinds[self._adapt_past if label_id(each.name) in self._past_rows else new].append(row)
        heads: dict[int, Head] = {}
        for adapt, rows in kinds.items():
            passes = in_passes(adapt, [evidence[row] for row in rows], self.labels_a_pass)
            heads.update(zip(rows, chain.from_iterable(passes), strict=True))
        return [
            heads[row] if each.group is None else replace(heads[row], group=each.group)
            for row, each in enumerate(evidence)
        ]

    def table(self, heads: Sequence[Head]) -> Table:
        table = HeadTable(heads, self.encoder, self._stacker)
        groups = {head.label: head.group for head in heads if head.group is not None}
        if not groups:
            return table
        return BestTags(table.labels, table, columns_by_group(map(groups.get, table.labels)))

    def learn(self, support: Support) -> tuple[Linear, Tensor]:
        """Heads for new labels with positives, and the (labels,) scores from which they fire."""
        thresholds = self._learner.threshold(amount_facts(support))
        linear = self._learner(self.space, support)
        return overrule(self.space, support.negatives, linear, thresholds), thresholds.sigmoid()

    def learns_from_answers(self, evidence: Evidence[Any]) -> bool:
        """Whether a new label's head is `learn_answered`'s to make, and not `learn`'s."""
        return bool(self._corrector) and has_answers(evidence)

    def learn_answered(
        self, evidence: Evidence[Any], name: Tensor, examples: Examples
    ) -> tuple[Linear, Tensor]:
        """As `learn`, for one label. Its positives are `in_order`."""
        assert self._corrector
        networks = self._learner, self._corrector
        linear, threshold = learn_from_answers(networks, self.space, evidence, name, examples)
        return linear, threshold.sigmoid()

    def _adapt_new(self, evidence: _Labels) -> list[Head]:
        called = list(map(self._under_best_name, evidence))
        linear, thresholds = self.learn(self._support(called))
        heads = _heads([e.name for e in called], linear, thresholds.tolist())
        return list(map(_shown_as, heads, evidence))

    def _adapt_answered(self, evidence: _Labels) -> list[Head]:
        heads = []
        for each in map(self._under_best_name, map(in_order, evidence)):
            (name,) = self.text_encoder.encode_names([each.name], [each.description])
            examples = self._examples([each.name], [each.examples])
            linear, threshold = self.learn_answered(each, name, examples)
            heads += _heads([each.name], linear, threshold.tolist())
        return list(map(_shown_as, heads, evidence))

    def _under_best_name(self, evidence: Evidence[Content]) -> Evidence[Content]:
        """Of its present and former names, the one that the shots bear out best."""
        if not (self._corrector and evidence.former_names):
            return evidence
        names = [evidence.name, *evidence.former_names]
        encoded = self.text_encoder.encode_names(names, [evidence.description] * len(names))
        blocks = self.space.split(self._examples(names[:1], [evidence.positives]).centroid()[0])
        fits = (
            self.space.extractor.label_vectors(encoded)
            @ blocks[INPUT if self.space.text else FEATURES]
        )
        return replace(evidence, name=names[int(fits.argmax())])

    def _adapt_named(self, evidence: _Labels) -> list[Head]:
        support, from_name = self._support(evidence), self._learner.from_name
        thresholds = from_name.threshold.expand(len(evidence))
        linear = from_name(self.space, support.names)
        linear = overrule(self.space, support.negatives, linear, thresholds)
        return _heads([e.name for e in evidence], linear, thresholds.sigmoid().tolist())

    def _adapt_past(self, evidence: _Labels) -> list[Head]:
        rows = [self._past_rows[label_id(e.name)] for e in evidence]
        start = Linear(*(part[rows] for part in self._past))
        support = self._support(evidence)
        linear = self._learner.refine(self.space, support, start)
        thresholds = torch.full_like(linear.bias, self.config.past_threshold).logit(eps=1e-6)
        linear = overrule(self.space, support.negatives, linear, thresholds)
        names = [self.config.past_labels[row] for row in rows]
        return _heads(names, linear, [self.config.past_threshold] * len(rows))

    def _support(self, evidence: _Labels) -> Support:
        if self._corrector:  # the few-shot learner reads no more than it was trained on
            evidence = [capped(each, Caps()) for each in evidence]
        names = [e.name for e in evidence]
        vectors = self.text_encoder.encode_names(names, [e.description for e in evidence])
        return Support.of(evidence, vectors, partial(self._examples, names))

    def _examples(self, names: Sequence[str], groups: Sequence[Sequence[Content]]) -> Examples:
        inputs, _ = self.encoder.encode([content for group in groups for content in group])
        found = [Mentions([n]).find(group)[:, 0] for n, group in zip(names, groups, strict=True)]
        return Examples.padded(self.space.represent(inputs), found)


def _shown_as(head: Head, evidence: Evidence[Content]) -> Head:
    if head.label == evidence.name:
        return head
    return replace(head, label=evidence.name, called=head.label)


def _heads(names: Sequence[str], linear: Linear, thresholds: Sequence[float]) -> list[Head]:
    weights, bias, mention = (part.cpu().numpy() for part in linear)
    return [
        Head(name, weights[row], float(bias[row]), float(mention[row]), thresholds[row])
        for row, name in enumerate(names)
    ]
