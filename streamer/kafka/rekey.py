"""Packing items and annotations into `join`, so that those of one id meet in one partition."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from topics.records import JoinBatch, JoinSide

_PACK_BYTES = 200_000


def join_partition_of(item_id: str, partitions: int) -> int:
    """Return the partition of `join` that holds an item id."""
    return zlib.crc32(item_id.encode()) % partitions


def pack_for_join(
    side: JoinSide, entries: Iterable[tuple[str, bytes]], partitions: int, now: int
) -> Iterator[tuple[int, bytes]]:
    """Pack (item id, encoded entry) pairs into (partition, record). A large entry goes alone."""
    batches: dict[int, list[bytes]] = defaultdict(list)
    sizes: dict[int, int] = defaultdict(int)
    for item_id, entry in entries:
        partition = join_partition_of(item_id, partitions)
        if sizes[partition] and sizes[partition] + len(entry) > _PACK_BYTES:
            del sizes[partition]
            yield partition, JoinBatch.around(side, batches.pop(partition), now)
        sizes[partition] += len(entry)
        batches[partition].append(entry)
    for partition, batch in batches.items():
        yield partition, JoinBatch.around(side, batch, now)
