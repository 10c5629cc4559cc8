"""A throwaway broker and worker."""

import logging
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from streamer.demo.broker.kafka import NoKafka, run_kafka, run_standin
from streamer.errors import UserError
from streamer.kafka.cluster import wait_for
from streamer.processes import child, free_port, last_line
from streamer.settings import SETTINGS_FILE, Settings

log = logging.getLogger(__name__)

_READY_WITHIN = 600  # the first start downloads the text encoder
_PAUSE = 1.5


@dataclass(frozen=True)
class Stack:
    settings: Settings
    worker: subprocess.Popen[bytes]
    log: Path
    settings_file: Path

    def stay(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Keep running until Ctrl-C, and call `meanwhile` every second or two."""
        sys.stdout.flush()
        settings = self.settings
        with suppress(KeyboardInterrupt):
            log.info("\nThe console is at http://%s:%d/", settings.web_host, settings.web_port)
            log.info(
                "Kafka is at %s, and commands reach it with %s=%s",
                settings.broker,
                SETTINGS_FILE,
                shlex.quote(str(self.settings_file)),
            )
            log.info("Ctrl-C stops it and deletes its topics.")
            while not wait_for(lambda: self.worker.poll() is not None, _PAUSE):
                meanwhile()
            raise UserError(f"the worker stopped: {last_line(self.log).removeprefix('error: ')}")


@contextmanager
def local_stack(
    user: Settings,
    model: str,
    *,
    standin: bool,
    web: bool,
    calibrate: Literal["auto", "manual"] = "auto",
) -> Iterator[Stack]:
    """Run a broker and a worker in a temporary folder.

    It keeps the user's folders, device and mode, and the console's port if that is free. With
    `standin`, an in-memory broker is used where Kafka cannot run.
    """
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sin-demo-")))
        own = {name: getattr(user, name) for name in ("home", "data", "device", "exclusive")}
        settings = Settings.model_construct(model=model, calibrate=calibrate, **own)
        try:
            log.info("Starting Apache Kafka on loopback")
            settings.broker = stack.enter_context(run_kafka(user.home, work / "kafka")).address
        except NoKafka as reason:
            if not standin:
                raise
            log.warning("%s. Using an in-memory stand-in, which is fit for this demo only.", reason)
            names = [spec.name for spec in settings.topic_specs()]
            settings.broker = stack.enter_context(run_standin(names))
            settings.standin = True

        log.info("Starting a worker with the model %s", model)
        output = work / "worker.log"
        command = [sys.executable, "-m", "faust", "-A", "streamer.app", "worker"]
        if web:
            settings.web_port = _free_or_other(user.web_port)
        else:
            command.append("--without-web")
        saved = work / "settings.json"
        worker = stack.enter_context(child(command, output, settings.save(saved)))

        def ready() -> bool:
            return b"Ready as" in output.read_bytes()

        wait_for(lambda: ready() or worker.poll() is not None, _READY_WITHIN)
        if not ready():
            raise UserError(
                f"the worker did not start: {last_line(output).removeprefix('error: ')}"
            )
        yield Stack(settings, worker, output, saved)


def _free_or_other(port: int) -> int:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return free_port()
    return port
