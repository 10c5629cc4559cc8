"""Asking the model: a preview, the review queue, an explanation, and trying an item."""

import numpy as np

import sin.content
from sin.heads import Decisions, Rule
from sin.insight.explanation import decisive_words
from sin.insight.review import review_order
from sin.labels import Caps, example_rank
from sin.model import Model
from streamer.actions.files.reading import definition
from streamer.actions.labels import audits
from streamer.actions.labels.examples import version_of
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
from streamer.errors import UserError
from streamer.inputs.decoding import check_readable, model_input
from topics.codec import Refused
from topics.messages import Content, Id, Label, ScoredLabel
from topics.plain import PlainItem
from topics.tasks import Lease

_NEAREST = 5
_NEAR_MISSES = 5
_LEASED, _LEASE_MS = 12, 120_000  # how many items a reviewer reserves, and for how long
_FORBIDDING = Rule.NO, Rule.NEVER
_SAID: dict[Rule | None, Said] = {Rule.YES: "yes", Rule.NO: "no"}
_REASONS = {
    Rule.YES: "A person said yes to this content, which overrules the model.",
    Rule.NO: "A person said no to this content, which overrules the model.",
    Rule.ALWAYS: "The text holds the label's always pattern.",
    Rule.NEVER: "The text holds the label's never pattern.",
    Rule.CHILD: "The item has a label below this one.",
    Rule.FALLBACK: "The label is a fallback, and the item has none of the others.",
}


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
    session: ClusterSession,
    label: Label,
    item_id: Id | None = None,
    item: Content | None = None,
    shown: Token | None = None,
) -> Explanation:
    """Explain why a label tags an item, or does not."""
    if (item_id is None) == (item is None):
        raise UserError("give either an item's id or its content")
    scorer = LabelScorer.of(session, label)
    content = item or version_of(session, item_id or "", shown).content
    given = checked_input(scorer.model, content)
    if sin.content.is_blank(given):
        raise UserError("the item is blank, so it scores 0 for every label")
    (score,), (tagged,) = scorer.decide([given])
    words = []
    if isinstance(given, str):
        words = decisive_words(scorer.model, scorer.table, scorer.column, given)
    decisions = scorer.table.decide([given])
    rule, reason = _reason(scorer, decisions)
    return Explanation(
        label=scorer.name,
        item=ItemView.of(item_id, content),
        score=score,
        threshold=scorer.threshold,
        tagged=bool(tagged),
        rule=decisions.rule(0, scorer.column),
        **session.receipt(label).model_dump(include={"state", "awaiting_approval"}),
        reason=reason,
        said=_SAID.get(rule) or (_said_of(scorer, item_id, content) if item_id else None),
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


def _reason(scorer: LabelScorer, decisions: Decisions) -> tuple[Rule | None, str | None]:
    """Find the rule that gave or withheld the tag, and say what decided if the score did not."""
    head = scorer.head
    labels, scores, emitted = scorer.table.labels, decisions.scores[0], decisions.emitted[0]
    codes = () if decisions.rules is None else decisions.rules[0]
    rules = {label: Rule(code) for label, code in zip(labels, codes, strict=False) if code}
    rule, tagged = rules.get(head.label), emitted[scorer.column]
    if rule and (tagged or rule in _FORBIDDING):
        return rule, _REASONS[rule]
    if tagged:
        return rule, None
    for other in scorer.rivals:
        if other.rules.key in head.rules.ancestors and rules.get(other.label) in _FORBIDDING:
            return rule, f"A person or a pattern has ruled out {other.label!r}, which is above it."
    if rule or scores[scorer.column] >= (scorer.threshold or 0):
        tags = {labels[column]: scores[column] for column in emitted.nonzero()[0]}
        winners = [x for x in scorer.rivals if x.label in tags]
        group = getattr(head, "group", None)
        winners = [x for x in winners if group and getattr(x, "group", None) == group] or winners
        if winner := max((x.label for x in winners), key=tags.__getitem__, default=None):
            return rule, f"It competes with {winner!r}, which won with {tags[winner]:.2f}."
    return rule, None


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


def _said_of(scorer: LabelScorer, item_id: str, content: Content) -> Said | None:
    """Look up a person's verdict on an item, unless it was on other content under this id."""
    ledger, label = scorer.ledger, scorer.label
    resolution, yes = ledger.resolution(item_id), ledger.said(item_id, [label]).get(label)
    _, source = resolution.verdicts.get(label, (None, resolution.review))
    same = source and source.snapshot and source.snapshot.content == content
    return _said(yes) if same and yes is not None else None


def _said(yes: bool) -> Said:
    return "yes" if yes else "no"
