"""The Faust application: `faust -A streamer.app worker`."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from faust.types import StreamT

from streamer.console.server import Web
from streamer.errors import UserError
from streamer.settings import load_settings
from streamer.worker.faust_overrides import App, exit_on, log_as_json
from streamer.worker.service import AGENT_ROLES, Streamer
from streamer.worker.transport.source import Batch

try:
    settings = load_settings()
except UserError as error:
    exit_on(error)

if settings.log_format == "json":
    log_as_json()

app = App(
    settings.prefix,
    broker=[f"kafka://{server}" for server in settings.servers],
    datadir=settings.home,
    web_bind=settings.web_host,
    web_host=settings.web_host,
    web_port=settings.web_port,
)


def _add_agent(name: str) -> Callable[[Batch], Awaitable[None]]:
    """Register the agent of this name; return the way into its channel."""
    channel: Any = app.channel()

    @app.agent(channel, name=name)
    async def agent(batches: StreamT[Batch]) -> None:
        context = await streamer.context()
        try:
            await getattr(import_module(f"streamer.worker.agents.{name}"), name)(context, batches)
        except Exception as error:
            exit_on(error)

    return channel.put


streamer = Streamer(
    settings,
    {name: _add_agent(name) for name, role in AGENT_ROLES.items() if role in settings.roles},
)
app.services += [Web(app, settings, streamer), streamer]
