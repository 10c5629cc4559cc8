"""Reads `annotations`. Keeps nothing. Writes `join` and `dead-letters`."""

from collections.abc import AsyncIterable

from streamer import metrics
from streamer.agents.context import Context
from streamer.agents.intake.annotations import read_annotations
from streamer.kafka.source import Batch


async def intake(context: Context, batches: AsyncIterable[Batch]) -> None:
    join_partitions = len(await context.publisher.partitions(context.topics.join))
    async for batch in batches:
        if batch.records:
            entries, dead = await context.read(read_annotations, batch.records)
            encoded = ((item_id, entry.encode()) for item_id, entry in entries)
            await context.publisher.publish(
                context.to_join("annotations", encoded, join_partitions)
                + context.to_dead_letters(dead)
            )
            metrics.annotations.inc(len(entries))
        batch.acknowledge()
