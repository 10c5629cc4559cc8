"""The worker's web server: the console's files, the API, and what monitors ask."""

import asyncio
import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from aiokafka import TopicPartition
from faust.types import AppT
from mode import Service
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from sin.errors import SinError
from streamer import metrics
from streamer.actions.cluster.users import ANYONE, User
from streamer.console.guard import HEADERS, check_address, check_request, check_role
from streamer.console.routes import ROUTES, Download, Route
from streamer.errors import NotFound, Pending, Unreachable, UserError
from streamer.settings import Settings
from streamer.worker.faust_overrides import App, exit_on
from streamer.worker.service import Streamer
from topics.codec import explain
from topics.limits import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

_STATIC = Path(__file__).with_name("static")
# Not left to the system's table, which on some machines calls a script plain text.
_TYPES = {
    ".gz": "application/gzip",
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
}
_TYPES |= {".svg": "image/svg+xml", ".csv": "text/csv", ".jsonl": "application/jsonl"}
_STATUSES = {NotFound: 404, Unreachable: 503, Pending: 504}
_USER = web.RequestKey("user", User)
_BROKER_ANSWERS_WITHIN = 4.0
_BESIDE_THE_APP = 1000  # ports: the next ones are those of the app's other workers


class WebServer(Service):
    """Serves the console, the API, health checks and metrics for one worker."""

    mundane_level = "debug"  # for its starting and stopping, which are no news

    def __init__(self, app: AppT, settings: Settings, streamer: Streamer) -> None:
        super().__init__()
        self._app = app
        self._settings = settings
        self._streamer = streamer
        self._added: set[web.AbstractRoute] = set()  # the user's own pages, which we do not guard
        self._probe: tuple[float, asyncio.Task[Any]] | None = None
        site = web.Application(middlewares=[self._guarded], client_max_size=MAX_MESSAGE_BYTES)
        self._open: dict[str, Handler] = {  # they tell nothing of items or labels
            "/health": self._on_health,
            "/live": _on_live,
            "/ready": self._on_ready,
            "/metrics": self._on_metrics,
        }
        for file in _STATIC.iterdir():
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            self._open[path] = partial(_on_file, file)
        for path, handler in self._open.items():
            site.router.add_get(path, handler)
        site.router.add_get("/api/status", self._on_status)
        for route in ROUTES:
            site.router.add_route(route.method, f"/api/{route.path}", partial(self._on_api, route))
        self._runner = web.AppRunner(
            site, access_log=None, handler_cancellation=True, shutdown_timeout=2
        )

    async def on_start(self) -> None:
        if isinstance(self._app, App):  # any other has a server of its own for its pages
            for path, view in self._app.web.views.items():
                for method in view.get_methods():
                    self._added.add(self._runner.app.router.add_route(method, path, view.__call__))
        await self._runner.setup()
        if not self._app.conf.web_enabled:
            return
        host, port = self._address()
        try:
            check_address(host, self._settings)
            await web.TCPSite(self._runner, host, port).start()
        except UserError as error:
            exit_on(error)
        except OSError as error:
            # Several workers may share a machine, and tagging does not need the server.
            log.warning("No console or API (%s): set SIN_WEB_PORT to a free port", error.strerror)
        else:
            log.info("Console at http://%s:%d/", f"[{host}]" if ":" in host else host, port)

    async def on_stop(self) -> None:
        await self._runner.cleanup()
        if self._probe:
            self._probe[1].cancel()

    def _address(self) -> tuple[str, int]:
        """Choose the host and port, avoiding the port of a user's own Faust app."""
        conf, settings = self._app.conf, self._settings
        # Our own app was made from the settings, and Faust's flags may have overridden them.
        if isinstance(self._app, App):
            return conf.web_bind, conf.web_port
        if "web_port" in settings.model_fields_set:
            if settings.web_port != conf.web_port:
                return settings.web_host, settings.web_port
            log.warning("SIN_WEB_PORT is the port of the app's own server, so the console moves")
        step = _BESIDE_THE_APP if conf.web_port + _BESIDE_THE_APP < 2**16 else -_BESIDE_THE_APP
        return settings.web_host, conf.web_port + step

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check access, turn errors into JSON, and add the security headers."""
        if request.match_info.route in self._added:
            return await handler(request)
        try:
            if request.path not in self._open:
                request[_USER] = check_request(request, self._settings)
            response = await handler(request)
        except web.HTTPException as refusal:
            response = _json({"error": refusal.text}, refusal.status)
            wanted = refusal.headers.keys() & {"WWW-Authenticate", "Allow"}
            response.headers.update({name: refusal.headers[name] for name in wanted})
        except SinError as error:
            response = _json({"error": str(error)}, _status(error))
        except Exception:
            log.exception("The API failed on %r", request.path)
            response = _json({"error": "the worker failed on this request: see its log"}, 500)
        response.headers.update(HEADERS)
        return response

    async def _on_health(self, request: web.Request) -> web.Response:
        health = self._streamer.health()
        return web.json_response(health, status=200 if health["ready"] else 503)

    async def _on_ready(self, request: web.Request) -> web.Response:
        checks = await self._readiness()
        if all(checks.values()):
            return _json(checks)
        outage = [] if checks["broker"] else ["the broker does not answer"]
        return _json({**checks, "reasons": outage + self._streamer.obstacles()}, 503)

    async def _on_metrics(self, request: web.Request) -> web.Response:
        metrics.ready.set(all((await self._readiness()).values()))
        for agent, lag in self._streamer.lags().items():
            metrics.lag.labels(agent).set(lag)
        return web.Response(body=metrics.as_text(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _readiness(self) -> dict[str, bool]:
        return {"broker": await self._broker_answers(), "agents": not self._streamer.obstacles()}

    async def _on_status(self, request: web.Request) -> web.Response:
        reasons = self._streamer.obstacles()
        status: dict[str, Any] = {"ready": not reasons, "prefix": self._settings.prefix}
        status |= {"reasons": reasons} if reasons else {}
        if (user := request[_USER]) is not ANYONE:
            status |= {"user": user.name, "role": user.role}
            status |= {"named_users": bool(self._settings.web_users)}
        if context := self._streamer.loaded:
            model = context.model
            status |= {"model": context.heads.fingerprint, "exclusive": model.exclusive}
            status |= {"features": model.config.features} if model.config.features else {}
        return _json(status | {"broker": await self._broker_answers()})

    async def _on_api(self, route: Route, request: web.Request) -> web.Response:
        check_role(request[_USER], route.role)
        try:
            if route.method == "GET":
                fields = route.fields.model_validate(dict(request.query))
            else:
                fields = route.fields.model_validate_json(await request.read())
        except ValidationError as error:
            raise UserError(explain(error)) from None
        answer = await self._answer(route, request[_USER], fields)
        if not isinstance(answer, Download):
            return _json(answer)
        return web.Response(
            body=answer.file,
            content_type=_TYPES[Path(answer.name).suffix],
            charset="utf-8",
            headers={"Content-Disposition": f'attachment; filename="{answer.name}"'},
        )

    async def _answer(self, route: Route, user: User, fields: BaseModel) -> Any:
        if route.lane is None:
            return await asyncio.to_thread(route.answer, self._settings, fields)
        if not self._streamer.loaded:
            raise Unreachable("the worker is starting: try again shortly")
        if not await self._broker_answers():
            raise Unreachable(f"Kafka at {self._settings.broker} does not answer: check the broker")
        thread = self._streamer.session_thread(route.lane)
        work = thread.submit(lambda session: route.answer_as(user, session, fields))
        # A change is made even if its sender has not waited for the answer.
        return await (work if route.method == "GET" else asyncio.shield(work))

    async def _broker_answers(self) -> bool:
        """Tell whether the broker answers. Requests share one probe, so an outage shows fast."""
        if not (context := self._streamer.loaded):
            return self._streamer.reached_broker
        if not self._probe or self._probe[1].done():
            asking = context.offsets.ends([TopicPartition(context.topics.evidence, 0)])
            self._probe = time.monotonic() + _BROKER_ANSWERS_WITHIN, asyncio.create_task(asking)
        deadline, probe = self._probe
        await asyncio.wait([probe], timeout=max(deadline - time.monotonic(), 0))
        return probe.done() and not probe.cancelled() and not probe.exception()


async def _on_live(request: web.Request) -> web.Response:
    """Answer that the event loop runs. That is enough, as a failed agent ends the process."""
    return _json({"live": True})


async def _on_file(file: Path, request: web.Request) -> web.Response:
    body = await asyncio.to_thread(file.read_bytes)
    return web.Response(body=body, content_type=_TYPES.get(file.suffix), charset="utf-8")


def _status(error: SinError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


def _json(answer: Any, status: int = 200) -> web.Response:
    body = to_json(answer, exclude_none=True)
    return web.Response(body=body, status=status, content_type="application/json")
