"""Carrying thresholds over to a new model, so that each tags about the same recent items.

`carry` runs before the new model's adapter starts, so none of its heads has a stale threshold. Its
result holds for that model only. Once no other model tags, `settle` makes it the label's setting.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sin.calibration import FEWEST_ITEMS
from sin.content import Content
from sin.labels import copy_key
from sin.model import Model
from streamer.actions.cluster.models import stored_heads
from streamer.actions.labels.lifecycle import publish
from streamer.actions.labels.scorer import ANY_SCORE, Sample, learnable_items, sample_over_time
from streamer.actions.labels.teaching import await_receipts
from streamer.actions.recent import SAMPLE
from streamer.actions.session import ClusterSession
from streamer.actions.stream.activity import newest_predictions
from streamer.agents.adapter.adapting import adapt, read_label
from streamer.agents.tagger.predictions import DECIMALS
from streamer.clock import now_ms
from streamer.heads.store import HeadStore
from streamer.ledger.register import LabelRegister
from topics.heads import CarriedThresholds
from topics.records import Command, Definition, JoinItem
from topics.specs import CLIENT_ID, model_of_client

log = logging.getLogger(__name__)

# For each label, the rows of the recent items that the old model has judged, and how many it tags.
Tallies = Iterator[tuple[str, list[int], int]]

_TOLERANCE = 0.05  # of the tags, within which a threshold stays as it is


def carry(session: ClusterSession) -> None:
    """Find and store the thresholds for the model that the adapters are about to learn with."""
    versions = session.versions()
    learning, is_serving = versions.learning, versions.serving is versions.learning
    if not is_serving and (unsettled := _to_settle(session)):  # which a `settle` may be writing
        publish(session, as_settings(session.register(), unsettled))
    earlier, began = versions.stored.thresholds_for(learning.fingerprint), now_ms()
    own = {x: record.head.threshold for x, record in learning.records.items() if record.head}
    stale = {
        label: threshold
        for label in learning.to_relearn() | learning.outdated()
        if (threshold := session.register().settings(label).threshold)
        and threshold not in (own.get(label), *earlier.get(label, ())[:1])
    }
    if not stale or _came_with_thresholds(session):
        return
    model = session.model()
    sample = _newest(session, model) if is_serving else sample_over_time(session, model)
    if len(sample) < FEWEST_ITEMS:
        return log.warning("Thresholds stay as they are: too few recent items to carry them by")
    items, inputs = [item for item, _ in sample], [content for _, content in sample]
    tallies = _as_predicted(session, stale, items) if is_serving else _as_served(session, inputs)
    if not (wanted := [tally for tally in tallies if tally[0] in stale]):
        return
    new = learning.model.with_cache_of(model)
    scores, found = _scores(session, new, learning, inputs), dict(earlier)
    for label, rows, count in (tally for tally in wanted if tally[0] in scores):
        threshold = _matching(scores[label][rows], count, own.get(label), stale[label])
        found[label] = stale[label], threshold
        log.info("Carrying the threshold of %r over: %g becomes %g", label, *found[label])
    record = CarriedThresholds(model=learning.fingerprint, ts=began, thresholds=found)
    session.cluster.produce(session.topics.heads, [(record.key, record.encode())])


def settle(session: ClusterSession) -> None:
    """Make the carried thresholds the labels' settings, unless another model still tags."""
    if session.versions().behind or not (record := _to_settle(session)):
        return
    publish(session, as_settings(session.register(), record))
    await_receipts(session, list(record.thresholds))
    session.cluster.produce(session.topics.heads, [(record.key, None)])


def as_settings(register: LabelRegister, record: CarriedThresholds) -> Iterator[Command]:
    """Yield the commands that make carried thresholds the labels' own.

    They have the time of the carrying, and are the same whoever makes them. So one that is written
    late overrules neither a person's newer threshold nor a revert.
    """
    for label, (old, new) in record.thresholds.items():
        if old != new and register.settings(label).threshold == old:
            if register.as_set(label).threshold == old:
                set_at, origin = register.threshold_origin(label)
                ts = max(record.ts, set_at + 1)
                yield Definition(
                    label=label, ts=ts, threshold=new, carries=origin, source=CLIENT_ID
                )
            if (measured := register.measurements.get(label)) and measured.threshold == old:
                yield measured.model_copy(update={"threshold": new})


