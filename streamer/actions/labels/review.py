"""Asking the model: a preview, the review queue, an explanation, and trying an item."""

import sys

import numpy as np

import sin.content
from sin.insight.explanation import decisive_words
from sin.insight.review import review_order
from sin.labels import Caps, example_rank
from sin.model import Model
from streamer.actions.files.reading import definition
from streamer.actions.labels import audits
from streamer.actions.labels.scorer import LabelScorer, current_heads, item_view, readable_inputs
from streamer.actions.session import ClusterSession
from streamer.actions.views import (
    Explanation,
    ItemView,
    Limit,
    PatternChanges,
    Preview,
    ReviewQueue,
    Said,
    Token,
    TriedItem,
    WordView,
)
from streamer.agents.tagger.predictions import DECIMALS, UNREADABLE, predict
from streamer.clock import now_ms
from streamer.errors import NotFound, UserError
from streamer.inputs.decoding import check_readable, model_input
from streamer.ledger.ledger import Ledger
from topics.codec import Refused
from topics.messages import Content, Id, Label, ScoredLabel
from topics.plain import PlainItem
from topics.tasks import Lease

_NEAREST = 5
_NEAR_MISSES = 5
_LEASED, _LEASE_MS = 12, 120_000  # how many items a reviewer reserves, and for how long


def preview(
    session: ClusterSession,
    label: Label,
    threshold: float | None = None,
    limit: Limit = 50,
    always: str | None = None,
    never: str | None = None,
) -> Preview:
    """Show which recent items a label would tag, live or not.

    With a pattern to try, also show which items it would add to the label's tags, or take away.
    """
    if threshold is not None and not 0 < threshold <= 1:
        raise UserError(f"a threshold of {threshold:g} is no score: give one above 0, up to 1")
    tried = definition(label, always=always, never=never)
    patterns = tried.model_dump(include={"always", "never"}, exclude_none=True)
    scorer, sample = LabelScorer.of(session, label, threshold, **patterns), session.recent.sample()
    inputs = readable_inputs(scorer.model, sample)
    items = [item for item in sample if item.id in inputs]
    scores, tagged = scorer.decide(list(inputs.values()))
    order = np.argsort(-scores, kind="stable")
    changes = None
    if patterns:
        before = np.zeros_like(tagged)
        if (receipt := session.receipts().get(label)) and receipt.state != "collecting":
            before = LabelScorer.of(session, label, threshold).decide(list(inputs.values()))[1]
        rows = np.flatnonzero(tagged != before)[:limit]
        changes = PatternChanges(
            gained=(tagged & ~before).sum(),
            lost=(before & ~tagged).sum(),
            items=[item_view(items[row], tagged=bool(tagged[row])) for row in rows],
        )
    return Preview(
        label=scorer.name,
        threshold=scorer.threshold,
        sampled=len(items),
        tagged=tagged.sum(),
        share=tagged.mean() if items else 0,
        items=[item_view(items[row], score=scores[row]) for row in order[tagged[order]][:limit]],
        scores=scores[order].tolist(),
        curve=None if patterns else audits.curve_points(session, scorer),
        changes=changes,
    )


def review(
    session: ClusterSession, label: Label, limit: Limit = 20, reviewer: Token | None = None
) -> ReviewQueue:
    """List the recent items that a label is least sure of.

    Items that other reviewers are about to answer come last for this `reviewer`.
    """
    scorer = LabelScorer.of(session, label)
    items, inputs = scorer.unannotated(session)
    scores, tagged = scorer.decide(inputs)
    rows = review_order(scorer.model, scores, scorer.threshold).tolist()
    if reviewer:
        taken = _leased_to_others(session, scorer.label, reviewer)
        rows.sort(key=lambda row: example_rank(items[row].id) in taken)
        ours = [example_rank(items[row].id) for row in rows[:_LEASED]]
        lease = Lease(reviewer=reviewer, label_id=scorer.label, items=ours, ts=now_ms())
        session.cluster.produce(session.topics.tasks, [(lease.key, lease.encode())])
    queue = [item_view(items[x], score=scores[x], tagged=bool(tagged[x])) for x in rows[:limit]]
    return ReviewQueue(label=scorer.name, threshold=scorer.threshold, items=queue)


