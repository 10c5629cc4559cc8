"""The Faust agents. Each is a thin shell around `streamer.core`.

An agent takes a stream of batches and acknowledges each one after the broker has acknowledged
all that it published for it.
"""

from collections.abc import AsyncIterable, Awaitable, Callable

from streamer.worker.agents import adapter, backfiller, collector, intake, joiner, tagger
from streamer.worker.context import Context
from streamer.worker.transport.source import Batch

AGENTS: dict[str, Callable[[Context, AsyncIterable[Batch]], Awaitable[None]]] = {
    "tagger": tagger.tagger,
    "intake": intake.intake,
    "joiner": joiner.joiner,
    "collector": collector.collector,
    "backfiller": backfiller.backfiller,
    "adapter": adapter.adapter,
}
