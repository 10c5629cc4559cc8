"""Recent items, as the join window holds them."""

import heapq
import random
import re
import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

from msgspec import DecodeError, Struct, json
from pydantic_core import to_json

from streamer.kafka.cluster import Cluster
from streamer.ledger.register import LabelRegister
from topics.codec import decode_records
from topics.messages import SparseFeatures
from topics.plain import PlainContent, PlainEntry
from topics.records import JoinBatch, JoinItem, join_partition_of

# What a preview or a review queue looks at. Among fewer, a rare label has no borderline items.
SAMPLE = 3000
_SAMPLE_CHARS = 500_000  # bounds the time to encode it. Ten features count as one character
_MOST_RECORDS = 20_000  # to look through for them: the window also holds annotations
_PERIODS, _BLOCKS_A_PERIOD, _RECORDS_A_BLOCK, _ITEMS_A_PERIOD = 16, 32, 64, 4096  # the most of each
_ID = re.compile(rb'"id":("(?:[^"\\]|\\.)*")')


class RecentItems:
    """Reads the items in the join window, leaving out the forgotten ones."""

    def __init__(self, cluster: Cluster, register: Callable[[], LabelRegister]) -> None:
        self._cluster = cluster
        self._register = register
        self._sample: list[JoinItem] = []
        self._taken: tuple[object, float] = None, 0.0

    def newest(self) -> Iterator[JoinItem]:
        """Yield the items newest first, each id once."""
        seen = set()
        for _, item in self.arrivals():
            if item.id not in seen:
                seen.add(item.id)
                yield item

    def arrivals(self) -> Iterator[tuple[int, JoinItem]]:
        """Yield the items newest first, each with the time at which a tagger took it."""
        scanner, register = self._cluster.scanner, self._register()
        bounds = scanner.bounds(self._cluster.topics.join)
        partitions = (_batches(scanner.backwards(*each)) for each in bounds.items())
        batches = heapq.merge(*partitions, key=lambda batch: batch.at, reverse=True)
        for batch in islice(batches, _MOST_RECORDS):
            yield from ((batch.at, item) for item in not_forgotten(reversed(batch.items), register))

    def sample(self, within: float = 0.0) -> list[JoinItem]:
        """Return the newest items, or a large sample taken at most `within` seconds ago."""
        register, (state, taken) = self._register(), self._taken
        now = self._cluster.scanner.bounds(self._cluster.topics.join)
        if now != state and (_size(self._sample) < 0.5 or time.monotonic() - taken > within):
            self._sample, self._taken = limited_sample(self.newest()), (now, time.monotonic())
        self._sample = list(not_forgotten(self._sample, register))
        return self._sample

    def oldest(self, since: int = 0) -> Iterator[JoinItem]:
        """Yield the items from this time on, oldest first."""
        scanner, register = self._cluster.scanner, self._register()
        bounds = scanner.since(scanner.bounds(self._cluster.topics.join), since)
        partitions = (_batches(scanner.forwards(*each)) for each in bounds.items())
        for batch in islice(heapq.merge(*partitions, key=lambda batch: batch.at), _MOST_RECORDS):
            yield from not_forgotten(batch.items, register)

    def bounds(self) -> dict[Any, range]:
        """Return the offsets that the window has now in each partition. An id keeps to one."""
        return self._cluster.scanner.bounds(self._cluster.topics.join)

    def entries(self, partition: Any, offsets: range) -> Iterator[tuple[int, list[PlainEntry]]]:
        """Yield each record's offset and items, oldest first."""
        dated = self._register().dated
        records = self._cluster.scanner.read({partition: offsets})
        for record, batch in decode_records(records, _entries):
            kept = (x for x in batch or () if dated(x.id, x.ts, x.place, x.offset) is not None)
            yield record.offset, list(kept)

    def by_period(self, middle: int | None = None) -> Iterator[list[JoinItem]]:
        """Cut the window's time into equal periods, and yield random items of each, newest first.

        With `middle`, half of the periods lie after that time.
        """
        scanner = self._cluster.scanner
        bounds = scanner.bounds(self._cluster.topics.join)
        firsts = (scanner.read({tp: x[:_RECORDS_A_BLOCK]}) for tp, x in bounds.items())
        times = [record.timestamp for records in firsts for record in islice(records, 1)]
        if not times:
            return
        lasts = scanner.read({tp: x[-1:] for tp, x in bounds.items()})
        first, last = min(times), max([*times, *(record.timestamp for record in lasts)])
        middle, half = min(max(middle or (first + last) // 2, first), last), _PERIODS // 2
        spans = (first, middle), (middle, last)
        starts = [a + (b - a) * step // half for a, b in spans for step in range(half)]
        edges = [bounds, *(scanner.since(bounds, ts) for ts in starts[1:])]
        edges.append({tp: range(x.stop, x.stop) for tp, x in bounds.items()})
        for later, earlier in pairwise(reversed(edges)):
            ranges = {tp: range(x.start, later[tp].start) for tp, x in earlier.items()}
            yield limited_sample(self._shuffled(ranges), _ITEMS_A_PERIOD)

    def _shuffled(self, ranges: dict[Any, range]) -> Iterator[JoinItem]:
        """Yield the items of some random blocks of these offsets."""
        rng, register = random.Random(0), self._register()
        size = min(sum(map(len, ranges.values())) // _PERIODS + 1, _RECORDS_A_BLOCK)
        blocks = [
            {tp: x[at : at + size]} for tp, x in ranges.items() for at in range(0, len(x), size)
        ]
        for block in rng.sample(blocks, min(len(blocks), _BLOCKS_A_PERIOD)):
            items = [
                x for batch in _batches(self._cluster.scanner.read(block)) for x in batch.items
            ]
            rng.shuffle(items)
            yield from not_forgotten(items, register)

    def holding(self, item_ids: Collection[str]) -> dict[str, JoinItem]:
        """Return the newest version of each of these items in the window, forgotten or not."""
        found: dict[str, JoinItem] = {}
        for item in self._search(item_ids, found):
            found.setdefault(item.id, item)
        return found

    def versions(self, item_id: str) -> Iterator[JoinItem]:
        """Yield every version of an item in the whole window, newest first."""
        return not_forgotten(self._search([item_id], ()), self._register())

    def find(self, item_id: str) -> JoinItem | None:
        return next(self.versions(item_id), None)

    def _search(self, item_ids: Iterable[str], found: Container[str]) -> Iterator[JoinItem]:
        """Yield these items newest first in each partition, until all its ids are `found`."""
        scanner = self._cluster.scanner
        bounds = list(scanner.bounds(self._cluster.topics.join).items())
        for number, partition in enumerate(bounds):
            wanted = {
                x: to_json(x) for x in item_ids if join_partition_of(x, len(bounds)) == number
            }
            written = set(wanted.values())
            for record in scanner.backwards(*partition) if wanted else ():
                if not written.isdisjoint(_ID.findall(record.value or b"")):
                    items = (x for batch in _batches([record]) for x in reversed(batch.items))
                    yield from (item for item in items if item.id in wanted)
                    if all(x in found for x in wanted):
                        break


def not_forgotten(items: Iterable[JoinItem], register: LabelRegister) -> Iterator[JoinItem]:
    """Yield the items that are not forgotten, each dated after any forgetting of its id."""
    for item in items:
        if (ts := register.dated(item.id, item.ts, item.place, item.offset)) is not None:
            yield item if ts == item.ts else item.model_copy(update={"ts": ts})


class _Entries(Struct):
    items: list[PlainEntry]


def _entries(payload: bytes) -> list[PlainEntry]:
    """Decode a record's items, by the fast path if that takes them."""
    with suppress(DecodeError):
        return json.decode(payload, type=_Entries).items
    items = JoinBatch.decode(payload).items
    return [PlainEntry(PlainContent.of(x.content), x.ts, x.offset, x.id, x.place) for x in items]


def _batches(records: Iterable[Any]) -> Iterator[JoinBatch]:
    return (batch for _, batch in decode_records(records, JoinBatch.decode) if batch)


def limited_sample(items: Iterable[JoinItem], most: int = SAMPLE) -> list[JoinItem]:
    """Take the first `most` items, or fewer if they are long."""
    sample, chars = [], 0
    for item in islice(items, most):
        sample.append(item)
        if (chars := chars + _chars(item)) >= _SAMPLE_CHARS * most / SAMPLE:
            break
    return sample


def _size(sample: list[JoinItem]) -> float:
    """Return a sample's size as a share of the largest allowed."""
    return max(len(sample) / SAMPLE, sum(map(_chars, sample)) / _SAMPLE_CHARS)


def _chars(item: JoinItem) -> int:
    features = item.content.features
    values = features.values if isinstance(features, SparseFeatures) else features or ()
    return len(item.content.text or "") + len(values) // 10