def _leased_to_others(session: ClusterSession, label: str, reviewer: str) -> set[str]:
    """Find the items that other reviewers have reserved, and delete expired leases."""
    others = [lease for lease in session.tasks().of(Lease) if lease.reviewer != reviewer]
    lapsed = [lease for lease in others if lease.ts < now_ms() - _LEASE_MS]
    session.cluster.produce(session.topics.tasks, ((lease.key, None) for lease in lapsed))
    return {item for x in others if x.label_id == label and x not in lapsed for item in x.items}


def explain(
    session: ClusterSession, label: Label, item_id: Id | None = None, item: Content | None = None
) -> Explanation:
    """Explain why a label tags an item, or does not."""
    if (item_id is None) == (item is None):
        raise UserError("give either an item's id or its content")
    scorer = LabelScorer.of(session, label)
    content = item or content_of(session, scorer.ledger, item_id or "")
    given = checked_input(scorer.model, content)
    if sin.content.is_blank(given):
        raise UserError("the item is blank, so it scores 0 for every label")
    (score,), (tagged,) = scorer.decide([given])
    words = []
    if isinstance(given, str):
        words = decisive_words(scorer.model, scorer.table, scorer.column, given)
    said = scorer.ledger.said(item_id, [scorer.label]).get(scorer.label) if item_id else None
    return Explanation(
        label=scorer.name,
        item=ItemView.of(item_id, content),
        score=score,
        threshold=scorer.threshold,
        tagged=bool(tagged),
        rule=scorer.table.decide([given]).rule(0, scorer.column),
        **session.receipt(label).model_dump(include={"state", "awaiting_approval"}),
        said=None if said is None else _said(said),
        nearest=_nearest(scorer, given),
        words=[WordView(**word._asdict()) for word in words],
        **scorer.table.explain(given, scorer.column)._asdict(),
    )


def try_item(session: ClusterSession, content: Content) -> TriedItem:
    """Tag a text or features as the stream would, without storing it."""
    checked_input(model := session.model(), content)
    served, item = current_heads(session, model).served(), PlainItem.of(content, id="tried")
    most = session.cluster.settings.max_tags
    prediction = next(predict(model, served.table, [item], scores=True, max_tags=most)).full()
    if prediction.unreadable:
        raise UserError(f"such texts get no tags: {UNREADABLE}")
    scores = prediction.scores or {}
    quiet = set(served.live.values()) - {tag.label for tag in prediction.tags}
    near = sorted(quiet, key=lambda label: (-scores[label], label))[:_NEAR_MISSES]
    return TriedItem(
        tags=prediction.tags, near=[ScoredLabel(label=x, score=scores[x]) for x in near]
    )


def checked_input(model: Model, content: Content) -> sin.content.Content:
    """Convert content to the model's input, or say why the model cannot read it."""
    try:
        check_readable(content, model)
    except Refused as reason:
        raise UserError(str(reason)) from None
    return model_input(content, model)


def content_of(session: ClusterSession, ledger: Ledger, item_id: str) -> Content:
    """Find an item's newest content, among the examples and in the join window."""
    found = [
        *ledger.snapshots(item_id, sys.maxsize),
        *filter(None, [session.recent.find(item_id)]),
    ]
    if not found:
        raise NotFound(
            f"no item {item_id!r} is an example or within the join window: give its content"
        )
    return max(found, key=lambda snapshot: snapshot.order).content


def _nearest(scorer: LabelScorer, item: sin.content.Content) -> list[ItemView]:
    """Find the examples most like the item. Of very many, a fixed sample is searched."""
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
