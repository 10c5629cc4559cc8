"""Reads `items`. Keeps the stacked heads. Writes `predictions`, `join` and `dead-letters`."""

import asyncio
import logging
from collections.abc import AsyncIterable

from sin.heads import Table
from sin.model import ITEMS_A_PASS
from streamer.context import Context
from streamer.core.intake import Arrival, read_items
from streamer.core.predictions import predict
from streamer.transport.publisher import Outgoing
from streamer.transport.source import Batch

log = logging.getLogger(__name__)


async def tagger(context: Context, batches: AsyncIterable[Batch]) -> None:
    model, publish = context.model, context.publisher.publish
    join_partitions = len(await context.publisher.partitions(context.topics.join))

    def answer(arrivals: list[Arrival], table: Table) -> list[Outgoing]:
        predictions = predict(model, table, [arrival.item for arrival in arrivals])
        answers = [Outgoing(context.topics.predictions, p.id, p.encode()) for p in predictions]
        return context.to_join(map(Arrival.for_join, arrivals), join_partitions) + answers

    async for batch in batches:
        if batch.records:
            # Catching up for every batch is what makes a `live` receipt true on all workers.
            _, (arrivals, dead) = await asyncio.gather(
                context.heads_log.catch_up(), asyncio.to_thread(read_items, batch.records, model)
            )
            table = (await context.served()).table
            await publish(context.to_dead_letters(dead))
            for start in range(0, len(arrivals), ITEMS_A_PASS):
                chunk = arrivals[start : start + ITEMS_A_PASS]
                await publish(await asyncio.to_thread(answer, chunk, table))
                context.tagged_batches += 1
        batch.acknowledge()


async def wait_for_heads(context: Context) -> None:
    """Hold the tagger out of its group until its model has relearnt the live labels."""
    await context.heads_log.catch_up()
    rounds = 0
    while missing := context.heads.to_relearn():
        if rounds % 100 == 0:
            log.info(
                "Waiting for an adapter with model %s to relearn %d labels before tagging",
                context.model.fingerprint,
                len(missing),
            )
        rounds += 1
        await asyncio.sleep(0.1)
