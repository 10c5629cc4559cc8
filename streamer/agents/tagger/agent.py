"""Reads `items`. Keeps the stacked heads. Writes `predictions`, `join` and `dead-letters`."""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterable
from functools import cache

from aiokafka import ConsumerRecord

from sin.heads import Table
from sin.model import Model
from streamer import metrics
from streamer.agents.context import Context
from streamer.agents.tagger.items import Arrival, read_items
from streamer.agents.tagger.predictions import UNREADABLE, predict
from streamer.clock import now_ms
from streamer.kafka.async_clients import linger, patiently
from streamer.kafka.publisher import Outgoing
from streamer.kafka.source import Batch
from topics.plain import encode

log = logging.getLogger(__name__)
_warn_once = cache(log.warning)

_SECONDS_A_SEND = 0.15  # of work. A request costs as much as dozens of items
_GIVES_WAY_FOR = 0.3  # seconds, of the half that a batch is to take
_LEAST_ALLOWANCE = 2.0  # seconds. An adapter that lives on its share of the time gets no more


async def tagger(context: Context, batches: AsyncIterable[Batch]) -> None:
    publish = context.publisher.publish
    join_partitions = len(await context.publisher.partitions(context.topics.join))

    def some(
        arrivals: list[Arrival], start: int, model: Model, table: Table
    ) -> tuple[list[Outgoing], int]:
        """What the next passes cause, and where they end."""
        outgoing, end, due = [], start, time.monotonic() + _SECONDS_A_SEND
        while end == start or (end < len(arrivals) and time.monotonic() < due):
            chunk = arrivals[end : end + model.items_a_pass]
            outgoing += answer(chunk, model, table)
            end += len(chunk)
        kept = arrivals[start:end] if context.settings.join_window else ()
        return context.to_join(
            "items", map(Arrival.for_join, kept), join_partitions
        ) + outgoing, end

    def answer(arrivals: list[Arrival], model: Model, table: Table) -> list[Outgoing]:
        topic, outgoing, tagged, unreadable = context.topics.predictions, [], 0, 0
        items = [arrival.item for arrival in arrivals]
        for prediction in predict(model, table, items, max_tags=context.settings.max_tags):
            outgoing.append(Outgoing(topic, prediction.id, encode(prediction)))
            tagged += bool(prediction.tags)
            unreadable += prediction.unreadable
        metrics.items_tagged.inc(tagged)
        if unreadable:
            metrics.items_unreadable.inc(unreadable)
            _warn_once(f"Some items are not tagged: {UNREADABLE}")
        return outgoing

    async def send(outgoing: list[Outgoing], items: int) -> None:
        await publish(outgoing)
        context.tagged_batches += 1
        metrics.items.inc(items)

    async def tag(records: list[ConsumerRecord]) -> None:
        await _give_way(context)
        # Catching up for every batch is what makes a `live` receipt true on all workers.
        _, (arrivals, dead) = await asyncio.gather(
            context.heads_log.catch_up(), context.read(read_items, records)
        )
        model, served = await context.serving()
        sending = asyncio.create_task(publish(context.to_dead_letters(dead)))
        start = 0
        while start < len(arrivals):
            outgoing, end = await asyncio.to_thread(some, arrivals, start, model, served.table)
            await sending  # the broker took some passes while the model made the next
            sending, start = asyncio.create_task(send(outgoing, end - start)), end
        await sending

    async for batch in batches:
        context.tagger_behind = batch.more
        if not batch.more:
            context.allowance.renew()
        if batch.records:
            context.tagger_busy = True
            await tag(batch.records)
            context.tagger_busy, now = False, now_ms()
            sent = (record.timestamp or now for record in batch.records)
            metrics.item_delay.observe_all([(now - x) / 1000 if x < now else 0 for x in sent])
        batch.acknowledge()


async def _give_way(context: Context) -> None:
    """To the adapter, for a moment. Without a backlog there is time for both."""
    if context.tagger_behind and context.allowance.left(time.monotonic()) > _LEAST_ALLOWANCE:
        await linger(lambda: context.adapter_busy, _GIVES_WAY_FOR)


async def wait_for_heads(context: Context) -> None:
    """Hold the tagger out of its group until its model has learnt what other models have."""
    for rounds in itertools.count():
        await context.heads_log.catch_up()
        waiting, outdated = context.heads.to_relearn(), context.heads.outdated()
        # Two models can differ for good, if a label is a past label of only one.
        if outdated and not await _adapter_is_through(context):
            waiting |= outdated
        if not waiting:
            return
        if rounds % 50 == 0:
            log.info(
                "Waiting for an adapter with model %s to relearn %d labels before tagging",
                context.heads.fingerprint,
                len(waiting),
            )
        await asyncio.sleep(0.2)


async def _adapter_is_through(context: Context) -> bool:
    ends = await context.offsets.ends(await context.publisher.partitions(context.topics.jobs))
    await asyncio.sleep(0.3)  # for its commit, or a steady trickle of jobs would always be ahead
    committed = await patiently(
        lambda: context.offsets.committed(context.group("adapter"), [*ends])
    )
    return all(committed[partition] >= end for partition, end in ends.items())
