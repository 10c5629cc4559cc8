"""Fetching and running Apache Kafka: one KRaft node that is both broker and controller."""

import base64
import hashlib
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer
from filelock import FileLock
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from streamer.errors import UserError
from streamer.kafka.cluster import wait_for
from streamer.processes import child, free_port, last_line

log = logging.getLogger(__name__)
_START_WITHIN = 120
_POM = Path(__file__).with_name("pom.xml")
_TOOLS_POM = _POM.with_name("tools-pom.xml")
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_OLDEST_JAVA = 17


class NoKafka(UserError):
    """This machine cannot run Apache Kafka."""


@dataclass(frozen=True)
class Broker:
    address: str
    process: subprocess.Popen[bytes]
    log: Path


@contextmanager
def run_kafka(home: Path, data: Path, port: int | None = None, **extra: str) -> Iterator[Broker]:
    """Run a broker on loopback, and yield it once it serves.

    `home` caches the jars. Topics in `data` survive a restart. `extra` are Kafka properties.
    """
    _check_free(port := port or free_port())
    with launch(home, data, port, extra, uuid.uuid4()) as broker:
        await_serving(broker)
        yield broker


@contextmanager
def launch(
    home: Path, data: Path, port: int, extra: dict[str, str], cluster_id: uuid.UUID
) -> Iterator[Broker]:
    """Start a node without waiting, since one of several serves only once most of them run."""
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
    """Wait until the broker answers, or fail with the last line of its log."""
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
    """Escape a value for a Java properties file, which is read as Latin-1."""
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
    """Run librdkafka's in-memory broker, and yield its address.

    It lives as long as the producer that owns it.
    """
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics:
        owner.list_topics(topic, timeout=10)  # asking creates it
    (broker,) = owner.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"


def java_command(home: Path, *, tools: bool = False, pom: Path | None = None) -> list[str]:
    """Build the command for Java with Kafka on its class path. A main class goes after it.

    `tools` adds Kafka's command-line clients, and `pom` the jars that it lists.
    """
    jars = [_kafka_jars(home, each) for each in ([_POM, _TOOLS_POM] if tools else [_POM])]
    jars += [_jars(home, pom)] if pom else []
    return [
        _java(),
        "-Xmx768m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",  # starts sooner, and leaves the cores to the worker
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
        os.pathsep.join(dict.fromkeys(str(folder / "*") for folder in jars)),
    ]


def _java() -> str:
    java_home = os.environ.get("JAVA_HOME")
    java = (java_home and shutil.which("java", path=Path(java_home, "bin"))) or shutil.which("java")
    banner = java and subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner or "")
    if not java or not version or int(version[1]) < _OLDEST_JAVA:
        raise NoKafka(f"Kafka needs Java {_OLDEST_JAVA} or later: install it, or set JAVA_HOME")
    return java


def _kafka_jars(home: Path, pom: Path) -> Path:
    if kafka_home := os.environ.get("KAFKA_HOME"):
        if not any(Path(kafka_home, "libs").glob("kafka_*.jar")):
            raise UserError(f"KAFKA_HOME={kafka_home} has no libs/kafka_*.jar: correct or unset it")
        return Path(kafka_home, "libs")
    return _jars(home, pom)


def _jars(home: Path, pom: Path) -> Path:
    folder = home / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:8]}"
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            _resolve(pom, folder)
    return folder


def _resolve(pom: Path, folder: Path) -> None:
    if not (maven := shutil.which("mvn")):
        raise NoKafka("Kafka's jars are fetched with Maven: install mvn, or set KAFKA_HOME")
    log.info("Fetching Kafka's jars into %s (once)", folder)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        shutil.copy(pom, Path(work, "pom.xml"))
        command = [maven, "--batch-mode", "--quiet", _COPY, "-DoutputDirectory=libs"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True)
        if done.returncode:
            cause = (done.stdout + done.stderr).strip().partition("\n")[0][:300]
            raise NoKafka(f"Maven could not fetch Kafka ({cause}): retry, or set KAFKA_HOME")
        Path(work, "libs").rename(folder)
