"""Running real Apache Kafka: one KRaft node that is both broker and controller."""

import base64
import json
import socket
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from streamer.demo.broker.jars import java_command
from streamer.errors import UserError
from streamer.kafka.cluster import wait_for
from streamer.processes import child, free_port, last_line

_START_WITHIN = 120


@dataclass(frozen=True)
class Broker:
    address: str
    process: subprocess.Popen[bytes]
    log: Path


@contextmanager
def run_kafka(home: Path, data: Path, port: int | None = None, **extra: str) -> Iterator[Broker]:
    """`home` caches the jars. Topics in `data` survive a restart. `extra` are Kafka properties."""
    _check_free(port := port or free_port())
    with launch(home, data, port, extra, uuid.uuid4()) as broker:
        await_serving(broker)
        yield broker


@contextmanager
def launch(
    home: Path, data: Path, port: int, extra: dict[str, str], cluster_id: uuid.UUID
) -> Iterator[Broker]:
    """Without waiting, since a node of several serves only once most of them run."""
    java = java_command(home)
    data.mkdir(parents=True, exist_ok=True)
    config, log = data / "server.properties", data / "server.log"
    properties = _properties(port, data / "topics") | extra
    config.write_text("".join(f"{k}={_escaped(v)}\n" for k, v in properties.items()))
    if not (data / "topics" / "meta.properties").exists():
        cluster = base64.urlsafe_b64encode(cluster_id.bytes).decode().rstrip("=")
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", str(config)]
        with child([*java, *tool], log) as formatting:
            if formatting.wait():
                raise UserError(f"Kafka could not format {data}: {last_line(log)}")
    with child([*java, "kafka.Kafka", str(config)], log) as process:
        yield Broker(f"127.0.0.1:{port}", process, log)


def await_serving(broker: Broker) -> None:
    process, port = broker.process, int(broker.address.rpartition(":")[2])
    up = wait_for(lambda: process.poll() is not None or _serves(port), _START_WITHIN)
    if not up or process.poll() is not None:
        raise UserError(f"Kafka did not start ({last_line(broker.log)}): see {broker.log}")


def _properties(port: int, topics: Path) -> dict[str, str]:
    controller = f"127.0.0.1:{free_port()}"
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "log.dirs": str(topics.resolve()),
        "group.initial.rebalance.delay.ms": "0",
        "log.cleaner.dedupe.buffer.size": str(32 * 2**20),
        "offsets.topic.num.partitions": "1",
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
    }


def _escaped(value: str) -> str:
    """Java reads properties as Latin-1, with backslash escapes."""
    return json.dumps(value)[1:-1]


def _check_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise UserError(
            f"port {port} is in use: a broker may be running already; else pass --port"
        ) from None


def _serves(port: int) -> bool:
    try:
        socket.create_connection(("127.0.0.1", port), timeout=1).close()
        with KafkaAdminClient(
            bootstrap_servers=f"127.0.0.1:{port}", bootstrap_timeout_ms=2000
        ) as admin:
            return bool(admin.describe_cluster()["brokers"])
    except (OSError, KafkaError):
        return False


@contextmanager
def run_standin(topics: Iterable[str]) -> Iterator[str]:
    """Yields its address. It lives as long as the producer that owns it."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics:
        owner.list_topics(topic, timeout=10)  # asking creates it
    (broker,) = owner.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"
