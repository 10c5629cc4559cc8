"""A trained model: it turns evidence into heads, and heads and items into tags."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from sin.content import Content, is_blank
from sin.data.splits import LabelSplit
from sin.device import pick_device
from sin.encoders import Encoder
from sin.encoders.features import FeatureEncoder
from sin.encoders.text import TextEncoder
from sin.errors import ContentError
from sin.folder import Config, Weights, damaged, fingerprint, read_folder, write_folder
from sin.heads import Head, HeadTable, Tagged
from sin.labels import Evidence, label_id
from sin.mentions import Mentions
from sin.network.facts import amount_facts
from sin.network.overrule import overrule
from sin.network.space import Space
from sin.network.tensors import Examples, Linear, Support

log = logging.getLogger(__name__)

LABELS_A_PASS = 32
ITEMS_A_PASS = 512


class Model:
    """Immutable, and safe to share between threads."""

    def __init__(
        self,
        config: Config,
        tensors: dict[str, Tensor],
        text_encoder: TextEncoder,
        device: torch.device,
    ) -> None:
        self.config = config
        self.device = device
        self.fingerprint = fingerprint(config, tensors, text_encoder.digest)
        self.past_labels = {label_id(name): name for name in config.past_labels}
        self.encoder: Encoder = text_encoder
        if config.features is not None:
            self.encoder = FeatureEncoder(config.features, device)
        self._tensors = tensors
        self.text_encoder = text_encoder
        weights = Weights.unpack(tensors, device)
        names_fit = len(self.past_labels) in (0, len(weights.extractor.past_vectors))
        if not names_fit or weights.background.shape[1] != self.encoder.width:
            raise RuntimeError("the configuration does not describe these weights")
        self._learner = weights.learner
        self.space = Space(
            weights.classifier, weights.extractor, weights.background, config.features is None
        )
        self.width = sum(self.space.widths)
        past_weights, past_bias = self.space.past_heads()
        self._past = Linear(past_weights, past_bias, torch.zeros_like(past_bias))
        self._past_rows = {label: row for row, label in enumerate(self.past_labels)}

    @classmethod
    def load(cls, source: str | Path, device: str = "auto") -> Self:
        """Open a model folder, or `builtin` for the text model in the package."""
        config, tensors = read_folder(source)
        target = pick_device(device)
        text_encoder = TextEncoder(config.encoder, target)
        if text_encoder.digest != config.encoder_digest:
            log.warning(
                "%s is not the encoder that %s was trained with. The fingerprint changes, so "
                "labels are learnt again; train the model again for full quality.",
                config.encoder,
                source,
            )
        try:
            return cls(config, tensors, text_encoder, target)
        except (KeyError, RuntimeError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            raise damaged(source, "its weights do not fit the network") from error

    def save(self, folder: str | Path) -> None:
        write_folder(Path(folder), self.config, self._tensors)

    @property
    def split(self) -> LabelSplit | None:
        return self.config.split

    def can_learn_from(self, content: Content) -> bool:
        """Whether the content can be an example: readable, and not blank."""
        try:
            self.encoder.check(content)
        except ContentError:
            return False
        return not is_blank(content)

    def past_heads(self) -> list[Head]:
        """The heads of the past labels, as they are before anyone annotates them."""
        names = self.config.past_labels
        return _heads(names, self._past, [self.config.past_threshold] * len(names))

    @torch.no_grad()
    def adapt(self, evidence: Sequence[Evidence[Content]]) -> list[Head]:
        """One head for each label, a function of that label's evidence alone."""
        heads: dict[int, Head] = {}
        for past in (False, True):
            rows = [i for i, e in enumerate(evidence) if self._is_past(e.name) == past]
            for start in range(0, len(rows), LABELS_A_PASS):
                chunk = rows[start : start + LABELS_A_PASS]
                adapt = self._adapt_past if past else self._adapt_new
                heads.update(zip(chunk, adapt([evidence[i] for i in chunk]), strict=True))
        return [heads[row] for row in range(len(evidence))]

    def table(self, heads: Sequence[Head]) -> HeadTable:
        return HeadTable(heads, self.width, self.device)

    @torch.no_grad()
    def tag(
        self, contents: Sequence[Content], table: HeadTable, *, scores: bool = False
    ) -> list[Tagged]:
        """Blank items score zero. `contents` must have passed `encoder.check`."""
        results = []
        for start in range(0, len(contents), ITEMS_A_PASS):
            chunk = contents[start : start + ITEMS_A_PASS]
            inputs, cut = self.encoder.encode(chunk)
            matrix = table.scores(self.space.represent(inputs), chunk)
            matrix[[is_blank(content) for content in chunk]] = 0
            for row, truncated in zip(matrix, cut, strict=True):
                every = dict(zip(table.labels, row.tolist(), strict=True)) if scores else None
                results.append(Tagged(table.tags(row), every, truncated))
        return results

    def learn(self, support: Support) -> tuple[Linear, Tensor]:
        """Heads for new labels, and the (labels,) scores from which they are emitted."""
        thresholds = self._learner.threshold(amount_facts(support))
        linear = self._learner(self.space, support)
        return overrule(self.space, support.negatives, linear, thresholds), thresholds.sigmoid()

    def _is_past(self, name: str) -> bool:
        return label_id(name) in self._past_rows

    def _adapt_new(self, evidence: list[Evidence[Content]]) -> list[Head]:
        linear, thresholds = self.learn(self._support(evidence))
        return _heads([e.name for e in evidence], linear, thresholds.tolist())

    def _adapt_past(self, evidence: list[Evidence[Content]]) -> list[Head]:
        rows = [self._past_rows[label_id(e.name)] for e in evidence]
        start = Linear(*(part[rows] for part in self._past))
        support = self._support(evidence)
        linear = self._learner.refine(self.space, support, start)
        thresholds = torch.full_like(linear.bias, self.config.past_threshold).logit(eps=1e-6)
        linear = overrule(self.space, support.negatives, linear, thresholds)
        names = [self.config.past_labels[row] for row in rows]
        return _heads(names, linear, [self.config.past_threshold] * len(rows))

    def _support(self, evidence: list[Evidence[Content]]) -> Support:
        names = [e.name for e in evidence]

        def examples(groups: list[Sequence[Content]]) -> Examples:
            inputs, _ = self.encoder.encode([content for group in groups for content in group])
            found = [
                Mentions([n]).find(group)[:, 0] for n, group in zip(names, groups, strict=True)
            ]
            return Examples.padded(self.space.represent(inputs), found)

        return Support.of(evidence, self.text_encoder.encode_names(names), examples)


def _heads(names: Sequence[str], linear: Linear, thresholds: Sequence[float]) -> list[Head]:
    weights, bias, mention = (part.cpu().numpy() for part in linear)
    return [
        Head(name, weights[row], float(bias[row]), float(mention[row]), thresholds[row])
        for row, name in enumerate(names)
    ]
