"""One label's head, made here from its evidence.

A head is a pure function of its evidence, so it is the one that the workers serve, or would serve
if the label were live.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sin.calibration import MOST_ITEMS
from sin.content import Content, is_blank
from sin.errors import ContentError
from sin.heads import AnyHead, Table
from sin.labels import Evidence, copy_key
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.session import ClusterSession
from streamer.actions.views import ItemView
from streamer.agents.adapter.adapting import (
    read_evidence,
    with_carried_threshold,
    with_ledger_settings,
)
from streamer.agents.tagger.predictions import DECIMALS
from streamer.errors import UserError
from streamer.heads.store import HeadStore
from streamer.inputs.decoding import model_input
from streamer.ledger.evidence import LabelEvidence
from streamer.ledger.ledger import Ledger
from topics.records import JoinItem

Sample = list[tuple[JoinItem, Content]]  # items, with the model's inputs

_BATCH_SIZE = 512
_FEWEST_BESIDE_A_BURST = 200  # items; with fewer, the burst is the stream
SAMPLE_MAX_AGE = 60.0  # seconds; else, on a fast stream, each answer encodes a new sample
ANY_SCORE = 1e-9  # a threshold that every positive score passes


class LabelScorer(NamedTuple):
    """One label's head with its evidence and its rivals, read once for a whole request."""

    model: Model
    ledger: Ledger
    evidence: LabelEvidence
    taught: Evidence[Content]
    head: AnyHead
    rivals: list[AnyHead]
    table: Table

    @classmethod
    def of(
        cls, session: ClusterSession, name: str, threshold: float | None = None, **patterns: Any
    ) -> "LabelScorer":
        """Learn the label from its stored evidence. `threshold` and `patterns` replace its own."""
        model, ledger = session.model(), session.ledger()
        label = ledger.names.of(name) if patterns else session.label(name)  # which may be new
        carried = session.versions().stored.thresholds_for(model.fingerprint)
        stored = with_carried_threshold(ledger.evidence(label), carried)
        stored = replace(stored, rules=replace(stored.rules, **patterns))
        taught, _ = read_evidence(ledger, model, stored, session.cluster.settings.shots)
        head = with_ledger_settings(model.adapt([taught])[0], stored)
        head = head if threshold is None else replace(head, threshold=threshold)
        others = current_heads(session, model).heads() if model.competes(head) else {}
        rivals = [
            other for x, other in others.items() if x != label and model.competes(head, other)
        ]
        return cls(model, ledger, stored, taught, head, rivals, model.table([head, *rivals]))

    @property
    def label(self) -> str:
        return self.evidence.id

    @property
    def name(self) -> str:
        return self.head.label

    @property
    def column(self) -> int:
        return self.table.labels.index(self.name)

    @property
    def threshold(self) -> float | None:
        threshold = self.table.threshold(self.column)
        return threshold and round(threshold, DECIMALS)

    def decide(self, inputs: Sequence[Content]) -> tuple[NDArray, NDArray]:
        """Return each item's score, and whether it gets the tag. Both have the shape (items,)."""
        scores, tagged, _ = self.model.decisions(inputs, self.table)
        scores = scores[:, self.column].astype(float).round(DECIMALS)
        return scores, tagged[:, self.column] & (scores > 0)

    def scores_from(self, taught: Evidence[Content], inputs: Sequence[Content]) -> NDArray:
        """Score items with a head learnt from `taught`, giving 0 where a rival would win."""
        (head,) = [self.head] if taught is self.taught else self.model.adapt([taught])
        table = self.model.table([replace(head, threshold=ANY_SCORE), *self.rivals])
        scores, tagged, _ = self.model.decisions(inputs, table)
        return (scores * tagged)[:, table.labels.index(head.label)].astype(float)

    def unannotated(self, session: ClusterSession) -> tuple[list[JoinItem], list[Content]]:
        """Collect the recent items that have no verdict for this label, one of each content."""
        sample, label, stored = session.recent.sample(SAMPLE_MAX_AGE), self.label, self.evidence
        inputs = readable_inputs(self.model, sample)
        judged = {x.content_digest for x in sample if label in self.ledger.said(x.id, [label])}
        judged |= {example.content_digest for example in (*stored.positives, *stored.negatives)}
        distinct = {
            item.content_digest: item
            for item in reversed(sample)
            if item.id in inputs and not is_blank(inputs[item.id])
        }
        items = [item for digest, item in distinct.items() if digest not in judged]
        return items, [inputs[item.id] for item in items]


def readable_inputs(model: Model, items: Sequence[JoinItem]) -> dict[str, Content]:
    """Convert the items that the model can read to its inputs, by id."""
    inputs = {}
    for item in items:
        try:
            model.encoder.check(content := model_input(item.content, model))
        except ContentError:
            continue
        inputs[item.id] = content
    if items and not inputs:
        raise UserError("this model cannot read the stream's items: use the workers' SIN_MODEL")
    return inputs


def learnable_items(
    model: Model, items: Sequence[JoinItem]
) -> tuple[list[JoinItem], list[Content]]:
    """Select the items that the model can learn from, each id once, with their inputs."""
    inputs = {x: y for x, y in readable_inputs(model, items).items() if model.can_learn_from(y)}
    kept = list({item.id: item for item in items if item.id in inputs}.values())
    return kept, [inputs[item.id] for item in kept]


def sample_over_time(
    session: ClusterSession, model: Model, drift_began: int | None = None
) -> Sample:
    """Sample the join window evenly over time, with one of each set of near copies."""
    periods: list[Sample] = []
    seen: set[bytes] = set()
    for items in session.recent.by_period(drift_began):
        periods.append([])
        for item in items:
            key = copy_key(content := model_input(item.content, model))
            if key not in seen and model.can_learn_from(content):
                seen.add(key)
                periods[-1].append((item, content))
    busiest = max(periods, key=len, default=[])
    if (others := len(seen) - len(busiest)) >= _FEWEST_BESIDE_A_BURST:
        del busiest[others:]  # so that a burst is at most half of the sample
    return list(islice(filter(None, chain(*zip_longest(*periods))), MOST_ITEMS))


def embed_and_tag(
    model: Model, table: Table, inputs: Sequence[Content], track: Track = untracked
) -> tuple[Tensor, NDArray[np.bool_]]:
    """Compute the items' vectors (items, width) and their tags (items, labels).

    `model` should cache its encodings, or each item is encoded twice.
    """
    vectors, tags = [], []
    for start in track(range(0, len(inputs) or 1, _BATCH_SIZE), "Encoding items"):
        vectors.append(model.embed(chunk := inputs[start : start + _BATCH_SIZE]).cpu())
        tags.append(model.decisions(chunk, table).emitted)
    return torch.cat(vectors), np.vstack(tags)


def item_view(item: JoinItem, **facts: object) -> ItemView:
    return ItemView.of(item.id, item.content, ts=item.ts, **facts)


def unmuted_table(session: ClusterSession, model: Model) -> Table:
    """Build the table of all labels, in which a muted one tags as if it were live."""
    return model.table(list(current_heads(session, model).heads().values()))


def current_heads(session: ClusterSession, model: Model) -> HeadStore:
    """Return the heads of a model from `session.model`, or refuse if some label has none.

    If the cluster has switched to another model since, they are the last that this one had.
    """
    heads = session.heads_of(model)
    if heads.to_relearn():
        raise UserError(
            f"no adapter has learnt the labels with model {model.fingerprint}: "
            "use the workers' SIN_MODEL and SIN_EXCLUSIVE, or wait for them"
        )
    return heads
