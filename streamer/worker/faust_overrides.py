"""Every departure from Faust's defaults, and every use of its internals.

Faust runs the worker: its command line, signals, logging, agents and channels. Our agents do not
use its consumer, which offers one consumer group, reads uncommitted records, and acknowledges an
event even when the agent raised on it. `GroupConsumer` feeds their channels instead.

What comes before `_Boot` works in any app. `App` is the one behind `streamer.app`.
"""

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

import faust
from faust.app import BootStrategy
from faust.auth import OAuthCredentials
from faust.cli.worker import worker as worker_command
from faust.types import AppT, TopicT
from faust.types.auth import CredentialsT
from faust.web.base import BlueprintManager, Web
from mode import ServiceT
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from sin.errors import SinError
from streamer.errors import one_line
from streamer.kafka.async_clients import as_denial, connection
from streamer.ledger.scratch import as_full_disk
from streamer.settings import Settings
from streamer.worker.logs import JsonFormatter, RepeatFilter, show_our_info_logs
from topics.records import NewerFormat

log = logging.getLogger(__name__)


class SteadyChannel(faust.Channel):
    """A channel that keeps its batches when the app's consumer rebalances.

    Faust pauses its channels then, and drops what they hold. Its own consumer would deliver that
    again. Ours would wait for ever for the dropped batch.
    """

    @property
    def queue(self) -> ThrowableQueue:
        if self._queue is None:
            self._queue = ThrowableQueue(flow_control=FlowControlEvent(initially_suspended=False))
        return self._queue


def keep_queued_records(app: AppT) -> None:
    """Keep Faust from emptying the app's channels when its tables have recovered.

    It resumes channels that it has already resumed, which drops the records that had just come.
    """
    flow: Any = app.flow_control
    resume = flow.resume
    flow.resume = lambda: None if flow.is_active() else resume()


def add_services(app: AppT, first: Sequence[ServiceT], last: Sequence[ServiceT]) -> None:
    """Start services before and after the app's own, and stop them in reverse order.

    Unlike `app.service`, this waits for no table to recover, and starts nothing in an app that only
    sends.
    """
    boot: Any = app.boot_strategy
    its_own = boot.server

    def server() -> Iterable[ServiceT]:
        show_our_info_logs()  # only now has Faust set logging up
        return [*first, *its_own(), *last]

    boot.server = server


class _Boot(BootStrategy):
    app: "App"

    def server(self) -> Iterable[ServiceT]:
        fausts = super().server() if self.app.uses_kafka else [*self.web_server(), *self.agents()]
        return [*fausts, *self.app.services]

    def web_server(self) -> Iterable[ServiceT]:
        """Leave out Faust's server: the console's has its port, and serves added pages too."""
        return self.web_components() if self.app.web.views else []


class _Worker(faust.Worker):
    app: "App"
    formatter: ClassVar[logging.Formatter | None] = None

    def _say(self, *arguments: Any, **options: Any) -> None:
        if not self.formatter:
            super()._say(*arguments, **options)

    def on_setup_root_logger(self, logger: logging.Logger, level: int) -> None:
        """Apply our filter and format, and turn off the spinner that would garble the lines."""
        self.spinner = None
        for handler in logger.handlers:
            handler.setLevel(logging.NOTSET)
            handler.addFilter(RepeatFilter())
            handler.setFormatter(self.formatter or handler.formatter)
        if level == logging.WARNING and not self.app.uses_kafka:
            # It reports every rebalance and retry as an error. What it cannot mend, it raises.
            logging.getLogger("aiokafka.consumer.group_coordinator").setLevel(logging.CRITICAL)


class App(faust.App):
    """A Faust app whose own Kafka clients start only if someone adds a topic or a table.

    They need a consumer group and a leader topic, which a cluster with ACLs would have to allow.
    """

    BootStrategy = _Boot

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, Worker=_Worker, **options)
        self.services: list[ServiceT] = []
        self._has_topics = False

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Make the app from our settings."""
        if settings.log_format == "json":
            log_as_json()
        replicas = {"topic_replication_factor": settings.replication}
        return cls(
            settings.prefix,
            broker=[f"kafka://{server}" for server in settings.servers],
            broker_credentials=_credentials(settings),
            datadir=settings.home,
            web_bind=settings.web_host,
            web_host=settings.web_host,
            web_port=settings.web_port,
            **(replicas if settings.replication else {}),
        )

    @cached_property
    def uses_kafka(self) -> bool:
        """Whether Faust's own clients are needed. It is settled when the worker starts."""
        named = any(agent.get_topic_names() for agent in self.agents.values())
        return named or self._has_topics or bool(self.tables)

    def topic(self, *topics: str, **options: Any) -> TopicT:
        self._has_topics = True
        return super().topic(*topics, **options)

    async def on_first_start(self) -> None:
        if self.uses_kafka:
            await super().on_first_start()  # it creates folders for tables

    async def on_start(self) -> None:
        if self.uses_kafka:
            return await super().on_start()
        self.finalize()
        self.flow_control.resume()  # channels start suspended, until tables have recovered

    async def _wait_for_table_recovery_completed(self) -> bool:
        return self.uses_kafka and await super()._wait_for_table_recovery_completed()

    def _new_web(self) -> Web:
        """Make the web component without Faust's own pages, some of which expose the tables."""
        web = super()._new_web()
        web.blueprints = BlueprintManager()
        return web


def _credentials(settings: Settings) -> CredentialsT | None:
    options = connection(settings)
    context = options.get("ssl_context")
    if not settings.uses_sasl:
        return context and faust.SSLCredentials(context)
    if provider := options.get("sasl_oauth_token_provider"):
        return OAuthCredentials(oauth_cb=provider, ssl_context=context)
    return faust.SASLCredentials(
        username=options["sasl_plain_username"],
        password=options["sasl_plain_password"],
        mechanism=options["sasl_mechanism"],
        ssl_context=context,
    )


def log_as_json() -> None:
    """Make every line of the worker's output one JSON object, and drop Faust's banner."""
    _Worker.formatter = JsonFormatter()
    worker_command.on_worker_created = lambda self, worker: None  # type: ignore[method-assign]
    logging.captureWarnings(True)


def exit_on(error: BaseException) -> NoReturn:
    """End the process at once, committing nothing more. Faust would restart the agent instead."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    error = as_full_disk(as_denial(error))
    expected = isinstance(error, SinError | NewerFormat)
    if expected and _Worker.formatter:
        log.critical("%s", error)
    elif expected:
        print(one_line(error), file=sys.__stderr__, flush=True)
    else:
        log.critical("Stopping; unfinished messages will be delivered again", exc_info=error)
    logging.shutdown()
    os._exit(2 if expected else 1)
