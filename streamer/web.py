"""The worker's one route, `GET /health`: 200 once all its agents are in their groups, else 503."""

import logging
from collections.abc import Callable
from typing import Any

from aiohttp import web
from faust.types import AppT
from mode import Service

log = logging.getLogger(__name__)


class Web(Service):
    def __init__(self, app: AppT, health: Callable[[], dict[str, Any]]) -> None:
        super().__init__()
        self._conf = app.conf
        self._health = health
        routes = web.Application()
        routes.router.add_get("/health", self._on_health)
        self._runner = web.AppRunner(routes, access_log=None)

    async def on_start(self) -> None:
        await self._runner.setup()
        if not self._conf.web_enabled:
            return
        host, port = self._conf.web_bind, self._conf.web_port
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            # Several workers may share a machine, and tagging does not need the route.
            log.warning("No health route (%s): set SIN_WEB_PORT to a free port", error.strerror)

    async def on_stop(self) -> None:
        await self._runner.cleanup()

    async def _on_health(self, request: web.Request) -> web.Response:
        health = self._health()
        return web.json_response(health, status=200 if health["ready"] else 503)
