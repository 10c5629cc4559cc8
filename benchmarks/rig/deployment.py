"""A broker of its own and its workers, supervised as they would be in production."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from benchmarks.rig.clients import KafkaClients
from benchmarks.rig.nodes import Nodes
from benchmarks.rig.worker import APP, ROOT, Worker
from streamer.processes import last_line
from topics.specs import Topics, TopicSpec

T = TypeVar("T")

PARTITIONS = 6
ANNOTATION_PARTITIONS = 3
TOPICS = Topics("sin")
ROUTES = "queue-a", "queue-b"
_EAGER_COMPACTION = {
    "segment.ms": "1000",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": "1000",
}


@dataclass(frozen=True)
class Setup:
    """What a deployment runs.

    `home` holds Kafka's jars. A wait of more than `patience` seconds counts as a hang.
    """

    home: Path
    model: Path
    app: str = APP
    patience: float = 240
    root: Path = ROOT  # the checkout that workers start from


@dataclass(frozen=True)
class Exit:
    """A worker that ended by itself, or a command that failed."""

    worker: str
    status: int
    cause: str


class Deployment:
    """Kafka nodes, workers and clients of one run. Open one with `deploy`."""

    def __init__(
        self, setup: Setup, folder: Path, settings: Mapping[str, str], nodes: Nodes
    ) -> None:
        self.workers: dict[str, Worker] = {}
        self.exits: list[Exit] = []
        self._setup, self.folder, self.nodes, self.address = setup, folder, nodes, nodes.address
        specs = [*map(_for_a_run, TOPICS.specs(PARTITIONS)), *(TopicSpec(x, 2) for x in ROUTES)]
        self.kafka = KafkaClients(self.address, specs)
        self.environment = {
            "SIN_BROKER": self.address,
            "SIN_PREFIX": TOPICS.prefix,
            "SIN_MODEL": str(setup.model.resolve()),
            "SIN_DEVICE": "cpu",
            "OMP_NUM_THREADS": "1",
            **settings,
        }

    def add(self, name: str, roles: str) -> Worker:
        """Start a worker with these roles."""
        environment = self.environment | {"SIN_ROLES": roles}
        app, root = self._setup.app, self._setup.root
        self.workers[name] = Worker(name, self.folder, app, environment, root)
        return self.workers[name]

    def until(self, what: str, condition: Callable[[], T], pause: float = 0.25) -> T:
        """Wait for a condition. Meanwhile thaw workers, and restart those that exit."""
        deadline = time.monotonic() + self._setup.patience
        while True:
            self._supervise()
            if result := condition():
                return result
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {self._setup.patience:g} s for {what}")
            time.sleep(pause)

    def all_ready(self) -> bool:
        return all(worker.ready() for worker in self.workers.values())

    def finished(self, adapter_group: str) -> bool:
        """Whether every agent, from first to last, has committed all of its input."""
        stages = {
            TOPICS.group("tagger"): TOPICS.items,
            TOPICS.group("intake"): TOPICS.annotations,
            TOPICS.group("joiner"): TOPICS.join,
            TOPICS.group("collector"): TOPICS.evidence,
            adapter_group: TOPICS.jobs,
        }
        return not any(self.kafka.uncommitted(*stage) for stage in stages.items())

    def fingerprint(self, worker: Worker) -> str:
        """Wait until the worker has loaded its model, just before it joins its groups."""
        return self.until("the model to load", lambda: worker.health().get("model") or "", 0.05)

    def close(self) -> None:
        self.kafka.close()
        for worker in self.workers.values():
            worker.kill()

    def _supervise(self) -> None:
        for worker in self.workers.values():
            worker.thaw_if_due()
            if (status := worker.process.poll()) is not None:
                self.exits.append(Exit(worker.name, status, last_line(worker.log)))
                worker.start()


@contextmanager
def deploy(setup: Setup, folder: Path, nodes: int = 1, **settings: str) -> Iterator[Deployment]:
    """Start Kafka and create the topics. `folder` gets all data, disks and logs."""
    with closing(Nodes(setup.home, folder, nodes)) as brokers:
        brokers.start()
        with closing(Deployment(setup, folder, settings, brokers)) as deployment:
            yield deployment


def _for_a_run(spec: TopicSpec) -> TopicSpec:
    if spec.name == TOPICS.annotations:  # unordered, and not partitioned like the items
        return replace(spec, partitions=ANNOTATION_PARTITIONS)
    if spec.configs.get("cleanup.policy") == "compact":
        return replace(spec, advised={**spec.advised, **_EAGER_COMPACTION})
    return spec
