"""Packing items and annotations into `join`, so that those of one id meet in one partition."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from topics.records import JoinAnnotation, JoinBatch, JoinItem

_PACK_BYTES = 200_000


def partition_of(item_id: str, partitions: int) -> int:
    return zlib.crc32(item_id.encode()) % partitions


def pack(
    entries: Iterable[tuple[str, JoinItem | JoinAnnotation]], partitions: int, now: int
) -> Iterator[tuple[int, JoinBatch]]:
    """(item id, entry) pairs -> (partition, batch). An entry beyond the pack size goes alone."""
    batches: dict[int, JoinBatch] = defaultdict(lambda: JoinBatch(at=now))
    sizes: dict[int, int] = defaultdict(int)
    for item_id, entry in entries:
        partition, size = partition_of(item_id, partitions), len(entry.encode())
        if sizes[partition] and sizes[partition] + size > _PACK_BYTES:
            del sizes[partition]
            yield partition, batches.pop(partition)
        sizes[partition] += size
        if isinstance(entry, JoinItem):
            batches[partition].items.append(entry)
        else:
            batches[partition].annotations.append(entry)
    yield from batches.items()