def _to_settle(session: ClusterSession) -> CarriedThresholds | None:
    """Return the thresholds that were carried to the model that tags, if it tags alone."""
    versions, cluster = session.versions(), session.cluster
    record = versions.stored.carried.get(versions.serving.fingerprint)
    if not record or versions.serving.to_relearn():
        return None
    taggers = [] if cluster.settings.standin else cluster.members("tagger")
    return None if set(map(model_of_client, taggers)) - {versions.deployed.fingerprint} else record


def _came_with_thresholds(session: ClusterSession) -> bool:
    """Tell whether the model is a backup's, whose own thresholds are loaded with it."""
    versions = session.versions()
    latest = versions.calibration
    if not latest or (latest.action, latest.model) != ("loaded", versions.learning.fingerprint):
        return False
    # Or the workers are coming back from a later model, for which thresholds may have been set.
    return bool(versions.behind) or session.register().latest <= latest.ts


def _newest(session: ClusterSession, model: Model) -> Sample:
    """Collect the newest items, newest first, with one of each set of near copies."""
    distinct: dict[bytes, tuple[JoinItem, Content]] = {}
    for item, content in zip(*learnable_items(model, session.recent.sample()), strict=True):
        distinct.setdefault(copy_key(content), (item, content))
    return list(distinct.values())


def _as_served(session: ClusterSession, inputs: list[Content]) -> Tallies:
    """Count the tags that the serving model gives, as if no label were muted."""
    model, heads = session.model(), session.heads().heads()
    table, rows = model.table(list(heads.values())), list(range(len(inputs)))
    counts = dict(zip(table.labels, model.decisions(inputs, table).emitted.sum(0), strict=True))
    return ((label, rows, int(counts[head.label])) for label, head in heads.items())


def _as_predicted(
    session: ClusterSession, thresholds: dict[str, float], items: list[JoinItem]
) -> Tallies:
    """Count the tags in the predictions of a model that this process does not have.

    A label's count begins with its first tag, before which it may not have been live.
    """
    ours, names = session.heads().fingerprint, session.register().names
    rows = {item.id: row for row, item in enumerate(items)}
    predictions = newest_predictions(session, SAMPLE)
    newest = (x for _, x in predictions if x.model != ours and not x.backfill)
    tags = {
        rows[x.id]: {names.of(t.label): t.score for t in x.tags} for x in newest if x.id in rows
    }
    served = {(x.label, x.threshold) for x in stored_heads(session) if x.model != ours}
    for label, threshold in thresholds.items():
        tagged = [row for row, scores in tags.items() if label in scores]
        if tagged and (label, threshold) in served:
            count = sum(tags[row][label] >= threshold for row in tagged)
            yield label, [row for row in tags if row <= max(tagged)], count


def _scores(
    session: ClusterSession, model: Model, known: HeadStore, inputs: list[Content]
) -> dict[str, NDArray]:
    """Learn every label with the model, and score the items, giving 0 where a rival wins."""
    ledger, store = session.ledger(), HeadStore(model)
    for label in known.to_relearn() | known.records.keys():
        snapshot = read_label(ledger, model, label, session.cluster.settings.shots)
        store.add(*adapt(model, [snapshot]))
    heads = store.heads()
    table = model.table([replace(head, threshold=ANY_SCORE) for head in heads.values()])
    scores, tagged, _ = model.decisions(inputs, table)
    columns = dict(zip(table.labels, (scores * tagged).T, strict=True))
    return {label: columns[head.label] for label, head in heads.items()}


def _matching(scores: NDArray, count: int, *familiar: float | None) -> float:
    """Choose a threshold that about `count` of the scores reach, if possible a `familiar` one."""
    for threshold in filter(None, familiar):
        if abs((scores >= threshold).sum() - count) <= _TOLERANCE * count:
            return threshold
    steps = np.concatenate([[1], np.sort(scores)[::-1], [0]])
    return max(round(float(steps[count : count + 2].mean()), DECIMALS), 10**-DECIMALS)
