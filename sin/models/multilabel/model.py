"""SIN as served: a linear head for each label."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain

import torch
from torch import Tensor

from sin.content import Content
from sin.device import in_passes
from sin.encoders import SentenceEncoder
from sin.folder import Config
from sin.heads import Head, Table
from sin.labels import Evidence, label_id
from sin.model import Model
from sin.models.multilabel.facts import amount_facts
from sin.models.multilabel.head_table import HeadTable, Stacker
from sin.models.multilabel.mentions import Mentions
from sin.models.multilabel.overrule import overrule
from sin.models.multilabel.space import Provenance, Space
from sin.models.multilabel.tensors import Examples, Linear, Support
from sin.models.multilabel.weights import Weights, awaits_background

_Labels = Sequence[Evidence[Content]]


class SinModel(Model[Head]):
    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        super().__init__(config, tensors, text_encoder)
        weights = Weights.unpack(tensors, self.device)
        names_fit = len(self.past_labels) in (0, len(weights.extractor.past_vectors))
        if not names_fit or weights.background.shape[1] != self.encoder.width:
            raise RuntimeError("the configuration does not describe these weights")
        self._learner = weights.learner
        borrowed = Provenance.FOREIGN if awaits_background(tensors) else Provenance.CALIBRATED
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
        for row, each in enumerate(evidence):
            new = self._adapt_new if each.positives else self._adapt_named
            kinds[self._adapt_past if label_id(each.name) in self._past_rows else new].append(row)
        heads: dict[int, Head] = {}
        for adapt, rows in kinds.items():
            passes = in_passes(adapt, [evidence[row] for row in rows], self.labels_a_pass)
            heads.update(zip(rows, chain.from_iterable(passes), strict=True))
        return [heads[row] for row in range(len(evidence))]

    def table(self, heads: Sequence[Head]) -> Table:
        return HeadTable(heads, self.encoder, self._stacker)

    def learn(self, support: Support) -> tuple[Linear, Tensor]:
        """Heads for new labels with positives, and the (labels,) scores from which they fire."""
        thresholds = self._learner.threshold(amount_facts(support))
        linear = self._learner(self.space, support)
        return overrule(self.space, support.negatives, linear, thresholds), thresholds.sigmoid()

    def _adapt_new(self, evidence: _Labels) -> list[Head]:
        linear, thresholds = self.learn(self._support(evidence))
        return _heads([e.name for e in evidence], linear, thresholds.tolist())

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
        names = [e.name for e in evidence]

        def examples(groups: list[Sequence[Content]]) -> Examples:
            inputs, _ = self.encoder.encode([content for group in groups for content in group])
            found = [
                Mentions([n]).find(group)[:, 0] for n, group in zip(names, groups, strict=True)
            ]
            return Examples.padded(self.space.represent(inputs), found)

        vectors = self.text_encoder.encode_names(names, [e.description for e in evidence])
        return Support.of(evidence, vectors, examples)


def _heads(names: Sequence[str], linear: Linear, thresholds: Sequence[float]) -> list[Head]:
    weights, bias, mention = (part.cpu().numpy() for part in linear)
    return [
        Head(name, weights[row], float(bias[row]), float(mention[row]), thresholds[row])
        for row, name in enumerate(names)
    ]
