"""Where a request comes from, and who may use the monitor: its own page, with its token."""

import hmac
import ipaddress
import secrets
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from physiostream.model.errors import UserError

MIN_TOKEN_LENGTH = 16
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def token_for(host: str, given: str | None) -> str | None:
    """Only loopback may go without a token; any other address gets a random one."""
    if given is None:
        return None if is_loopback(host) else secrets.token_urlsafe(24)
    if len(given) < MIN_TOKEN_LENGTH or not all("!" <= letter <= "~" for letter in given):
        raise UserError(
            f"the monitor's token must be at least {MIN_TOKEN_LENGTH} ASCII characters with no "
            "spaces: make one with `openssl rand -hex 16`"
        )
    return given


def guard(token: str | None) -> Middleware:
    """The page's files hold no data and are open, so that the page can ask for the token."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point its own name at 127.0.0.1, but that name still shows in Host.
        if token is None and not is_loopback(host_name(request)):
            raise web.HTTPForbidden(text="open the monitor as localhost, or give it a token")
        if request.path.startswith("/api/"):
            if not from_own_page(request):
                raise web.HTTPForbidden(text="other sites may not use the monitor")
            offered = request.headers.get("Authorization", "").encode(errors="replace")
            if token and not hmac.compare_digest(offered, f"Bearer {token}".encode()):
                raise web.HTTPUnauthorized(text="the token is missing or wrong")
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def host_name(request: web.Request) -> str:
    with suppress(ValueError):
        return request.url.host or ""
    return ""


def from_own_page(request: web.Request) -> bool:
    # The browser's own verdict also holds behind a proxy that rewrites Host.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is None or origin.partition("://")[2] == request.host
