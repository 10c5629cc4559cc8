"""A default worker with all roles, and what only it is timed on."""

import json
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import islice
from typing import Any

from confluent_kafka import Consumer

from benchmarks.rig.worker import APP, Worker
from benchmarks.speed.contender import Contender
from benchmarks.speed.testbed import Testbed
from benchmarks.speed.workloads import ByLabel, Workload
from sin.models.loading import load_model
from streamer.actions.cluster import models
from streamer.actions.session import ClusterSession
from streamer.actions.stream.activity import newest_model
from streamer.kafka.cluster import connect
from streamer.settings import load_settings

NAME = "sin-streamer"
_BACKLOG_SECONDS = 3
_ANSWER_WITHIN = 60
_TUNER_STOPS_WITHIN = 3


class WorkerContender(Contender):
    """A sin-streamer worker under test."""

    def __init__(
        self,
        testbed: Testbed,
        workload: Workload,
        stack: ExitStack,
        name: str = NAME,
        **more: str,
    ) -> None:
        super().__init__(name, testbed, workload, stack)
        settings = {
            "SIN_BROKER": testbed.broker,
            "SIN_PREFIX": self.topics.prefix,
            "SIN_MODEL": workload.model,
            "SIN_DEVICE": "cpu",
        }
        with testbed.starting():
            worker = Worker(self.topics.prefix, testbed.folder, APP, settings | more)
        stack.callback(worker.stop)
        self.watch(worker.process, worker.log)
        self._more_labels = workload.more_labels()

    def warm_up(self) -> None:
        if not self.sent:
            self.learn(self.workload.shots)
        super().warm_up()

    def learn(self, shots: ByLabel) -> None:
        """Teach the labels, and wait until all are live."""
        with self.testbed.turn(self.process), self._following(self.topics.labels) as receipts:
            self._annotate(shots)
            self.until("its labels", _all_live(receipts, shots))

    def finished(self) -> bool:
        """Say whether every item is tagged, and also stored by the joiner."""
        joiner, join = self.topics.group("joiner"), self.topics.join
        return super().finished() and not self.kafka.uncommitted(joiner, join)

    def rate_while_adapting(self, labels: int) -> tuple[float, float]:
        """Teach new labels during a backlog, and time both.

        Returns the items a second, and the seconds from the first annotation until all labels are
        live.
        """
        shots, backlog = dict(islice(self._more_labels, labels)), self.items_in(_BACKLOG_SECONDS)
        with self.testbed.turn(self.process), self._following(self.topics.labels) as receipts:
            all_live = _all_live(receipts, shots)

            def done() -> bool:
                if self.sent - self.answered() < backlog:
                    self.send(self.items_in(1))
                return all_live()

            with self.frozen():
                self.send(2 * backlog)
                self._annotate(shots)
                began, before = time.monotonic(), self.answered()
            self.until("its labels", done)
            items, seconds = self.answered() - before, time.monotonic() - began
            self.until("the backlog", self.finished)
        return items / seconds, seconds

    def rate_while_tuning(self) -> float:
        """Time a backlog while the worker's own adapter tunes, and then cancel that."""
        settings = load_settings(broker=self.testbed.broker, prefix=self.topics.prefix)
        with connect(settings) as cluster:
            session = ClusterSession(cluster, partial(load_model, self.workload.model), 0)
            models.request_tuning(session, base := newest_model(session) or "")

            def is_training() -> bool:
                job = session.stored_models().tuning_job(base)
                return bool(job and job.progress and job.progress.step == "Tuning")

            with self.testbed.turn(self.process):
                self.until("the start of a tuning", is_training)
            rate = self.round().items_a_second
            if not models.cancel_tuning(session, base):
                raise RuntimeError("the tuning ended before the backlog: give fewer --seconds")
        time.sleep(_TUNER_STOPS_WITHIN)
        return rate

    def seconds_to_learn(self, label: str, examples: list[dict[str, Any]]) -> float:
        """Time a label from its last example to the first item tagged with it."""
        with (
            self.testbed.turn(self.process),
            self._following(self.topics.labels) as receipts,
            self._following(self.topics.predictions) as predictions,
        ):
            self._annotate({label: examples[:-1]})
            _read_until(receipts, lambda receipt: receipt["positives"] == len(examples) - 1)
            time.sleep(1)
            began = time.monotonic()
            self._annotate({label: examples}, first=len(examples) - 1)
            _read_until(receipts, lambda receipt: receipt["state"] == "live")
            probes = [{"id": f"probe {n}", **example} for n, example in enumerate(examples)]
            self.kafka.send(self.topics.items, [(0, None, json.dumps(probes).encode())])
            self.sent += len(probes)
            _read_until(predictions, lambda x: any(tag["label"] == label for tag in x["tags"]))
            return time.monotonic() - began

    def _following(self, topic: str) -> AbstractContextManager[Consumer]:
        return self.reading(self.kafka.ends(topic))

    def _annotate(self, shots: ByLabel, first: int = 0) -> None:
        annotations = (
            {"item_id": f"{label}/{n}", "labels": [label], "item": examples[n]}
            for label, examples in shots.items()
            for n in range(first, len(examples))
        )
        messages = ((0, None, json.dumps(each).encode()) for each in annotations)
        self.kafka.send(self.topics.annotations, messages)


def _all_live(receipts: Consumer, shots: ByLabel) -> Callable[[], bool]:
    """Make a check, to be polled, of whether every label's head has all its examples."""
    waiting = set(shots)

    def check() -> bool:
        for record in receipts.consume(10_000, 0):
            receipt = json.loads(record.value() or b"{}")
            if receipt.get("state") == "live" and not receipt.get("adapting"):
                label = receipt["label"]
                if receipt["positives"] == len(shots.get(label, ())):
                    waiting.discard(label)
        return not waiting

    return check


def _read_until(consumer: Consumer, wanted: Callable[[Any], bool]) -> None:
    while record := consumer.poll(_ANSWER_WITHIN):
        if wanted(json.loads(record.value() or b"")):
            return
    raise RuntimeError(f"{NAME} did not answer within {_ANSWER_WITHIN} s")
