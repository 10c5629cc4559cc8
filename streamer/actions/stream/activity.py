"""What the whole cluster has been predicting, read back from its topic."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import islice, pairwise
from sys import intern
from typing import Any, Literal

from kafka import TopicPartition

from streamer.actions.session import ClusterSession
from streamer.actions.views import ItemView, Limit, Rates
from streamer.clock import now_ms
from streamer.kafka.receipts import Receipts
from streamer.ledger.register import LabelRegister
from topics.codec import decode_records, partition_hash
from topics.messages import Prediction, ScoredLabel

Span = Literal["hour", "day", "week"]

_MINUTE = 60_000
_STEPS: dict[Span, tuple[int, int]] = {  # the number of steps, and the length of each
    "hour": (30, 2 * _MINUTE),
    "day": (24, 60 * _MINUTE),
    "week": (28, 360 * _MINUTE),
}
_SAMPLE_PER_STEP = 1000
_LOOK_BACK = 300  # further items to read, to find the texts of the newest predictions

_Ranges = tuple[tuple[TopicPartition, range], ...]


def stream(session: ClusterSession, limit: Limit = 50) -> list[ItemView]:
    """List the newest predictions, with their items' texts."""
    register = session.register()
    newest = [(r, p) for r, p in newest_predictions(session, limit) if is_kept(register, p.id, r)]
    wanted, versions = {prediction.id for _, prediction in newest}, defaultdict(list)
    for at, item in islice(session.recent.arrivals(), limit + _LOOK_BACK if wanted else 0):
        if item.id in wanted:
            versions[item.id].append((at, item.content))
    latest, receipts, rows = {x: own[0][1] for x, own in versions.items()}, session.receipts(), []
    for record, prediction in newest:
        # A tagger writes an item to the window just before its prediction. A backfill does not.
        own = versions[prediction.id]
        while own and own[0][0] > record.timestamp:
            del own[0]
        if prediction.backfill:
            content = own[0][1] if own and all(x == own[0][1] for _, x in own) else None
        else:
            content = own.pop(0)[1] if own else None
        rows.append(
            ItemView.of(
                prediction.id,
                content,
                ts=max(record.timestamp, (register.forgotten_until(prediction.id) or 0) + 1),
                tags=under_present_names(prediction.tags, receipts),
                backfill=bool(prediction.backfill) or None,
                replaced=(content and content != latest[prediction.id]) or None,
            )
        )
    return rows


def is_kept(register: LabelRegister, item_id: str, record: Any) -> bool:
    """Say whether a record about this item has escaped being forgotten."""
    place = partition_hash(record.topic, record.partition)
    return register.dated(item_id, record.timestamp, place, record.offset) is not None


def under_present_names(tags: Sequence[ScoredLabel], receipts: Receipts) -> list[ScoredLabel]:
    """Give tags their labels' present names. Of merged labels, the best tag stays."""
    found: dict[str, ScoredLabel] = {}
    for tag in tags:
        name = receipt.label if (receipt := receipts.get(tag.label)) else tag.label
        found.setdefault(name, tag.model_copy(update={"label": name}))
    return list(found.values())


def newest_model(session: ClusterSession) -> str | None:
    """Return the model fingerprint in the latest prediction."""
    return next((prediction.model for _, prediction in newest_predictions(session, 1)), None)


def rates(session: ClusterSession, span: Span = "hour") -> Rates:
    """Count how often each label has tagged, step by step.

    Each step is sampled from its last predictions, which are read once. Backfills do not count.
    """
    scanner, (steps, length) = session.cluster.scanner, _STEPS[span]
    present = now_ms() // length
    starts = [(present - back) * length for back in reversed(range(steps))]
    bounds = scanner.bounds(session.topics.predictions)
    edges = [{tp: x.start for tp, x in scanner.since(bounds, ts).items()} for ts in starts]
    edges.append({tp: offsets.stop for tp, offsets in bounds.items()})
    keys = [tuple((tp, range(a[tp], b[tp])) for tp in bounds) for a, b in pairwise(edges)]
    known = session.counted.get(span, {})
    counts = session.counted[span] = {key: known.get(key) or _count(session, key) for key in keys}

    receipts = session.receipts()
    tagged: dict[str, list[int]] = defaultdict(lambda: [0] * steps)
    present_name = cache(lambda name: receipt.label if (receipt := receipts.get(name)) else "")
    for step, (_, sets) in enumerate(counts[key] for key in keys):
        for names, times in sets.items():
            for name in set(map(present_name, names)) - {""}:
                tagged[name][step] += times
    return Rates(starts=starts, sampled=[counts[key][0] for key in keys], tagged=tagged)


def newest_predictions(session: ClusterSession, limit: int) -> list[tuple[Any, Prediction]]:
    """Read the latest predictions, newest first, each with its record."""
    scanner = session.cluster.scanner
    tails = {tp: x[-limit:] for tp, x in scanner.bounds(session.topics.predictions).items()}
    found = decode_records(scanner.read(tails), Prediction.model_validate_json)
    pairs = ((record, prediction) for record, prediction in found if prediction)
    return heapq.nlargest(limit, pairs, key=lambda pair: (pair[0].timestamp, pair[0].offset))


def _count(session: ClusterSession, ranges: _Ranges) -> tuple[int, Counter[tuple[str, ...]]]:
    """Sample a step's predictions, and return their number and how often each set of tags came."""
    share = min(1, _SAMPLE_PER_STEP / max(sum(len(offsets) for _, offsets in ranges), 1))
    tails = {tp: x[len(x) - round(len(x) * share) :] for tp, x in ranges}
    found = decode_records(session.cluster.scanner.read(tails), Prediction.model_validate_json)
    live = [prediction for _, prediction in found if prediction and not prediction.backfill]
    return len(live), Counter(tuple(intern(tag.label) for tag in x.tags) for x in live)
