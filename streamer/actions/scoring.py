"""Asking the model: preview, the review queue, an explanation, and trying an item.

A head is a pure function of its evidence, so one made here is the one that the workers serve, or
would serve if the label were live.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import sin.content
from sin.errors import ContentError
from sin.explanation import telling_words
from sin.heads import Table
from sin.labels import Caps
from sin.model import Model
from sin.review import least_sure
from streamer.actions.desk import Desk
from streamer.actions.views import (
    Explanation,
    ItemView,
    Preview,
    ReviewQueue,
    Said,
    Tried,
    WordView,
)
from streamer.core.adapter import as_set, read_evidence
from streamer.core.heads import HeadStore
from streamer.core.intake import check_readable, model_input
from streamer.core.predictions import DECIMALS, predict
from streamer.errors import NotFound, Pending, UserError
from streamer.ledger.evidence import LabelEvidence
from streamer.ledger.ledger import Ledger
from topics.codec import Refused
from topics.messages import Content, ScoredLabel
from topics.plain import PlainItem
from topics.records import JoinItem

_NEAREST = 5
_NEAR_MISSES = 5
_REVIEW_KEEPS_ITS_SAMPLE = 60.0  # seconds: on a fast stream, each answer would encode a new one


class _Scorer(NamedTuple):
    """What one request needs, asked of the broker once."""

    model: Model
    ledger: Ledger
    evidence: LabelEvidence
    table: Table
    column: int

    @classmethod
    def of(cls, desk: Desk, name: str, threshold: float | None = None) -> "_Scorer":
        label, model, ledger = desk.label(name), desk.model(), desk.ledger()
        stored = ledger.evidence(label)
        (head,) = model.adapt([read_evidence(ledger, model, stored)[0]])
        head = as_set(head, stored)
        head = head if threshold is None else replace(head, threshold=threshold)
        others = _learnt(desk, model).heads() if model.competes(head) else {}
        heads = {x: other for x, other in others.items() if model.competes(head, other)}
        table = model.table(list((heads | {label: head}).values()))
        return cls(model, ledger, stored, table, table.labels.index(head.label))

    @property
    def label(self) -> str:
        return self.evidence.id

    @property
    def name(self) -> str:
        return self.table.labels[self.column]

    @property
    def threshold(self) -> float | None:
        threshold = self.table.threshold(self.column)
        return threshold and round(threshold, DECIMALS)

    def readable(self, items: Sequence[JoinItem]) -> dict[str, sin.content.Content]:
        model, inputs = self.model, {}
        for item in items:
            try:
                model.encoder.check(content := model_input(item.content, model))
            except ContentError:
                continue
            inputs[item.id] = content
        if items and not inputs:
            raise UserError("this model cannot read the stream's items: use the workers' SIN_MODEL")
        return inputs

    def decide(self, inputs: Sequence[sin.content.Content]) -> tuple[NDArray, NDArray]:
        """Each item's score, and whether it gets the tag."""
        scores, tagged = np.zeros(len(inputs)), np.zeros(len(inputs), bool)
        for row, decisions in self.model.decide(inputs, self.table):
            rows = slice(row, row + len(decisions.cut))
            scores[rows], tagged[rows] = (each[:, self.column] for each in decisions[:2])
        return scores.round(DECIMALS), tagged & (scores > 0)


def preview(desk: Desk, name: str, threshold: float | None, limit: int) -> Preview:
    if threshold is not None and not 0 < threshold <= 1:
        raise UserError(f"a threshold of {threshold:g} is no score: give one above 0, up to 1")
    scorer, sample = _Scorer.of(desk, name, threshold), desk.recent.sample()
    inputs = scorer.readable(sample)
    items = [item for item in sample if item.id in inputs]
    scores, tagged = scorer.decide(list(inputs.values()))
    order = np.argsort(-scores, kind="stable")
    return Preview(
        label=scorer.name,
        threshold=scorer.threshold,
        sampled=len(items),
        tagged=tagged.sum(),
        share=tagged.mean() if items else 0,
        items=[_view(items[row], score=scores[row]) for row in order[tagged[order]][:limit]],
        scores=scores[order].tolist(),
    )


