"""Every departure from Faust's defaults.

Faust runs the worker: its command line, signals, logging, agents and channels. Its own consumer
is off, because it offers one consumer group, reads uncommitted records, and acknowledges an event
even when the agent raised on it. `streamer.worker.transport` feeds the channels instead.
"""

import logging
import os
import sys
from collections.abc import Iterable
from typing import Any, ClassVar, NoReturn

import faust
from faust.app import BootStrategy
from faust.cli.worker import worker as worker_command
from mode import ServiceT

from sin.errors import SinError
from streamer.errors import one_line
from streamer.worker.logs import JsonFormatter
from streamer.worker.transport.clients import as_denial
from topics.records import NewerFormat

log = logging.getLogger(__name__)


class _Boot(BootStrategy):
    def server(self) -> Iterable[ServiceT]:
        """No consumer, producer or tables, and not Faust's web server, which exposes state.

        Services stop in reverse order, so the agents outlast what feeds them.
        """
        app: Any = self.app
        return [*self.agents(), *app.services]


class _Worker(faust.Worker):
    formatter: ClassVar[logging.Formatter | None] = None

    def _say(self, *arguments: Any, **options: Any) -> None:
        if not self.formatter:
            super()._say(*arguments, **options)

    def on_setup_root_logger(self, logger: logging.Logger, level: int) -> None:
        """Our few lines are shown at Faust's default level, and no spinner garbles them."""
        self.spinner = None
        for handler in logger.handlers:
            handler.setLevel(logging.NOTSET)
            handler.setFormatter(self.formatter or handler.formatter)
        if level == logging.WARNING:
            logging.getLogger("streamer").setLevel(logging.INFO)
            # It reports every rebalance and retry as an error. What it cannot mend, it raises.
            logging.getLogger("aiokafka.consumer.group_coordinator").setLevel(logging.CRITICAL)


class App(faust.App):
    BootStrategy = _Boot

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, Worker=_Worker, **options)
        self.services: list[ServiceT] = []

    async def on_first_start(self) -> None:
        """Faust would create folders for tables here."""

    async def on_start(self) -> None:
        """Channels start suspended until table recovery, and there are no tables."""
        self.finalize()
        self.flow_control.resume()

    async def _wait_for_table_recovery_completed(self) -> bool:
        return False


def log_as_json() -> None:
    """Every line of the worker's output is then one JSON object, so Faust's banner goes."""
    _Worker.formatter = JsonFormatter()
    worker_command.on_worker_created = lambda self, worker: None  # type: ignore[method-assign]
    logging.captureWarnings(True)


def exit_on(error: BaseException) -> NoReturn:
    """End the process at once, committing nothing more. Faust would restart the agent instead."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    error = as_denial(error)
    expected = isinstance(error, SinError | NewerFormat)
    if expected and _Worker.formatter:
        log.critical("%s", error)
    elif expected:
        print(one_line(error), file=sys.__stderr__, flush=True)
    else:
        log.critical("Stopping; unfinished messages will be delivered again", exc_info=error)
    logging.shutdown()
    os._exit(2 if expected else 1)
