"""What a worker tells Prometheus. The number of series is bounded."""

import collections
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.registry import Collector

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)


class _BulkHistogram(Histogram):
    def observe_all(self, amounts: Sequence[float]) -> None:
        """Observe many amounts at once: `observe` takes two locks for each, which is slow."""
        ordered = sorted(amounts)
        self._sum.inc(sum(ordered))
        ends = (bisect_right(ordered, bound) for bound in self._upper_bounds)
        for bucket, (start, end) in zip(self._buckets, pairwise([0, *ends]), strict=True):
            bucket.inc(end - start)


class TagCounter:
    """Counts tags by label. The first labels to tag get a series each, and the rest share one."""

    MOST_NAMED = 200
    OTHERS = "(others)"

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._named: set[str] = set()
        self._live: Mapping[str, str] = {}

    def count(self, labels: Iterable[str], live: Mapping[str, str]) -> None:
        """Count one tag for each name. A name that is not among `live`'s gives up its series."""
        if live is not self._live:
            self._live = live
            for name in self._named.difference(live.values(), [self.OTHERS]):
                self._named.remove(name)
                self._counter.remove(name)
        for name, count in collections.Counter(labels).most_common():
            if len(self._named) < self.MOST_NAMED:
                self._named.add(name)
            self._counter.labels(name if name in self._named else self.OTHERS).inc(count)


items = Counter("sin_items", "Items that got a prediction")
items_tagged = Counter("sin_items_tagged", "Items that got at least one tag")
tags = TagCounter(Counter("sin_tags", "Tags that live items got", ["label"]))
items_unreadable = Counter("sin_items_unreadable", "Texts in a script that the encoder lacks")
annotations = Counter("sin_annotations", "Annotations that were taken in")
annotations_ignored = Counter("sin_annotations_ignored", "Messages that were to teach nothing")
dead_letters = Counter("sin_dead_letters", "Dead letters, by what they held", ["kind"])
skipped = Counter("sin_records_skipped", "Input that retention deleted before it was read")
settings_differ = Gauge("sin_settings_differ", "1 while the workers have different SIN_SHOTS")
heads = Counter("sin_heads", "Labels adapted or withdrawn")
backfilled = Counter("sin_backfilled_items", "Items that a backfill tagged again")
item_delay = _BulkHistogram(
    "sin_item_delay_seconds", "From a record's timestamp to its predictions", buckets=_SECONDS
)
label_delay = Histogram(
    "sin_label_delay_seconds", "From a label's job to its new head", buckets=_SECONDS
)
lag = Gauge("sin_lag", "Unfinished offsets in this worker's partitions", ["agent"])
labels = Gauge("sin_labels", "Labels by state; only the collector's owner has them", ["state"])
MOST_AUDITED = 50
accuracy = Gauge("sin_label_accuracy", "Of the most audited labels", ["label", "figure"])
drift = Gauge("sin_drift_alerts", "Changes in the stream; as sin_labels, on one worker", ["kind"])
ready = Gauge("sin_ready", "1 while /ready answers 200")
model = Gauge("sin_model_info", "The model that this worker runs", ["fingerprint", "device"])

for _kind in ("item", "annotation"):
    dead_letters.labels(_kind)


class _WithoutCreationTimes(Collector):
    """Leaves out the `_created` series.

    The library's switch for this would change the metrics of an app that we are attached to.
    """

    def collect(self) -> Iterator[Metric]:
        for metric in REGISTRY.collect():
            metric.samples = [x for x in metric.samples if x.name != f"{metric.name}_created"]
            yield metric


def as_text() -> bytes:
    """Render all metrics in Prometheus's text format."""
    return generate_latest(_WithoutCreationTimes())
