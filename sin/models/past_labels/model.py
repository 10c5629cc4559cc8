"""The past-labels model, which makes a linear head for each label, and the weights it stores."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn

from sin.content import Content
from sin.device import in_passes
from sin.encoders import Encoder, SentenceEncoder, encode_items
from sin.encoders.features import store_by_input
from sin.folder import Config, stored
from sin.heads import Head, Table, columns_by_group
from sin.labels import WIDEST_CAPS, Caps, Evidence, capped, in_order, label_id
from sin.model import Model
from sin.models.backgrounds import BACKGROUND, FOR_TEXTS, under
from sin.models.feedback.corrector import Corrector
from sin.models.paper.extractor import Extractor
from sin.models.past_labels.answering import has_answers, learn_from_answers
from sin.models.past_labels.facts import amount_facts
from sin.models.past_labels.learner import MetaLearner
from sin.models.past_labels.mentions import Mentions
from sin.models.past_labels.space import FEATURES, INPUT, Classifier, Provenance, Space
from sin.models.past_labels.steps import overrule
from sin.models.past_labels.table import BestTags, HeadStacker, HeadTable
from sin.models.past_labels.tensors import Examples, Linear, Support
from sin.progress import Track

_CORRECTOR = "corrector."
_Labels = Sequence[Evidence[Content]]


@dataclass(frozen=True)
class Weights:
    """The networks and the samples that a model folder holds."""

    classifier: Classifier
    extractor: Extractor
    learner: MetaLearner
    background: Tensor  # (background, inputs)
    past_shots: Tensor | None = None  # (past, shots, inputs), zero-padded; for exclusive mode
    corrector: Corrector | None = None  # absent from folders of format 3

    def packed(self) -> dict[str, Tensor]:
        """Return the tensors to store.

        A freshly trained model is built from these too, so saving changes no score.
        """
        state = {**self._modules().state_dict(), "background": self.background}
        if self.past_shots is not None:
            state["past_shots"] = self.past_shots
        return stored(state)

    @classmethod
    def unpack(cls, tensors: dict[str, Tensor], device: torch.device) -> Self:
        """Load from stored tensors what is needed to tag in multi-label mode."""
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


class PastLabelsModel(Model[Head]):
    """Tags with the labels that it was trained on, and learns new ones with their help."""

    def __init__(self, config: Config, tensors: dict[str, Tensor], text_encoder: SentenceEncoder):
        super().__init__(config, tensors, text_encoder)
        weights = Weights.unpack(tensors, self.device)
        names_fit = len(self.past_labels) in (0, len(weights.extractor.past_vectors))
        if not names_fit or weights.background.shape[1] != self.encoder.width:
            raise RuntimeError("the configuration does not describe these weights")
        self._learner, self._corrector = weights.learner, weights.corrector
        if self._corrector:
            self.caps = WIDEST_CAPS
        self.needs_calibration = bool(under(FOR_TEXTS, tensors))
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
        self._stacker = HeadStacker(self.space, untouched)

    def past_heads(self) -> list[Head]:
        return list(self._stacker.untouched)

    @torch.no_grad()
    def make_heads(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        # Labels that need the same kind of head are adapted together.
        kinds: dict[Callable[[_Labels], list[Head]], list[int]] = defaultdict(list)
        evidence = self._cleaned_evidence(evidence)
        for row, each in enumerate(evidence):
            new = self._adapt_new if each.positives else self._adapt_name_only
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

    def stack(self, heads: Sequence[Head]) -> Table:
        table = HeadTable(heads, self.encoder, self._stacker)
        by_label = {head.label: head for head in heads}
        groups = columns_by_group([by_label[label] for label in table.labels])
        return BestTags(table.labels, table, groups) if groups else table

    def learn(self, support: Support) -> tuple[Linear, Tensor]:
        """Make the heads and (labels,) score thresholds of new labels that have positives."""
        thresholds = self._learner.threshold(amount_facts(support))
        linear = self._learner(self.space, support)
        return overrule(self.space, support.negatives, linear, thresholds), thresholds.sigmoid()

    def learns_from_answers(self, evidence: Evidence[Any]) -> bool:
        """Tell whether a new label's head comes from `learn_answered`, not `learn`."""
        return bool(self._corrector) and has_answers(evidence)

    def learn_answered(
        self, evidence: Evidence[Any], name: Tensor, examples: Examples
    ) -> tuple[Linear, Tensor]:
        """Make one label's head and threshold from its answers.

        The evidence must have been put `in_order`.
        """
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
        """Use whichever of the label's present and former names fits its shots best."""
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

    def _adapt_name_only(self, evidence: _Labels) -> list[Head]:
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
    """Give the head the label's present name, while it looks for mentions of the one it used."""
    if head.label == evidence.name:
        return head
    return replace(head, label=evidence.name, called=head.label)


def _heads(names: Sequence[str], linear: Linear, thresholds: Sequence[float]) -> list[Head]:
    weights, bias, mention = (part.cpu().numpy() for part in linear)
    return [
        Head(name, weights[row], float(bias[row]), float(mention[row]), thresholds[row])
        for row, name in enumerate(names)
    ]


def background_of(encoder: Encoder, sample: Sequence[Content], track: Track) -> dict[str, Tensor]:
    """Encode a sample of the stream as the background that calibrating stores."""
    return stored({BACKGROUND: encode_items(sample, encoder, track)})
