"""Who may use the API. There are no cookies, so no other site can borrow a login."""

import ipaddress
import logging
from urllib.parse import urlsplit

from aiohttp import web

from streamer.actions.cluster import users
from streamer.actions.cluster.users import Role, User
from streamer.errors import Unreachable, UserError
from streamer.settings import Settings

log = logging.getLogger(__name__)

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Sin-Streamer": "1",  # tells the console our errors from a proxy's
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_address(host: str, settings: Settings) -> None:
    """Refuse to listen beyond loopback without tokens, or with an unreadable file of users."""
    if settings.web_users:
        if not users.list_users(settings):
            log.warning("%s has no users yet: run `users add`", settings.web_users)
    elif not (settings.web_token or is_loopback(host)):
        raise UserError(
            f"{host or 'every address'} is not loopback, and the API can change every label: "
            "set SIN_WEB_TOKEN to a secret of 16 characters or more, or set SIN_WEB_USERS"
        )


def check_request(request: web.Request, settings: Settings) -> User:
    """Tell who calls. Refuse another site, a wrong token, or a body that is no JSON."""
    headers = request.headers
    host = headers.get("Host", "")
    needs_token = settings.web_token or settings.web_users
    if not needs_token and not is_loopback(_hostname(host)):
        raise web.HTTPForbidden(text="without SIN_WEB_TOKEN, the only host name is localhost")
    foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if foreign or headers.get("Origin", f"://{host}").partition("://")[2].lower() != host.lower():
        raise web.HTTPForbidden(text="requests from other sites' pages are refused")
    user = _bearer(headers.get("Authorization", ""), settings) if needs_token else users.ANYONE
    if request.method == "POST" and request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="send JSON, with Content-Type: application/json")
    return user


def check_role(user: User, role: Role) -> None:
    """Refuse a user who has less than this role."""
    if not user.may_act_as(role):
        raise web.HTTPForbidden(
            text=f"{user.name} is a {user.role}, and this takes the role {role}: ask an admin"
        )


def _bearer(authorization: str, settings: Settings) -> User:
    scheme, _, token = authorization.partition(" ")
    try:
        if scheme.lower() == "bearer" and (user := users.holder_of(settings, token.strip())):
            return user
    except UserError as error:  # its details are not for a stranger
        log.warning("%s", error)
        raise Unreachable("the worker cannot read its file of users: see its log") from None
    raise web.HTTPUnauthorized(
        text="the token is missing or wrong: send yours, or SIN_WEB_TOKEN, as "
        "Authorization: Bearer TOKEN",
        headers={"WWW-Authenticate": "Bearer"},
    )


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
