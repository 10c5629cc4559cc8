"""Sending items and collecting their predictions."""

import base64
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from streamer.actions.session import ClusterSession
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster
from streamer.kafka.dead_letters import read_dead_letters
from topics.codec import key_text
from topics.messages import Item, Prediction


@dataclass(frozen=True)
class TimedPrediction:
    """A prediction, with the `time.monotonic` at which its item went and it came."""

    prediction: Prediction
    sent: float
    received: float


def send(
    session: ClusterSession, items: Annotated[list[Item], Field(min_length=1, max_length=1000)]
) -> dict[str, int]:
    """Send a few items to the stream, and count them."""
    session.cluster.produce(session.topics.items, ((item.id, item.encode()) for item in items))
    return {"sent": len(items)}


class ItemStream:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._predictions = cluster.reader(cluster.topics.predictions)
        self._dead_letters = cluster.reader(cluster.topics.dead_letters)

    def predictions(
        self, items: Sequence[Item], patience: float, rate: float | None = None
    ) -> Iterator[TimedPrediction]:
        """Send items, at most `rate` a second, and yield their predictions as they come.

        It fails after `patience` seconds without any.
        """
        payloads = {item.id: item.encode() for item in items}
        sent: dict[str, float] = {}
        stop = threading.Event()

        def paced() -> Iterator[tuple[str, bytes]]:
            start = time.monotonic()
            for index, (item_id, payload) in enumerate(payloads.items()):
                if stop.wait(start + index / rate - time.monotonic() if rate else 0):
                    return
                sent[item_id] = time.monotonic()
                yield item_id, payload

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(self._cluster.produce, self._cluster.topics.items, paced())
            waiting, heard = set(payloads), time.monotonic()
            try:
                while waiting:
                    records = self._predictions.poll()
                    now = time.monotonic()
                    for record in records:
                        if (item_id := key_text(record.key)) in waiting:
                            prediction = Prediction.model_validate_json(record.value)
                            if not prediction.backfill:
                                waiting.remove(item_id)
                                heard = now
                                yield TimedPrediction(prediction, sent[item_id], now)
                    if sending.done():
                        sending.result()
                    if now - heard > 0.1:
                        self._check_refusals(payloads.values())
                    if now - heard > patience + (1 / rate if rate else 0):
                        raise UserError(
                            f"{len(waiting)} of {len(payloads)} items got no prediction in "
                            f"{patience:g} s: check that the worker is running"
                        )
            finally:
                stop.set()

    def _check_refusals(self, payloads: Collection[bytes]) -> None:
        for letter in read_dead_letters(self._dead_letters.poll(0)):
            if base64.b64decode(letter.payload_b64) in payloads:
                raise UserError(f"the worker's model does not fit this data ({letter.reason})")
