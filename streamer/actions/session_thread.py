"""A thread with a session of its own, so that requests never hold up the worker's agents."""

import asyncio
import logging
import queue
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal

from sin.errors import SinError
from streamer.actions.session import ClusterSession
from streamer.errors import Unreachable
from streamer.kafka.cluster import connect, explaining_kafka_errors
from streamer.processes import Daemon
from streamer.settings import Settings

if TYPE_CHECKING:
    from sin.model import Model

log = logging.getLogger(__name__)

# Polling; changes; verdicts, which need the ledger; work on the model; and the slow jobs.
LaneName = Literal[
    "watching",
    "changing",
    "answering",
    "studying",
    "calibrating",
    "scoring",
    "asking",
    "monitoring",
    "erasing",
    "carrying",
    "searching",
    "advising",
    "tuning",
]

_PATIENCE = 15.0
_PATIENCE_OF = {"calibrating": 60.0}  # adapters first move to another consumer group
_CACHE_OPTIONS_OF = {
    "monitoring": {"remembered": 3500}
}  # it runs for good, so it keeps few encodings
_CLOSE_AFTER = 600.0  # idle seconds
_MOST_WAITING = 64


class SessionThread:
    """Does one piece of work at a time. Until its first, it has no connection and no state."""

    def __init__(self, name: str, settings: Settings, model: "Model") -> None:
        self._settings = settings
        self._model = model
        self._patience = _PATIENCE_OF.get(name, _PATIENCE)
        self._cache_options = _CACHE_OPTIONS_OF.get(name, {})
        self._waiting: queue.Queue[tuple[Callable[[ClusterSession], Any], Future]] = queue.Queue(
            _MOST_WAITING
        )
        self._stack = ExitStack()
        self._session: ClusterSession | None = None
        # A daemon: a request that waits for the broker must not keep the worker from stopping.
        Daemon(name, self._serve, busy=lambda: self._waiting.unfinished_tasks > 0)

    def submit(self, work: Callable[[ClusterSession], Any]) -> asyncio.Future:
        """Queue work for the session. Cancelling the future drops it, unless it has begun."""
        future: Future = Future()
        try:
            self._waiting.put_nowait((work, future))
        except queue.Full:
            raise Unreachable("too many requests are waiting: try again shortly") from None
        return asyncio.wrap_future(future)

    def _serve(self) -> None:
        try:
            while True:
                self._serve_next()
        finally:  # the process is ending
            self._close()

    def _serve_next(self) -> None:
        try:
            work, future = self._waiting.get(timeout=_CLOSE_AFTER)
        except queue.Empty:
            return self._close()
        if future.set_running_or_notify_cancel():
            self._do(work, future)
        self._waiting.task_done()

    def _do(self, work: Callable[[ClusterSession], Any], future: Future) -> None:
        try:
            with explaining_kafka_errors(self._settings):
                future.set_result(work(self._open()))
        except Exception as error:
            future.set_exception(error)
            if isinstance(error, Unreachable) or not isinstance(error, SinError):
                self._close()  # a topic may be half folded

    def _open(self) -> ClusterSession:
        if self._session and self._session.is_outdated:
            self._close()
        if not self._session:
            # The worker has made the topics, and must not bring back one that was deleted since.
            cluster = self._stack.enter_context(connect(self._settings, prepare=False))
            self._session = ClusterSession(
                cluster, lambda: self._model, self._patience, **self._cache_options
            )
        return self._session

    def _close(self) -> None:
        self._session = None
        try:
            self._stack.close()
        except Exception as error:
            log.debug("Closing the API's clients failed: %r", error)
