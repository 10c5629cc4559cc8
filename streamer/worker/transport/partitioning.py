"""Kafka's usual choice of a partition, for many keys at once.

aiokafka hashes a key in Python, at a cost that shows beside a small model.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from aiokafka.partitioner import DefaultPartitioner
from numpy.typing import NDArray

_WORTH_AN_ARRAY = 16
_SEED, _FACTOR = 0x9747B28C, np.uint32(0x5BD1E995)


def choose_partitions(keys: Sequence[bytes | None], count: int) -> list[int]:
    """As Java's client does: by murmur2, and at random without a key."""
    by_length: dict[int, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        by_length[len(key or b"")].append(row)
    chosen, choose = np.empty(len(keys), int), DefaultPartitioner()
    for length, rows in by_length.items():
        if length and len(rows) >= _WORTH_AN_ARRAY:
            joined = np.frombuffer(b"".join([keys[row] or b"" for row in rows]), np.uint8)
            chosen[rows] = (_murmur2(joined.reshape(-1, length)) & 0x7FFFFFFF) % count
        else:
            chosen[rows] = [choose(keys[row], range(count), None) for row in rows]
    return chosen.tolist()


def _murmur2(keys: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """(keys, length) -> (keys,)."""
    count, length = keys.shape
    padded = np.zeros((count, length // 4 * 4 + 4), np.uint8)
    padded[:, :length] = keys
    words = padded.view("<u4").T
    mixed = words[:-1] * _FACTOR
    hashes = np.full(count, _SEED ^ length, np.uint32)
    for word in (mixed ^ (mixed >> 24)) * _FACTOR:
        hashes = (hashes * _FACTOR) ^ word
    if length % 4:
        hashes = (hashes ^ words[-1]) * _FACTOR
    hashes = (hashes ^ (hashes >> 13)) * _FACTOR
    return (hashes ^ (hashes >> 15)).astype(np.uint32)
