"""What the whole cluster has been predicting, read back from its topic."""

import heapq
from collections import Counter, defaultdict
from itertools import islice, pairwise
from typing import Any, Literal

from kafka import TopicPartition

from streamer.actions.desk import Desk
from streamer.actions.views import ItemView, Rates
from streamer.clock import now_ms
from topics.codec import parsed
from topics.messages import Prediction

Span = Literal["hour", "day", "week"]

_MINUTE = 60_000
_STEPS: dict[Span, tuple[int, int]] = {  # how many, and how long
    "hour": (30, 2 * _MINUTE),
    "day": (24, 60 * _MINUTE),
    "week": (28, 360 * _MINUTE),
}
_READ_A_STEP = 1000
_LOOK_BACK = 300  # items, for the texts of the newest predictions

_Ranges = tuple[tuple[TopicPartition, range], ...]


def stream(desk: Desk, limit: int) -> list[ItemView]:
    register = desk.register()
    newest = [
        (r, p) for r, p in _newest(desk, limit) if not register.has_forgotten(p.id, r.timestamp)
    ]
    wanted, contents = {prediction.id for _, prediction in newest}, {}
    for item in islice(desk.recent.newest(), limit + _LOOK_BACK if wanted else 0):
        contents[item.id] = item.content
        if wanted <= contents.keys():
            break
    return [
        ItemView.of(
            prediction.id,
            contents.get(prediction.id),
            ts=record.timestamp,
            tags=prediction.tags,
            backfill=bool(prediction.backfill) or None,
        )
        for record, prediction in newest
    ]


def newest_model(desk: Desk) -> str | None:
    """The fingerprint in the latest prediction."""
    return next((prediction.model for _, prediction in _newest(desk, 1)), None)


def rates(desk: Desk, span: Span) -> Rates:
    """From the last predictions of each step, which are read once. Backfills do not count."""
    scanner, (steps, length) = desk.cluster.scanner, _STEPS[span]
    present = now_ms() // length
    starts = [(present - back) * length for back in reversed(range(steps))]
    bounds = scanner.bounds(desk.topics.predictions)
    edges = [{tp: x.start for tp, x in scanner.since(bounds, ts).items()} for ts in starts]
    edges.append({tp: offsets.stop for tp, offsets in bounds.items()})
    keys = [tuple((tp, range(a[tp], b[tp])) for tp in bounds) for a, b in pairwise(edges)]
    known = desk.counted.get(span, {})
    counts = desk.counted[span] = {key: known.get(key) or _count(desk, key) for key in keys}

    receipts = desk.receipts()
    tagged: dict[str, list[int]] = defaultdict(lambda: [0] * steps)
    for step, (sampled, names) in enumerate(counts[key] for key in keys):
        for name, times in names.items():
            if receipt := receipts.get(name):  # by today's name
                series = tagged[receipt.label]
                series[step] = min(series[step] + times, sampled)
    return Rates(starts=starts, sampled=[counts[key][0] for key in keys], tagged=tagged)


def _newest(desk: Desk, limit: int) -> list[tuple[Any, Prediction]]:
    scanner = desk.cluster.scanner
    tails = {tp: x[-limit:] for tp, x in scanner.bounds(desk.topics.predictions).items()}
    found = parsed(scanner.read(tails), Prediction.model_validate_json)
    pairs = ((record, prediction) for record, prediction in found if prediction)
    return heapq.nlargest(limit, pairs, key=lambda pair: (pair[0].timestamp, pair[0].offset))


def _count(desk: Desk, ranges: _Ranges) -> tuple[int, Counter[str]]:
    share = min(1, _READ_A_STEP / max(sum(len(offsets) for _, offsets in ranges), 1))
    tails = {tp: x[len(x) - round(len(x) * share) :] for tp, x in ranges}
    found = parsed(desk.cluster.scanner.read(tails), Prediction.model_validate_json)
    live = [prediction for _, prediction in found if prediction and not prediction.backfill]
    return len(live), Counter(tag.label for prediction in live for tag in prediction.tags)
