"""Audits: asking about a random sample, and storing what the answers say of a label."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from sin.insight import audit
from sin.insight.accuracy import FEWEST_ANSWERS, WIDEST_RECALL, Curve
from streamer.actions.labels import answers
from streamer.actions.labels.lifecycle import define, publish
from streamer.actions.labels.scorer import KEEPS_ITS_SAMPLE, LabelScorer, item_view, usable
from streamer.actions.labels.teaching import await_receipts
from streamer.actions.session import ClusterSession
from streamer.actions.views import CurvePoint, Items
from streamer.agents.collector.receipts import FIRST_ANSWERS
from streamer.agents.tagger.predictions import DECIMALS
from streamer.clock import now_ms
from streamer.inputs.decoding import model_input
from streamer.ledger.evidence import LabelEvidence
from topics.messages import Estimate, Receipt, Target
from topics.records import Basis, Definition, Measurement

_HOUR = 3_600_000
_HALF_LIFE, _EXPIRY = 30 * 24 * _HOUR, 90 * 24 * _HOUR  # of an answer
_MOST_ANSWERS = 300
# What is left of an answer's weight after each kind of change.
_OTHER_MODEL, _OTHER_MEANING, _OTHER_STREAM = 0.5, 0.3, 0.3


def questions(session: ClusterSession, name: str, limit: int) -> Items:
    """A new random sample each time. It hides the scores, which would sway the answers."""
    scorer = LabelScorer.of(session, name)
    items, inputs = scorer.unjudged(session)
    rows = audit.draw(*scorer.decide(inputs), np.random.default_rng())[:limit]
    return Items(items=[item_view(items[x]) for x in rows])


def answer(
    session: ClusterSession, name: str, said: Mapping[str, bool], request: str | None = None
) -> Receipt:
    """Teaches the answers, and measures the label again."""
    label = session.label(name)
    stored, earlier = session.ledger().evidence(label), len(session.register().audited(label))
    answers.give(session, name, said, request, _basis(session, stored, earlier))
    renew(session, [name])
    return session.receipt(name)


def adjust(session: ClusterSession, definitions: Sequence[Definition]) -> list[Receipt]:
    """As `lifecycle.define`, and then the figures of audited labels for their new settings."""
    labels = [receipt.label for receipt in define(session, definitions)]
    renew(session, [x for x in labels if session.register().audited(session.label(x), limit=1)])
    return session.receipts().of(labels)


def undo(session: ClusterSession, name: str, item_id: str, request: str | None = None) -> Receipt:
    """Of any answer. If it was an audit's, the label is measured again."""
    note = session.register().answer(session.label(name), item_id)
    answers.undo(session, name, item_id, request)
    renew(session, [name] if note and note.audited else [])
    return session.receipt(name)


def outdated(session: ClusterSession, changes: Mapping[str | None, int] = {}) -> list[str]:
    """The labels whose figures are for another head, an earlier hour or another stream.

    `changes` has the times of drift: by label, and under None for the whole stream.
    """
    found = []
    for label, last in list(session.register().measurements.items()):
        receipt = session.receipts().get(label)
        if not receipt or receipt.state == "retired" or session.label(label) != label:
            continue
        stored = session.ledger().evidence(label)
        said = session.register().as_set(label)
        now = _basis(session, stored), stored.examples_digest, said.threshold, said.precision
        then = (
            last.basis,
            last.digest,
            last.set_threshold,
            last.target.precision if last.target else 0,
        )
        moved = _changed(changes, label) > last.stream_changed + _HOUR
        if now != then or moved or now_ms() - last.ts > _HOUR:
            found.append(label)
    return found


def renew(
    session: ClusterSession, names: Iterable[str], changes: Mapping[str | None, int] = {}
) -> None:
    """Returns once the receipts have the new figures, and the workers the new thresholds."""
    measured = [_measure(session, LabelScorer.of(session, name), changes) for name in names]
    if measured:
        publish(session, measured)
        await_receipts(
            session.cluster, session.receipts(), [x.measured for x in measured], session.patience
        )


def curve_points(session: ClusterSession, scorer: LabelScorer) -> list[CurvePoint] | None:
    """From the strictest threshold down, while a tag is right often enough to be of interest."""
    last = scorer.evidence.measurement
    given = _answers(session, scorer, last.stream_changed if last else 0)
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
    stored, said = scorer.evidence, session.register().as_set(scorer.label)
    known = stored.measurement.stream_changed if stored.measurement else 0
    result = Measurement(
        measured=scorer.label,
        ts=now_ms(),
        basis=_basis(session, stored),
        digest=stored.examples_digest,
        set_threshold=said.threshold,
        stream_changed=max(known, _changed(changes, scorer.label)),
    )
    given = _answers(session, scorer, result.stream_changed)
    if said.precision:
        needed = max(FIRST_ANSWERS - len(given), 10)
        result.target = Target(precision=said.precision, state="unproven", answers_needed=needed)
        result.threshold = stored.settings.threshold  # until the audits give a better one
    if not (found := _curve(session, scorer, given)):
        return result
    curve, threshold = found
    if said.precision:
        threshold, state, more = curve.choose(said.precision)
        result.target = Target(precision=said.precision, state=state, answers_needed=more)
        result.threshold = min(max(round(threshold - 10**-DECIMALS, DECIMALS), 10**-DECIMALS), 1)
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
    """With the threshold that is in force."""
    if sum(x.weight for x in given) < FEWEST_ANSWERS - 0.5:
        return None
    _, stream = usable(scorer.model, session.recent.sample(KEEPS_ITS_SAMPLE))
    if not stream:
        return None
    scores = scorer.judge(scorer.taught, stream)
    threshold = scorer.threshold or float(scores[scorer.decide(stream)[1]].min(initial=1))
    return audit.measure(scorer.judge, scorer.taught, given, stream, scores, [threshold]), threshold


def _answers(
    session: ClusterSession, scorer: LabelScorer, stream_changed: int
) -> list[audit.AuditAnswer]:
    """Those that stand, each with less weight the more has changed since."""
    register, model, ts, found = session.register(), scorer.model, now_ms(), []
    if not (notes := register.audited(scorer.label, ts - _EXPIRY, _MOST_ANSWERS)):
        return []
    now = _basis(session, scorer.evidence, len(register.audited(scorer.label)))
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


def _basis(session: ClusterSession, stored: LabelEvidence, audited: int = 0) -> Basis:
    examples = max(stored.example_count - audited, 0)
    return Basis(model=session.heads().fingerprint, meaning=stored.meaning, examples=examples)


def _changed(changes: Mapping[str | None, int], label: str) -> int:
    return max(changes.get(None, 0), changes.get(label, 0))
