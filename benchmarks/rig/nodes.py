"""The Kafka nodes of a run. Each holds a replica of every partition."""

import signal
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

from streamer.demo.broker.kafka import Broker, await_serving, launch
from streamer.processes import free_port


class Nodes:
    """Kafka nodes, numbered from 1. One that is stopped or frozen comes back by itself."""

    def __init__(self, home: Path, folder: Path, count: int) -> None:
        self.count, self._home, self._folder, self._id = count, home, folder, uuid.uuid4()
        self._ports = {n: (free_port(), free_port()) for n in range(1, count + 1)}
        self.address = ",".join(f"127.0.0.1:{port}" for port, _ in self._ports.values())
        self._stacks = {n: ExitStack() for n in self._ports}
        self._running: dict[int, Broker] = {}
        # One lasting thread, since a child dies with the thread that started it.
        self._pool, self._closing = ThreadPoolExecutor(1), Event()
        self._comeback: Future[object] | None = None

    def start(self) -> None:
        for number in self._ports:
            self._launch(number)
        for broker in self._running.values():
            await_serving(broker)

    def restart(self, number: int, *, kill: bool, after: float) -> None:
        """Stop or kill a node, and start it again `after` so many seconds."""
        if kill:
            self._running[number].process.kill()
        self._stacks[number].close()
        self._later(after, lambda: self._launch(number))

    def freeze(self, number: int, seconds: float) -> None:
        (process := self._running[number].process).send_signal(signal.SIGSTOP)
        self._later(seconds, lambda: process.send_signal(signal.SIGCONT))

    def all_run(self) -> bool:
        return not self._comeback or self._comeback.done()

    def close(self) -> None:
        self._closing.set()
        self._pool.shutdown()
        for number, broker in self._running.items():
            broker.process.kill()
            self._stacks[number].close()

    def _later(self, seconds: float, action: Callable[[], object]) -> None:
        """Act after a delay, in a thread, since the run may be waiting for this very node."""
        self._comeback = self._pool.submit(lambda: self._closing.wait(seconds) or action())

    def _launch(self, number: int) -> None:
        port, controller = self._ports[number]
        voters = (f"{n}@127.0.0.1:{ports[1]}" for n, ports in self._ports.items())
        properties = {
            "node.id": str(number),
            "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
            "controller.quorum.voters": ",".join(voters),
            "default.replication.factor": str(self.count),
            "offsets.topic.replication.factor": str(self.count),
            "min.insync.replicas": str(self.count // 2 + 1),
            "log.cleaner.backoff.ms": "1000",
        }
        broker = launch(self._home, self._folder / f"kafka-{number}", port, properties, self._id)
        self._running[number] = self._stacks[number].enter_context(broker)
