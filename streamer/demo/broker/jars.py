"""Finding Java, and Kafka's jars."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from streamer.errors import UserError

log = logging.getLogger(__name__)

_POM = Path(__file__).with_name("pom.xml")
_TOOLS_POM = _POM.with_name("tools-pom.xml")
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_OLDEST_JAVA = 17


class NoKafka(UserError):
    """This machine cannot run Apache Kafka."""


def java_command(home: Path, *, tools: bool = False) -> list[str]:
    """Java with Kafka on its class path. A main class and its arguments follow.

    `tools` adds Kafka's command-line clients.
    """
    poms = [_POM, _TOOLS_POM] if tools else [_POM]
    return [
        _java(),
        "-Xmx768m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",  # starts sooner, and leaves the cores to the worker
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
        os.pathsep.join(dict.fromkeys(str(_jars(home, pom) / "*") for pom in poms)),
    ]


def _java() -> str:
    java_home = os.environ.get("JAVA_HOME")
    java = (java_home and shutil.which("java", path=Path(java_home, "bin"))) or shutil.which("java")
    banner = java and subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner or "")
    if not java or not version or int(version[1]) < _OLDEST_JAVA:
        raise NoKafka(f"Kafka needs Java {_OLDEST_JAVA} or later: install it, or set JAVA_HOME")
    return java


def _jars(home: Path, pom: Path) -> Path:
    if kafka_home := os.environ.get("KAFKA_HOME"):
        if not any(Path(kafka_home, "libs").glob("kafka_*.jar")):
            raise UserError(f"KAFKA_HOME={kafka_home} has no libs/kafka_*.jar: correct or unset it")
        return Path(kafka_home, "libs")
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
