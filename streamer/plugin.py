"""Running sin-streamer inside a Faust app."""

from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakSet

from faust.types import AppT, StreamT
from mode import Service

from streamer.agents.adapter.agent import AdapterAgent
from streamer.agents.backfiller.agent import BackfillerAgent
from streamer.agents.base import Agent
from streamer.agents.collector.agent import CollectorAgent
from streamer.agents.intake import IntakeAgent
from streamer.agents.joiner.agent import JoinerAgent
from streamer.agents.tagger.agent import TaggerAgent
from streamer.console.server import WebServer
from streamer.errors import UserError
from streamer.kafka.group_consumer import Batch
from streamer.settings import Settings, load_settings
from streamer.worker.faust_overrides import (
    App,
    SteadyChannel,
    add_services,
    exit_on,
    keep_queued_records,
)
from streamer.worker.service import AGENT_ROLES, Streamer

AGENTS: dict[str, type[Agent]] = {
    "tagger": TaggerAgent,
    "intake": IntakeAgent,
    "joiner": JoinerAgent,
    "collector": CollectorAgent,
    "backfiller": BackfillerAgent,
    "adapter": AdapterAgent,
}
_KAFKA_PORT = 9092
_attached: WeakSet[AppT] = WeakSet()


def attach(app: AppT, settings: Settings | None = None) -> Streamer:
    """Add our agents and console to a Faust app. They run when it runs as a worker.

    By default the `SIN_*` settings apply, with the app's broker unless `SIN_BROKER` is set. The
    result's `topics` names the topics to write to and to read.
    """
    if app in _attached:
        raise UserError(f"sin-streamer is already attached to the app {app.conf.id}: attach once")
    settings, own = settings or _settings_for(app), isinstance(app, App)

    def add_agent(name: str) -> Callable[[Batch], Awaitable[None]]:
        channel: Any = SteadyChannel(app)

        # Faust replaces an agent whose name comes again, so in another's app ours are qualified.
        @app.agent(channel, name=name if own else f"streamer.{name}")
        async def agent(batches: StreamT[Batch]) -> None:
            context = await streamer.context()
            try:
                await AGENTS[name](context).run(batches)
            except Exception as error:
                exit_on(error)

        return channel.put

    agents = [name for name, role in AGENT_ROLES.items() if role in settings.roles]
    streamer = Streamer(settings, {name: add_agent(name) for name in agents}, own_process=own)
    add_services(
        app,
        first=[WebServer(app, settings, streamer), _TopicPreparation(streamer)],
        last=[streamer],
    )
    keep_queued_records(app)
    _attached.add(app)
    return streamer


class _TopicPreparation(Service):
    """Creates our topics before the app's own clients can, which would use the wrong policies."""

    mundane_level = "debug"

    def __init__(self, streamer: Streamer) -> None:
        super().__init__()
        self._streamer = streamer

    async def on_start(self) -> None:
        try:
            await self._streamer.prepare_topics()
        except Exception as error:
            exit_on(error)


def _settings_for(app: AppT) -> Settings:
    settings = load_settings()
    if "broker" in settings.model_fields_set:
        return settings
    servers = (f"{url.host_subcomponent}:{url.port or _KAFKA_PORT}" for url in app.conf.broker)
    return settings.model_copy(update={"broker": ",".join(servers)})
