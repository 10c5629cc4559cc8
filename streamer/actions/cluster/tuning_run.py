"""One tuning, as an adapter runs it: gather the evidence, tune, and store what proved better."""

import time
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

from sin.content import Content
from sin.labels import WIDEST_CAPS, Evidence, example_rank
from sin.model import Model
from sin.progress import Track
from sin.tuning import tune
from streamer.actions.cluster import models
from streamer.actions.cluster.calibrating import hashed_items
from streamer.actions.cluster.tuning import count_examples
from streamer.actions.labels import audits
from streamer.actions.labels.scorer import current_heads, sample_over_time
from streamer.actions.session import ClusterSession
from streamer.agents.adapter.adapting import read_evidence
from streamer.clock import now_ms
from streamer.ledger.evidence import Example, LabelEvidence
from topics.heads import HashedItem, ModelChange, StoredTuning, TuningOutcome, TuningRequest

T = TypeVar("T")

_MOST_EXAMPLES = 16_000  # so that one record can name all that a tuning has read
_GROUPS = "positives", "negatives", "passed_over", "answers"


class Superseded(Exception):
    """The tuning is no longer wanted, or another adapter has taken it over."""


class HoldsForgotten(Exception):
    """The tuning has read an item that is forgotten by now, so it must begin again."""


class TuningResult(NamedTuple):
    outcome: TuningOutcome
    summary: str
    examples: int = 0


class _Material(NamedTuple):
    """What a tuning reads. `read` names the items of `evidence` and `unlabelled`."""

    evidence: list[Evidence[Content]]
    unlabelled: list[Content]
    read: list[HashedItem]


def run(session: ClusterSession, request: TuningRequest, track: Track) -> TuningResult:
    """Tune the encoder, and have the workers switch to the new model if it is better."""
    session.source, examples = request.source, count_examples(session)
    versions = session.versions()
    if (stored := versions.tuning) and stored.request == request.id:
        return TuningResult("tuned", stored.summary, stored.examples)  # by one that then died
    if stored and any(starmap(session.register().has_forgotten_rank, stored.items)):
        raise HoldsForgotten  # it is about to be dropped, so it is not the one to beat
    model = versions.learning.model
    material = _gather(session, model, track)
    checked = 0  # forgettings

    def check() -> None:
        job = session.stored_models().tuning_job(request.base)
        if not (job and job.is_open and job.request == request):
            raise Superseded
        if any(starmap(session.register().has_forgotten_rank, material.read)):
            raise HoldsForgotten

    def watched(steps: Iterable[T], description: str, /) -> Iterator[T]:
        nonlocal checked
        for step in track(steps, description):
            if (forgettings := session.register().forgettings) != checked:
                checked = forgettings
                check()
            yield step

    tuning = tune(model, material.evidence, material.unlabelled, watched, calibrate=False)
    if tuning.accepted:
        facts = {"request": request.id, "examples": examples, "summary": tuning.summary}
        _store(session, tuning.model, StoredTuning.of(material.read, **facts), check)
    else:
        check()
        rejection = ModelChange(
            ts=now_ms(),
            source=request.source,
            action="tuning rejected",
            base=request.base,
            model=session.heads().fingerprint,
            items=len(material.read),
            summary=tuning.summary,
        )
        models.record_change(session, rejection)
    return TuningResult("tuned" if tuning.accepted else "rejected", tuning.summary, examples)


def _store(
    session: ClusterSession, model: Model, tuning: StoredTuning, check: Callable[[], None]
) -> None:
    """Add a tuning to the latest calibration, again if that is replaced meanwhile."""

    def check_all() -> None:
        check()
        if session.versions().calibration is not latest:
            raise models.Changing

    while True:
        latest = session.versions().calibration
        try:
            fit = models.read_fit(session, latest).tuned(model, tuning)
            models.store(session, session.versions().deployed.fingerprint, fit, "tuned", check_all)
            return
        except models.Changing:
            time.sleep(1)
            check()


def _gather(session: ClusterSession, model: Model, track: Track) -> _Material:
    """Read the examples and sample the stream, leaving some of both for audits."""
    ledger, labels = session.ledger(), sorted(current_heads(session, session.model()).heads())
    audited = {x.item for y in labels for x in audits.counted_answers(ledger.register, y)}
    stored = _limited([ledger.evidence(label) for label in labels])
    examples = list({x.key: x for each in stored for x in _examples_of(each)}.values())
    sources = {
        example.key: said
        for example, said in zip(examples, ledger.sources(examples), strict=True)
        if example_rank(said.item_id) not in audited
    }
    shots = session.cluster.settings.shots
    evidence = [
        read_evidence(ledger, model, _only(each, sources), shots)[0]
        for each in track(stored, "Reading examples")
    ]
    stream = sample_over_time(session, model)
    unlabelled = [x for x in stream[::2] if example_rank(x[0].id) not in audited]
    read = {(example_rank(x.item_id), x.since) for x in sources.values()}
    return _Material(
        [each for each in evidence if each.learn],
        [content for _, content in unlabelled],
        sorted(read.union(hashed_items(unlabelled))),
    )


def _examples_of(stored: LabelEvidence, most: int | None = None) -> list[Example]:
    return [example for group in _GROUPS for example in getattr(stored, group)[:most]]


def _limited(labels: list[LabelEvidence]) -> list[LabelEvidence]:
    """Cut the examples of the richest labels, until all labels together are within the limit."""
    most = max(WIDEST_CAPS)
    while len(kept := {x.key for y in labels for x in _examples_of(y, most)}) > _MOST_EXAMPLES:
        most = most * 7 // 8
    return [_only(each, kept) for each in labels]


def _only(stored: LabelEvidence, keys: Container[str]) -> LabelEvidence:
    kept: dict[str, Any] = {x: [y for y in getattr(stored, x) if y.key in keys] for x in _GROUPS}
    return replace(stored, **kept)
