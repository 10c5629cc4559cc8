"""Child processes that never outlive us, and what makes our own start sooner."""

import atexit
import ctypes
import gc
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from weakref import WeakSet

_PR_SET_PDEATHSIG = 1
_STOP_WITHIN = 20
OBJECTS_A_COLLECTION = 20_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Collect garbage seldom in the block: it would take a quarter of the time to load torch."""
    before = gc.get_threshold()
    gc.set_threshold(OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def child(
    command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a process until the block ends. On Linux it also dies if we are killed."""
    die_with_parent = None
    if sys.platform == "linux":
        die_with_parent = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL)
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
            # Ctrl-C must reach only us, so that we stop the children in order.
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
    try:
        yield process
    finally:
        try:
            process.terminate()
            process.wait(_STOP_WITHIN)
        except subprocess.TimeoutExpired:
            pass
        finally:
            process.kill()
            process.wait()


def last_line(log: Path) -> str:
    """Return a log's last line that is neither blank nor a frame of a stack trace."""
    lines = log.read_text(errors="replace").splitlines()
    return next((line for line in reversed(lines) if line[:1].strip()), "no output")


def free_port() -> int:
    """Find a port that stays free while the server that is to take it starts.

    The closed connection leaves it in TIME_WAIT. For a minute, Linux then picks it for nobody else,
    while a server that asks for it with SO_REUSEADDR, as servers do, gets it.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
        with socket.create_connection((host, port)):
            probe.accept()[0].close()
        return port


_LEAVE_WITHIN = 5.0  # seconds: more than a call of torch takes. One that only waits is safe to kill


class Daemon(threading.Thread):
    """A thread that starts at once. The process waits for it at exit only while it is `busy`."""

    def __init__(
        self, name: str, work: Callable[[], None], busy: Callable[[], bool] = lambda: True
    ) -> None:
        super().__init__(target=work, name=name, daemon=True)
        self.busy = busy
        _started.add(self)
        self.start()


_started: WeakSet[Daemon] = WeakSet()


@atexit.register
def _stop_busy_daemons() -> None:
    busy = [thread for thread in _started if thread.is_alive() and thread.busy()]
    for thread in busy:
        assert thread.ident
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
        )
    deadline = time.monotonic() + _LEAVE_WITHIN
    for thread in busy:
        thread.join(max(deadline - time.monotonic(), 0))
