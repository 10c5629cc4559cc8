"""Running PostgreSQL, Kafka, Kafka Connect and a worker on loopback, in a temporary folder."""

import json
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from kafka import KafkaAdminClient

from streamer.demo.broker.kafka import java_command, run_kafka
from streamer.errors import UserError
from streamer.processes import child, free_port, last_line
from streamer.settings import Settings, load_settings

HERE = Path(__file__).parent
MODEL = "builtin-fast"
_PATIENCE = 300  # seconds


class Stack:
    """The running parts. Open one with `running`."""

    def __init__(self, exits: ExitStack, folder: Path) -> None:
        self._exits, self._folder = exits, folder
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._programs = _postgres_programs()
        self.database = {"PGHOST": "127.0.0.1", "PGPORT": str(free_port()), "PGUSER": "desk"}
        self.database |= {"PGPASSWORD": secrets.token_hex(16), "PGDATABASE": "postgres"}
        # Of the user's own settings only the cache counts, so that this reaches no other cluster.
        self._home = load_settings().home
        given: dict[str, Any] = {
            k[4:].lower(): v for k, v in dotenv_values(HERE / "worker.env").items()
        }
        given |= {"model": MODEL, "calibrate": "manual", "device": "cpu"}
        given |= {"home": self._home, "web_port": free_port()}
        self.settings = load_settings(Settings, **given)
        self.environment: dict[str, str] = {}  # with which a command reaches this cluster

    def start(self) -> None:
        """Start every part, and wait until all serve."""
        self._start_postgres()
        self.sql((HERE / "schema.sql").read_text())
        broker = self._exits.enter_context(run_kafka(self._home, self._folder / "kafka"))
        self.settings.broker = broker.address
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            topics = [*self.settings.items_from, self.settings.flat_topic]
            admin.create_topics({x: {"num_partitions": 4} for x in topics}, wait_for_metadata=True)
        self.environment = self.settings.save(self._folder / "settings.json")
        self._start_connect()
        self.start_worker()
        self.until("the source connector", lambda: self.rows("pg_replication_slots WHERE active"))

    def start_worker(self) -> None:
        """Start a worker, and wait until it tags."""
        command = [sys.executable, "-m", "faust", "-A", "streamer.app", "worker"]
        log = self._run("worker", command, self.environment)
        self.until("the worker", lambda: b"Ready as" in log.read_bytes())

    def kill_worker(self) -> None:
        self._processes.pop("worker").kill()

    def sql(self, statements: str) -> str:
        """Run statements, and return what they print."""
        command = [str(self._programs / "psql"), "-XqAt", "--set=ON_ERROR_STOP=1"]
        environment = os.environ | self.database
        return subprocess.check_output(command, input=statements, text=True, env=environment)

    def rows(self, source: str) -> list[dict[str, Any]]:
        """Return the rows of `SELECT * FROM source`."""
        found = self.sql(f"SELECT json_agg(x) FROM (SELECT * FROM {source}) AS x")
        return json.loads(found.strip() or "[]")

    def until(self, what: str, condition: Callable[[], object]) -> None:
        """Wait for a condition. Raise if a part stops, or if it takes minutes."""
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise UserError(f"{name} stopped: {last_line(self._folder / f'{name}.log')}")
            if "connect" in self._processes:  # it outlives a connector that fails
                log = (self._folder / "connect.log").read_text()
                if "Task is being killed" in log:
                    errors = [line for line in log.splitlines() if " ERROR " in line]
                    raise UserError(f"a connector failed: {errors[0]}")
            if time.monotonic() > deadline:
                raise UserError(f"waited {_PATIENCE} s for {what}")
            time.sleep(0.25)

    def _run(self, name: str, command: list[str], environment: dict[str, str]) -> Path:
        log = self._folder / f"{name}.log"
        self._processes[name] = self._exits.enter_context(child(command, log, environment))
        return log

    def _start_postgres(self) -> None:
        own, as_user = self._folder / "postgres", []
        own.mkdir(0o700)
        (own / "password").write_text(self.database["PGPASSWORD"])
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._folder.chmod(0o711)
            for path in (own, own / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            as_user = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}"]
            as_user += ["--clear-groups", "--pdeathsig=keep"]
        data = ["-D", str(own / "data")]
        create = [*as_user, str(self._programs / "initdb"), *data, f"--pwfile={own / 'password'}"]
        create += [f"--username={self.database['PGUSER']}", "--auth=scram-sha-256"]
        create += ["--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, cwd=own, check=True, stdout=subprocess.DEVNULL)
        serve = [*as_user, str(self._programs / "postgres"), *data, "--wal_level=logical"]
        serve += ["--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        log = self._run("postgres", serve, self.database)
        # After SIGTERM alone, it would wait for every open session.
        self._exits.callback(self._processes["postgres"].send_signal, signal.SIGINT)
        self.until("PostgreSQL", lambda: b"ready to accept connections" in log.read_bytes())

    def _start_connect(self) -> None:
        command = java_command(self._home, pom=HERE / "pom.xml")  # which opens no JMX port
        command.append("org.apache.kafka.connect.cli.ConnectStandalone")
        command += [str(HERE / f"{name}.properties") for name in ("connect", "source", "sink")]
        environment = {"SIN_BROKER": self.settings.broker, "CONNECT_PORT": str(free_port())}
        environment["CONNECT_OFFSETS"] = str(self._folder / "offsets")
        self._run("connect", command, environment | self.database)


@contextmanager
def running() -> Iterator[Stack]:
    """Start all parts. When the block ends, stop them and delete their data."""
    with tempfile.TemporaryDirectory(prefix="sin-postgres-") as folder, ExitStack() as exits:
        stack = Stack(exits, Path(folder))
        stack.start()
        yield stack


def _postgres_programs() -> Path:
    """Find the folder of PostgreSQL's programs, which Debian keeps off the PATH."""
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not (server := shutil.which("postgres") or max(debian, default=None)):
        raise UserError("PostgreSQL's server is not on the PATH: install the package postgresql")
    return Path(server).resolve().parent
