"""A broken worker, which commits each batch before working on it. The checker must catch it.

A kill from outside may miss the moment between the two. So the worker also kills itself there,
with the first items that it gets on a disk.
"""

import signal

from benchmarks.faults.workload import GOOD_ITEM
from streamer.app import app, settings
from streamer.kafka.group_consumer import Batch, GroupConsumer

__all__ = ["app"]

_CRASHED = settings.home / "crashed"
_hand_over = GroupConsumer._hand_over


async def _commit_then_hand_over(self: GroupConsumer, batch: Batch) -> Batch:
    for partition, position in batch.positions.items():
        self._finished[partition] = max(self._finished[partition], position)
    await self._commit()
    if self._committed == self._finished and _has_items(batch) and not _CRASHED.exists():
        _CRASHED.touch()
        signal.raise_signal(signal.SIGKILL)
    return await _hand_over(self, batch)


def _has_items(batch: Batch) -> bool:
    topic = settings.topics.items
    return any(x.topic == topic and GOOD_ITEM.encode() in x.value for x in batch.records)


GroupConsumer._hand_over = _commit_then_hand_over  # type: ignore[method-assign]
