"""A broken worker, which commits each batch before working on it. The checker must catch it."""

from streamer.app import app
from streamer.worker.transport.source import Batch, Source

__all__ = ["app"]

_hand_over = Source._hand_over


async def _commit_then_hand_over(self: Source, batch: Batch) -> Batch:
    for partition, position in batch.positions.items():
        self._finished[partition] = max(self._finished[partition], position)
    await self._commit()
    return await _hand_over(self, batch)


Source._hand_over = _commit_then_hand_over  # type: ignore[method-assign]
