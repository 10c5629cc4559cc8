"""Reads `join`. Keeps each partition's window on disk. Writes `evidence` and `dead-letters`.

`join` is the window's changelog: a new owner reads a partition from its start, and publishes
only from the committed offset on.
"""

import asyncio
from collections.abc import AsyncIterable

from aiokafka import ConsumerRecord, TopicPartition

from streamer.agents.context import Context
from streamer.agents.joiner.expiry import Expiry
from streamer.agents.joiner.window import Joiner
from streamer.kafka.async_clients import linger
from streamer.kafka.follower import decoded
from streamer.kafka.publisher import Outgoing
from streamer.kafka.source import Batch
from topics.plain import PackedItems, decode_packed
from topics.records import JoinBatch

_LINGER = 0.03  # after mere items, which nobody waits for, so that they come in fewer batches
_LINGER_IN_A_BACKLOG = 0.3
_OVERDRAFT, _LEAST_BYTES = 1.5, 2**20


async def joiner(context: Context, batches: AsyncIterable[Batch]) -> None:
    partitions = len(await context.publisher.partitions(context.topics.join))
    share = max(context.settings.max_pending // partitions, 1)
    # Beyond the window's own limit, which holds only for what all agents have caught up with.
    most_bytes = max(int(_OVERDRAFT * context.settings.join_bytes / partitions), _LEAST_BYTES)
    expiry = Expiry(context)
    windows: dict[TopicPartition, Joiner] = {}
    positions: dict[TopicPartition, int] = {}
    published: dict[TopicPartition, int] = {}
    forgettings = 0

    def join(records: list[ConsumerRecord]) -> list[Outgoing]:
        outgoing = []
        for record, entries in decoded(records, _decode):
            partition = TopicPartition(record.topic, record.partition)
            if entries:
                replay = record.offset < published[partition]
                joined = windows[partition].add(record.offset, len(record.value), entries, replay)
                windows[partition].shed(most_bytes)
                if not replay:
                    outgoing += context.to_dead_letters(joined.dead)
                    outgoing += [
                        Outgoing(context.topics.evidence, statement.key, statement.encode(), 0)
                        for statement in joined.statements
                    ]
        return outgoing

    async for batch in batches:
        if batch.assigned is not None:
            await context.evidence_log.catch_up()
            published = batch.assigned
            starts = await context.offsets.beginnings(published)
            # A partition that stays here keeps its window.
            windows = {tp: windows.get(tp) or Joiner(context.ledger, share) for tp in published}
            positions = {tp: max(positions.get(tp, 0), starts[tp]) for tp in published}
            for partition, window in windows.items():
                await context.in_state(window.drop, starts[partition])
            batch.positions = dict(positions)
        else:
            outgoing = await context.in_state(join, batch.records) if batch.records else []
            await context.publisher.publish(outgoing)
            if forgettings != context.ledger.register.forgettings:
                forgettings = context.ledger.register.forgettings
                for window in windows.values():
                    await context.in_state(window.purge)
            positions = dict(batch.positions)
            await expiry.run(windows, positions)
            if batch.records and not (batch.more or outgoing):
                await asyncio.sleep(_LINGER)
                await linger(
                    lambda: context.tagger_behind and context.tagger_busy, _LINGER_IN_A_BACKLOG
                )
        batch.acknowledge()


def _decode(payload: bytes) -> PackedItems | JoinBatch:
    return decode_packed(payload) or JoinBatch.decode(payload)
