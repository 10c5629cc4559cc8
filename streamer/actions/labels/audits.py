"""Audits: asking about a random sample, and storing what the answers say of a label."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Unpack

import numpy as np

from sin.insight import audit
from sin.insight.audit import FEWEST_ANSWERS, WIDEST_RECALL, Curve
from sin.labels import example_rank, label_id
from streamer.actions.labels import examples
from streamer.actions.labels.lifecycle import LabelChange, as_seen, define, publish, settings_change
from streamer.actions.labels.scorer import SAMPLE_MAX_AGE, LabelScorer, item_view, learnable_items
from streamer.actions.labels.teaching import await_receipts
from streamer.actions.session import ClusterSession
from streamer.actions.views import Answers, CurvePoint, Items, Limit, Shown, Token
from streamer.agents.collector.collector import FIRST_ANSWERS
from streamer.agents.tagger.predictions import DECIMALS
from streamer.clock import now_ms
from streamer.inputs.decoding import model_input
from streamer.ledger.evidence import LabelEvidence
from streamer.ledger.register import LabelRegister
from topics.messages import Estimate, Label, Receipt, Target
from topics.records import Answer, Basis, Definition, Measurement

_HOUR = 3_600_000
_HALF_LIFE, _EXPIRY = 30 * 24 * _HOUR, 90 * 24 * _HOUR  # of an answer
_MOST_ANSWERS = 300
# What is left of an answer's weight after each kind of change.
_OTHER_MODEL, _OTHER_MEANING, _OTHER_STREAM = 0.5, 0.3, 0.3


def questions(session: ClusterSession, label: Label, limit: Limit = 20) -> Items:
    """Draw a random sample of recent items for an audit.

    It hides the scores, which would sway the answers, and leaves out what a tuning has read.
    """
    scorer, tuning = LabelScorer.of(session, label), session.versions().tuning
    read = dict(tuning.items if tuning else ())
    pairs = zip(*scorer.unannotated(session), strict=True)
    unread = [(item, content) for item, content in pairs if example_rank(item.id) not in read]
    items, inputs = [item for item, _ in unread], [content for _, content in unread]
    rows = audit.draw(*scorer.decide(inputs), np.random.default_rng())[:limit]
    return Items(items=[item_view(items[x]) for x in rows])


def answer(
    session: ClusterSession,
    label: Label,
    answers: Answers,
    request: Token | None = None,
    shown: Shown | None = None,
) -> Receipt:
    """Teach an audit's answers, and measure the label again."""
    stored = session.ledger().evidence(session.label(label))
    earlier = len(session.register().audited(stored.id))
    basis = _basis(session.heads().fingerprint, stored, earlier)
    examples.answer(session, label, answers, request, shown, audited=basis)
    measure_again(session, [label])
    return session.receipt(label)


def set_label(
    session: ClusterSession,
    label: Label,
    revision: Token | None = None,
    **settings: Unpack[LabelChange],
) -> Receipt:
    """Create a label or change its settings; null resets one."""
    name = as_seen(session, label, revision).label if revision else session.receipts().meant(label)
    return define_and_measure(session, [settings_change(name, settings)])[0]


def define_and_measure(session: ClusterSession, definitions: Sequence[Definition]) -> list[Receipt]:
    """Change labels' settings, and measure the audited ones again under them."""
    labels = [receipt.label for receipt in define(session, definitions)]
    measure_again(
        session, [x for x in labels if session.register().audited(session.label(x), limit=1)]
    )
    return session.receipts().of(labels)


def outdated(session: ClusterSession, changes: Mapping[str | None, int] = {}) -> list[str]:
    """Find the labels whose figures are for another head, an earlier hour or another stream.

    `changes` has the times of drift: by label, and under None for the whole stream.
    """
    register, found = session.register(), list[str]()
    if not register.measurements:  # which spares reading the whole ledger
        return found
    receipts, ledger, model = session.receipts(), session.ledger(), session.heads().fingerprint
    for label, last in register.measurements.items():
        receipt = receipts.get(label)
        merged = receipt and register.names.of(label_id(receipt.label)) != label
        if not receipt or receipt.state == "retired" or merged:
            continue
        stored, said = ledger.evidence(label), register.as_set(label)
        now = _basis(model, stored), stored.examples_digest, said.threshold, said.precision
        target = last.target.precision if last.target else 0
        then = last.basis, last.digest, last.set_threshold, target
        drifted = _drift_time(changes, label) > last.stream_changed + _HOUR
        if now != then or drifted or now_ms() - last.ts > _HOUR:
            found.append(label)
    return found


def measure_again(
    session: ClusterSession, names: Iterable[str], changes: Mapping[str | None, int] = {}
) -> None:
    """Measure labels again, and wait until the workers have the new figures and thresholds."""
    measured = [_measure(session, LabelScorer.of(session, name), changes) for name in names]
    if not measured:  # which spares loading the model
        return
    # What was measured with a model that is on its way out must not replace the next one's.
    model, held = session.versions().learning.fingerprint, session.register().measurements
    publish(session, (x for x in measured if x.basis.model == model or x.measured not in held))
    await_receipts(session, [x.measured for x in measured])