def review(desk: Desk, name: str, limit: int) -> ReviewQueue:
    """Of items with the same content, one is asked about."""
    scorer, sample = _Scorer.of(desk, name), desk.recent.sample(_REVIEW_KEEPS_ITS_SAMPLE)
    inputs, ledger = scorer.readable(sample), scorer.ledger
    judged = {x.content_digest for x in sample if scorer.label in ledger.said(x.id, [scorer.label])}
    stored = scorer.evidence
    judged |= {example.content_digest for example in (*stored.positives, *stored.negatives)}
    distinct = {
        item.content_digest: item
        for item in reversed(sample)
        if item.id in inputs and not sin.content.is_blank(inputs[item.id])
    }
    items = [item for digest, item in distinct.items() if digest not in judged]
    scores, tagged = scorer.decide([inputs[item.id] for item in items])
    rows = least_sure(scorer.model, scores, scorer.threshold)[:limit]
    queue = [_view(items[row], score=scores[row], tagged=bool(tagged[row])) for row in rows]
    return ReviewQueue(label=scorer.name, threshold=scorer.threshold, items=queue)


def explain(desk: Desk, name: str, item_id: str | None, content: Content | None) -> Explanation:
    if (item_id is None) == (content is None):
        raise UserError("give either an item's id or its content")
    scorer = _Scorer.of(desk, name)
    content = content or _find(desk, scorer.ledger, item_id or "")
    item = _input(scorer.model, content)
    if sin.content.is_blank(item):
        raise UserError("the item is blank, so it scores 0 for every label")
    (score,), (tagged,) = scorer.decide([item])
    words = []
    if isinstance(item, str):
        words = telling_words(scorer.model, scorer.table, scorer.column, item)
    said = scorer.ledger.said(item_id, [scorer.label]).get(scorer.label) if item_id else None
    return Explanation(
        label=scorer.name,
        item=ItemView.of(item_id, content),
        score=score,
        threshold=scorer.threshold,
        tagged=bool(tagged),
        state=desk.receipt(name).state,
        said=None if said is None else _said(said),
        nearest=_nearest(scorer, item),
        words=[WordView(**word._asdict()) for word in words],
        **scorer.table.explain(item, scorer.column)._asdict(),
    )


def try_item(desk: Desk, content: Content) -> Tried:
    """What the stream would say of this content, without sending it."""
    _input(model := desk.model(), content)
    served, item = _learnt(desk, model).served(), PlainItem.of(content, id="tried")
    prediction = next(predict(model, served.table, [item], scores=True)).full()
    scores = prediction.scores or {}
    quiet = set(served.live.values()) - {tag.label for tag in prediction.tags}
    near = sorted(quiet, key=lambda label: (-scores[label], label))[:_NEAR_MISSES]
    return Tried(tags=prediction.tags, near=[ScoredLabel(label=x, score=scores[x]) for x in near])


def _learnt(desk: Desk, model: Model) -> HeadStore:
    if (heads := desk.heads()).fingerprint != model.fingerprint:
        raise Pending("the cluster has just switched to another model: try again")
    if heads.to_relearn():
        raise UserError(
            f"no adapter has learnt the labels with model {model.fingerprint}: "
            "use the workers' SIN_MODEL and SIN_EXCLUSIVE, or wait for them"
        )
    return heads


def _input(model: Model, content: Content) -> sin.content.Content:
    try:
        check_readable(content, model)
    except Refused as reason:
        raise UserError(str(reason)) from None
    return model_input(content, model)


def _find(desk: Desk, ledger: Ledger, item_id: str) -> Content:
    found = [
        *ledger.snapshots(item_id, sys.maxsize),
        *filter(None, [desk.recent.find(item_id)]),
    ]
    if not found:
        raise NotFound(
            f"no item {item_id!r} is an example or within the join window: give its content"
        )
    return max(found, key=lambda snapshot: snapshot.order).content


def _nearest(scorer: _Scorer, item: sin.content.Content) -> list[ItemView]:
    """Of a label with many examples, among a fixed sample of them."""
    model, ledger, stored = scorer.model, scorer.ledger, scorer.evidence
    groups = stored.positives, stored.negatives
    examples = [
        (statement, statement.snapshot.content, yes)
        for yes, group, cap in zip((True, False), groups, Caps(), strict=False)
        for statement in ledger.sources(group[:cap])
        if statement.snapshot
        and model.can_learn_from(model_input(statement.snapshot.content, model))
    ]
    vectors = model.embed([item, *(model_input(content, model) for _, content, _ in examples)])
    views = [
        ItemView.of(statement.item_id, content, said=_said(yes), similarity=round(cosine, DECIMALS))
        for (statement, content, yes), cosine in zip(
            examples, (vectors[1:] @ vectors[0]).tolist(), strict=True
        )
    ]
    return sorted(views, key=lambda view: -(view.similarity or 0))[:_NEAREST]


def _said(yes: bool) -> Said:
    return "yes" if yes else "no"


def _view(item: JoinItem, **facts: object) -> ItemView:
    return ItemView.of(item.id, item.content, ts=item.ts, **facts)
