"""One label's head, made here from its evidence.

A head is a pure function of its evidence, so it is the one that the workers serve, or would serve
if the label were live.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from numpy.typing import NDArray

from sin.content import Content, is_blank
from sin.errors import ContentError
from sin.heads import Head, Shots, Table
from sin.labels import Evidence
from sin.model import Model
from streamer.actions.session import ClusterSession
from streamer.actions.views import ItemView
from streamer.agents.adapter.adapting import as_set, read_evidence
from streamer.agents.tagger.predictions import DECIMALS
from streamer.errors import Pending, UserError
from streamer.heads.store import HeadStore
from streamer.inputs.decoding import model_input
from streamer.ledger.evidence import LabelEvidence
from streamer.ledger.ledger import Ledger
from topics.records import JoinItem

KEEPS_ITS_SAMPLE = 60.0  # seconds: on a fast stream, each answer would encode a new one
_ANY_SCORE = 1e-9


class LabelScorer(NamedTuple):
    """What one request needs, asked of the broker once."""

    model: Model
    ledger: Ledger
    evidence: LabelEvidence
    taught: Evidence[Content]
    head: Head | Shots
    rivals: list[Head | Shots]
    table: Table

    @classmethod
    def of(
        cls, session: ClusterSession, name: str, threshold: float | None = None
    ) -> "LabelScorer":
        label, model, ledger = session.label(name), session.model(), session.ledger()
        stored = ledger.evidence(label)
        taught, _ = read_evidence(ledger, model, stored)
        head = as_set(model.adapt([taught])[0], stored)
        head = head if threshold is None else replace(head, threshold=threshold)
        others = learnt(session, model).heads() if model.competes(head) else {}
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
        """Each item's score, and whether it gets the tag."""
        scores, tagged, _ = self.model.decisions(inputs, self.table)
        scores = scores[:, self.column].astype(float).round(DECIMALS)
        return scores, tagged[:, self.column] & (scores > 0)

    def judge(self, taught: Evidence[Content], inputs: Sequence[Content]) -> NDArray:
        """The scores by a head of this evidence. They are zero where a rival would win."""
        (head,) = [self.head] if taught is self.taught else self.model.adapt([taught])
        table = self.model.table([replace(head, threshold=_ANY_SCORE), *self.rivals])
        scores, tagged, _ = self.model.decisions(inputs, table)
        return (scores * tagged)[:, table.labels.index(head.label)].astype(float)

    def unjudged(self, session: ClusterSession) -> tuple[list[JoinItem], list[Content]]:
        """The recent items that nobody has annotated for it: one of each content."""
        sample, label, stored = session.recent.sample(KEEPS_ITS_SAMPLE), self.label, self.evidence
        inputs = readable(self.model, sample)
        judged = {x.content_digest for x in sample if label in self.ledger.said(x.id, [label])}
        judged |= {example.content_digest for example in (*stored.positives, *stored.negatives)}
        distinct = {
            item.content_digest: item
            for item in reversed(sample)
            if item.id in inputs and not is_blank(inputs[item.id])
        }
        items = [item for digest, item in distinct.items() if digest not in judged]
        return items, [inputs[item.id] for item in items]


def readable(model: Model, items: Sequence[JoinItem]) -> dict[str, Content]:
    """By id."""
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


def usable(model: Model, items: Sequence[JoinItem]) -> tuple[list[JoinItem], list[Content]]:
    """Those that the model can learn from, each id once, with their contents."""
    inputs = {x: y for x, y in readable(model, items).items() if model.can_learn_from(y)}
    kept = list({item.id: item for item in items if item.id in inputs}.values())
    return kept, [inputs[item.id] for item in kept]


def item_view(item: JoinItem, **facts: object) -> ItemView:
    return ItemView.of(item.id, item.content, ts=item.ts, **facts)


def unmuted_table(session: ClusterSession, model: Model) -> Table:
    """All labels. A muted one tags as it would if it were live."""
    return model.table(list(learnt(session, model).heads().values()))


def learnt(session: ClusterSession, model: Model) -> HeadStore:
    if (heads := session.heads()).fingerprint != model.fingerprint:
        raise Pending("the cluster has just switched to another model: try again")
    if heads.to_relearn():
        raise UserError(
            f"no adapter has learnt the labels with model {model.fingerprint}: "
            "use the workers' SIN_MODEL and SIN_EXCLUSIVE, or wait for them"
        )
    return heads