def counted_answers(register: LabelRegister, label: str) -> list[Answer]:
    """List the audit answers from which a label is measured."""
    return register.audited(label, now_ms() - _EXPIRY, _MOST_ANSWERS)


def curve_points(session: ClusterSession, scorer: LabelScorer) -> list[CurvePoint] | None:
    """Estimate the precision at each threshold, from the strictest down to a precision of 0.1."""
    last = scorer.evidence.measurement
    given = _weighted_answers(session, scorer, last.stream_changed if last else 0)
    if not (found := _curve(session, scorer, given)):
        return None
    curve, points = found[0], []
    for threshold, share in zip(curve.thresholds.tolist(), curve.shares.tolist(), strict=True):
        value, low, high = (round(x, 3) for x in curve.precision(threshold))
        if share and threshold > 0 and (value > 0.1 or threshold >= found[1]):
            figures = {"precision": value, "low": low, "high": high}
            points.append(
                CurvePoint(threshold=threshold, share=share, answers=len(given), **figures)
            )
    return points


def _measure(
    session: ClusterSession, scorer: LabelScorer, changes: Mapping[str | None, int]
) -> Measurement:
    """Estimate a label's accuracy, and choose its threshold if it has a precision target."""
    stored, said = scorer.evidence, session.register().as_set(scorer.label)
    known = stored.measurement.stream_changed if stored.measurement else 0
    result = Measurement(
        measured=scorer.label,
        ts=now_ms(),
        basis=_basis(scorer.model.fingerprint, stored),
        digest=stored.examples_digest,
        set_threshold=said.threshold,
        stream_changed=max(known, _drift_time(changes, scorer.label)),
        generation=stored.measurement.generation if stored.measurement else None,
    )
    given = _weighted_answers(session, scorer, result.stream_changed)
    if said.precision:
        needed = max(FIRST_ANSWERS - len(given), 10)
        result.target = Target(precision=said.precision, state="unproven", answers_needed=needed)
        result.threshold = stored.settings.threshold  # until the audits give a better one
    if not (found := _curve(session, scorer, given)):
        return result
    curve, threshold = found
    if said.precision:
        chosen, state, more = curve.choose(said.precision, threshold)
        result.target = Target(precision=said.precision, state=state, answers_needed=more)
        below = 10**-DECIMALS * (chosen != threshold)  # so that the item with that score passes
        result.threshold = min(max(round(chosen - below, DECIMALS), 10**-DECIMALS), 1)
        threshold = chosen
    if curve.tags_any(threshold):
        precision, low, high = (round(x, 3) for x in curve.precision(threshold))
        figures = Estimate(precision=precision, low=low, high=high, answers=len(given))
        figures.threshold = result.threshold or scorer.threshold
        figures.widened = True if curve.answers < 0.9 * len(given) else None
        if (recall := curve.recall(threshold)).high - recall.low <= WIDEST_RECALL:
            figures.recall, figures.recall_low, figures.recall_high = (round(x, 3) for x in recall)
        result.accuracy = figures
    return result


def _curve(
    session: ClusterSession, scorer: LabelScorer, given: list[audit.AuditAnswer]
) -> tuple[Curve, float] | None:
    """Fit the precision curve to the answers, and return it with the threshold in force."""
    if sum(x.weight for x in given) < FEWEST_ANSWERS - 0.5:
        return None
    _, stream = learnable_items(scorer.model, session.recent.sample(SAMPLE_MAX_AGE))
    if not stream:
        return None
    scores = scorer.scores_from(scorer.taught, stream)
    threshold = scorer.threshold or float(scores[scorer.decide(stream)[1]].min(initial=1))
    return audit.measure(
        scorer.scores_from, scorer.taught, given, stream, scores, [threshold]
    ), threshold


def _weighted_answers(
    session: ClusterSession, scorer: LabelScorer, stream_changed: int
) -> list[audit.AuditAnswer]:
    """Collect the audit answers that stand, weighted down by all that has changed since."""
    register, model, ts, found = session.register(), scorer.model, now_ms(), []
    if not (notes := counted_answers(register, scorer.label)):
        return []
    now = _basis(model.fingerprint, scorer.evidence, len(register.audited(scorer.label)))
    for note in notes:
        verdict, then = scorer.ledger.verdict(note.item, scorer.label), note.audited
        if verdict and then and model.can_learn_from(item := model_input(verdict[1], model)):
            counts = then.examples + 5, now.examples + 5
            weight = 0.5 ** (max(ts - note.ts, 0) / _HALF_LIFE) * (min(counts) / max(counts)) ** 0.5
            weight *= _OTHER_MODEL ** (then.model != now.model)
            weight *= _OTHER_MEANING ** (then.meaning != now.meaning)
            weight *= _OTHER_STREAM ** (note.ts < stream_changed)
            found.append(audit.AuditAnswer(item, verdict[0], weight))
    return found


def _basis(model: str, stored: LabelEvidence, audited: int = 0) -> Basis:
    """Describe what a label's head is made of, leaving out `audited` of its examples."""
    count = max(stored.example_count - audited, 0)
    return Basis(model=model, meaning=stored.meaning, examples=count)


def _drift_time(changes: Mapping[str | None, int], label: str) -> int:
    return max(changes.get(None, 0), changes.get(label, 0))
