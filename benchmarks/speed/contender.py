"""A process that turns a topic of items into a topic of predictions, and how it is timed."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from subprocess import Popen
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.rig.clients import UNLIMITED_QUEUE, KafkaClients
from benchmarks.rig.usage import cpu_seconds
from benchmarks.rig.worker import ROOT
from benchmarks.speed.peers.job import VARIABLE, Job, LabelScorer
from benchmarks.speed.testbed import Testbed
from benchmarks.speed.workloads import Workload
from streamer.processes import child, last_line
from topics.specs import Topics

T = TypeVar("T")

PARTITIONS = 4
_PATIENCE = 900
_LEAST_CPU_SECONDS = 0.5
_HUNDRED = 100  # items, which are whole messages in every workload
_prefixes = (f"run{number}" for number in count())


class Round(NamedTuple):
    """The throughput on one backlog."""

    items_a_second: float
    items_a_cpu_second: float


class Delay(NamedTuple):
    """In milliseconds, from when an item was due to be sent until the broker has its prediction."""

    items_a_second: float
    median: float
    p99: float
    tags_an_item: float


class Contender:
    """A process under test. It has topics of its own, and stops when `stack` closes."""

    def __init__(self, name: str, testbed: Testbed, workload: Workload, stack: ExitStack) -> None:
        self.name, self.testbed, self.workload, self._stack = name, testbed, workload, stack
        self.topics = Topics(next(_prefixes))
        stamped = {"message.timestamp.type": "LogAppendTime"}
        specs = [
            replace(spec, advised=stamped) if spec.name == self.topics.predictions else spec
            for spec in self.topics.specs(PARTITIONS)
        ]
        self.kafka = stack.enter_context(closing(KafkaClients(testbed.broker, specs)))
        self.sent, self._stream = 0, workload.stream()
        self._rate = 0.0

    def watch(self, process: Popen[bytes], log: Path) -> None:
        """Take this process as the one to time."""
        self._child, self._log, self.process = process, log, psutil.Process(process.pid)

    def start_peer(self, module: str, scorer: LabelScorer, *arguments: str) -> None:
        """Start a rival from `peers`, with this scorer."""
        path = self.testbed.folder / f"{self.topics.prefix}.json"
        job = Job(
            broker=self.testbed.broker,
            group=self.topics.prefix,
            items=self.topics.items,
            predictions=self.topics.predictions,
            scorer=scorer,
            model=self.workload.model,
            shots=self.workload.shots,
            unlabelled=self.workload.unlabelled,
        )
        path.write_text(job.model_dump_json())
        command = [sys.executable, "-m", f"benchmarks.speed.peers.{module}", *arguments]
        log, environment = path.with_suffix(".log"), {"PYTHONPATH": str(ROOT), VARIABLE: str(path)}
        with self.testbed.starting():
            self.watch(self._stack.enter_context(child(command, log, environment)), log)

    def warm_up(self) -> None:
        """Begin to send `workload`, and find out how many items make a round."""
        self._stream, self._rate = self.workload.stream(), 0
        with self.testbed.turn(self.process):
            self.send(_HUNDRED)
            self.until("its first predictions", self.finished)
        items = _HUNDRED  # until the backlog is long enough for its rate to mean something
        while items / self.round(items).items_a_cpu_second < _LEAST_CPU_SECONDS:
            items *= 4

    def round(self, items: int | None = None) -> Round:
        """Time a backlog, until nothing is left to do."""
        items = items or self.items_in(self.testbed.seconds)
        with self.testbed.turn(self.process):
            with self.frozen():
                self.send(items)
                began, cpu = time.monotonic(), cpu_seconds(self.process)
            self.until("the backlog", self.finished, self._safe_pause)
            spent = time.monotonic() - began, cpu_seconds(self.process) - cpu
        self._rate = items / spent[0]
        return Round(self._rate, items / max(spent[1], 0.01))

    def delay(self, rate: float) -> Delay:
        """Measure latency at a steady rate, which does not slow down when the contender does."""
        each = self.workload.items_per_message
        items = max(round(rate * self.testbed.seconds / each), 1) * each
        first, self.sent = self.sent, self.sent + items
        messages = list(self.workload.messages(first, islice(self._stream, items)))
        producer = Producer(
            {"bootstrap.servers": self.testbed.broker, "linger.ms": 1, **UNLIMITED_QUEUE}
        )
        producer.list_topics(self.topics.items)
        start = self.kafka.ends(self.topics.predictions)
        with self.testbed.turn(self.process):
            due = time.time() + 0.2 + np.arange(len(messages)) * each / rate
            for number, (key, value) in enumerate(messages):
                if (wait := due[number] - time.time()) > 0:
                    time.sleep(max(wait, 0.001))
                producer.produce(self.topics.items, value, key, number % PARTITIONS)
            producer.flush()
            self.until("the stream", self.finished)
        delays, tags = {}, 0
        with self.reading(start) as consumer:
            for record in self._records(consumer, items):
                prediction = json.loads(record.value())
                number = int(prediction["id"]) - first
                # The broker rounds its time down.
                delays[number] = record.timestamp()[1] + 0.5 - due[number // each] * 1000
                tags += len(prediction.get("tags", ()))
        if delays.keys() != set(range(items)):
            raise RuntimeError(f"{self.name} did not answer each item once")
        median, p99 = np.percentile(list(delays.values()), [50, 99])
        return Delay(rate, median, p99, tags / items)

    def items_in(self, seconds: float) -> int:
        """Estimate how many items take this long."""
        return max(round(self._rate * seconds / _HUNDRED), 1) * _HUNDRED

    def send(self, items: int) -> None:
        messages = enumerate(self.workload.messages(self.sent, islice(self._stream, items)))
        self.kafka.send(self.topics.items, ((n % PARTITIONS, *each) for n, each in messages))
        self.sent += items

    def answered(self) -> int:
        return self.kafka.written(self.topics.predictions)

    def finished(self) -> bool:
        return self.answered() >= self.sent

    def until(self, what: str, condition: Callable[[], T], pause: Callable[[], float] = float) -> T:
        deadline = time.monotonic() + _PATIENCE
        while not (result := condition()):
            if self._child.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} never got through {what}: {last_line(self._log)}")
            time.sleep(max(pause(), 0.02))
        return result

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.process.suspend()
        try:
            yield
        finally:
            self.process.resume()

    @contextmanager
    def reading(self, start: list[TopicPartition]) -> Iterator[Consumer]:
        options = {"bootstrap.servers": self.testbed.broker, "group.id": "unused"}
        with closing(Consumer(options | {"enable.auto.commit": False})) as consumer:
            consumer.assign(start)
            yield consumer

    def _safe_pause(self) -> float:
        """Give a quarter of the time left. Constant polling would keep the broker busy."""
        return (self.sent - self.answered()) / self._rate / 4 if self._rate else 0

    def _records(self, consumer: Consumer, number: int) -> Iterator[Any]:
        while number > 0:
            records = self.until("reading", partial(consumer.consume, min(number, 10_000), 0.1))
            number -= len(records)
            yield from records
