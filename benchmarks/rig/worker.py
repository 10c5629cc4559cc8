"""One worker as a real process, with a disk and a port of its own."""

import http.client
import json
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from streamer.processes import child, free_port

APP = "streamer.app"
ROOT = Path(__file__).parents[2]


class Worker:
    """A worker process, started from the checkout `root`.

    `frozen_until` is on the clock of `time.monotonic`.
    """

    def __init__(
        self, name: str, folder: Path, app: str, environment: Mapping[str, str], root: Path = ROOT
    ) -> None:
        self.name, self.root = name, root
        self.disk = folder / name
        self.frozen_until: float | None = None
        self._command = [str(Path(sys.executable).with_name("faust")), "-A", app, "worker"]
        self._environment = {**environment, "SIN_HOME": str(self.disk)}
        self._stack = ExitStack()
        self._starts = 0
        self.start()

    def start(self) -> None:
        self._starts += 1
        self.port = free_port()
        self.log = self.disk.with_name(f"{self.name}.{self._starts}.log")
        environment = self._environment | {"SIN_WEB_PORT": str(self.port)}
        # Faust imports the app from its working folder first.
        command = ["env", "-C", str(self.root), f"PYTHONPATH={self.root}", *self._command]
        self.process = self._stack.enter_context(child(command, self.log, environment))

    def stop(self) -> None:
        """Shut down in order, so that the worker leaves its groups at once."""
        self._stack.close()

    def kill(self) -> None:
        self.process.kill()
        self.frozen_until = None
        self._stack.close()

    def freeze(self, seconds: float) -> None:
        self.process.send_signal(signal.SIGSTOP)
        self.frozen_until = time.monotonic() + seconds

    def thaw_if_due(self) -> None:
        if self.frozen_until and self.frozen_until < time.monotonic():
            self.process.send_signal(signal.SIGCONT)
            self.frozen_until = None

    def ready(self) -> bool:
        return bool(self.health().get("ready"))

    def ask(self, route: str, body: Any = None) -> Any:
        """Call the API, with POST if there is a body. None if the call fails."""
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as web:
                web.request(method, f"/api/{route}", data, {"Content-Type": "application/json"})
                answer = web.getresponse()
                return json.load(answer) if answer.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None

    def is_alive(self) -> bool:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as web:
            web.request("GET", "/live")
            return web.getresponse().status == 200

    def health(self) -> dict[str, Any]:
        """Fetch `/health`. Empty if the worker does not answer."""
        if self.frozen_until:
            return {}
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=2)) as web:
                web.request("GET", "/health")
                return json.load(web.getresponse())
        except (OSError, http.client.HTTPException):
            return {}
