"""Who may use the API. There are no cookies, so no other site can borrow a login."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import web

from streamer.errors import UserError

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


def check_address(host: str, token: str | None) -> None:
    """Refuse to listen beyond loopback without a token."""
    if not (token or is_loopback(host)):
        raise UserError(
            f"{host or 'every address'} is not loopback, and the API can change every label: "
            "set SIN_WEB_TOKEN to a secret of 16 characters or more"
        )


def check_request(request: web.Request, token: str | None) -> None:
    """Refuse a request from another site, with a wrong token, or with a body that is no JSON."""
    headers = request.headers
    host = headers.get("Host", "")
    if not token and not is_loopback(_hostname(host)):
        raise web.HTTPForbidden(text="without SIN_WEB_TOKEN, the only host name is localhost")
    foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if foreign or headers.get("Origin", f"://{host}").partition("://")[2].lower() != host.lower():
        raise web.HTTPForbidden(text="requests from other sites' pages are refused")
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    if token and not (scheme.lower() == "bearer" and _same(given.strip(), token)):
        raise web.HTTPUnauthorized(
            text="the token is missing or wrong: send SIN_WEB_TOKEN as Authorization: Bearer TOKEN",
            headers={"WWW-Authenticate": "Bearer"},
        )
    if request.method == "POST" and request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="send JSON, with Content-Type: application/json")


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _same(given: str, token: str) -> bool:
    return hmac.compare_digest(*(x.encode(errors="surrogateescape") for x in (given, token)))
