"""Recent items, as the join window holds them."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from pydantic_core import to_json

from streamer.client.cluster import Cluster
from streamer.core.rekey import partition_of
from streamer.ledger.label_settings import Register
from topics.codec import parsed
from topics.messages import SparseFeatures
from topics.records import JoinBatch, JoinItem

# What a preview or a review queue looks at. Among fewer, a rare label has no borderline items.
SAMPLE = 3000
_SAMPLE_CHARS = 500_000  # bounds the time to encode it. Ten features count as one character
_MOST_RECORDS = 20_000  # to look through for them: the window also holds annotations


class Recent:
    """Forgotten items are left out."""

    def __init__(self, cluster: Cluster, register: Callable[[], Register]) -> None:
        self._cluster = cluster
        self._register = register
        self._sample: list[JoinItem] = []
        self._taken: tuple[object, float] = None, 0.0

    def newest(self) -> Iterator[JoinItem]:
        """Newest first, each id once."""
        scanner, register, seen = self._cluster.scanner, self._register(), set()
        bounds = scanner.bounds(self._cluster.topics.join)
        partitions = (
            (batch for _, batch in parsed(scanner.backwards(*each), JoinBatch.decode) if batch)
            for each in bounds.items()
        )
        batches = heapq.merge(*partitions, key=lambda batch: batch.at, reverse=True)
        for batch in islice(batches, _MOST_RECORDS):
            for item in reversed(batch.items):
                if item.id not in seen and not register.has_forgotten(item.id, item.ts):
                    seen.add(item.id)
                    yield item

    def sample(self, within: float = 0.0) -> list[JoinItem]:
        """The newest items, or a large sample that was taken at most `within` seconds ago."""
        register, (state, taken) = self._register(), self._taken
        now = self._cluster.scanner.bounds(self._cluster.topics.join)
        if now != state and (_size(self._sample) < 0.5 or time.monotonic() - taken > within):
            self._sample, self._taken = _affordable(self.newest()), (now, time.monotonic())
        self._sample = [x for x in self._sample if not register.has_forgotten(x.id, x.ts)]
        return self._sample

    def find(self, item_id: str) -> JoinItem | None:
        """Searches the whole window."""
        scanner, written = self._cluster.scanner, b'"id":' + to_json(item_id)
        bounds = list(scanner.bounds(self._cluster.topics.join).items())
        records = scanner.backwards(*bounds[partition_of(item_id, len(bounds))])
        likely = (record for record in records if written in (record.value or b""))
        for _, batch in parsed(likely, JoinBatch.decode):
            for item in reversed(batch.items if batch else []):
                if item.id == item_id:
                    return None if self._register().has_forgotten(item_id, item.ts) else item
        return None


def _affordable(items: Iterable[JoinItem]) -> list[JoinItem]:
    sample, chars = [], 0
    for item in islice(items, SAMPLE):
        sample.append(item)
        if (chars := chars + _chars(item)) >= _SAMPLE_CHARS:
            break
    return sample


def _size(sample: list[JoinItem]) -> float:
    """As a share of the largest."""
    return max(len(sample) / SAMPLE, sum(map(_chars, sample)) / _SAMPLE_CHARS)


def _chars(item: JoinItem) -> int:
    features = item.content.features
    values = features.values if isinstance(features, SparseFeatures) else features or ()
    return len(item.content.text or "") + len(values) // 10
