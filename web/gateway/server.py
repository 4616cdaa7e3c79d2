"""Starts and stops the gateway, and counts its connections."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from ssl import SSLContext
from typing import cast
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError

from physiostream.model.errors import UserError
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.topics import create_topics
from physiostream.stream.signals.kinds import kinds
from physiostream.web.access import is_loopback
from physiostream.web.gateway.inlet import Inlet
from physiostream.web.gateway.limits import GatewayLimits
from physiostream.web.gateway.outlet import Outlet
from physiostream.web.gateway.routes import Gateway
from physiostream.web.gateway.tokens import Tokens
from physiostream.web.serving import serving

log = logging.getLogger(__name__)
# aiohttp would log the line that it cannot parse, and a token may be in it.
log.addFilter(lambda line: not isinstance((line.exc_info or (0, 0))[1], HttpProcessingError))

_SPARE_FILES = 256
_FULL = (
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n"
    b'Content-Type: application/json\r\n\r\n{"reason": "this gateway has all its connections"}'
)


@contextmanager
def serve(
    kafka: Kafka,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    tokens: bool = False,
    origins: Sequence[str] = (),
    models: Sequence[str] = (),
    limits: GatewayLimits | None = None,
    tls: SSLContext | None = None,
    fail: Callable[[str], None] = log.error,
) -> Iterator[str]:
    """Serve in a thread, and yield the address. Off loopback, tokens are always needed.

    `fail` is told, from another thread, why the gateway can no longer serve.
    """
    listed, chosen = set(map(_origin, origins)), limits or GatewayLimits()
    known = Tokens() if tokens or not is_loopback(host) else None
    if not kafka.embedded:
        create_topics(kafka, [*kinds(), "labels", "events", *["tokens"] * bool(known)])
    most = _connections_allowed(chosen.connections)

    @asynccontextmanager
    async def server(listener: socket.socket) -> AsyncIterator[None]:
        inlet, outlet = Inlet(kafka, models, chosen), Outlet(kafka, known, fail)
        gateway = Gateway(inlet, outlet, known, listed, chosen)
        runner = web.AppRunner(
            gateway.application(),
            # An access log would record tokens and stream ids.
            access_log=None,
            logger=log,
            handler_cancellation=True,
            keepalive_timeout=75,
            shutdown_timeout=2,
        )
        await runner.setup()
        await inlet.broker_answers()
        async with outlet.running():
            assert runner.server
            door = _Door(runner.server, gateway, most, chosen.request_seconds)
            loop = asyncio.get_running_loop()
            accepting = await loop.create_server(door, sock=listener, backlog=4096, ssl=tls)
            yield
            accepting.close()
            await runner.cleanup()

    with serving("gateway", host, port, server) as address:
        yield f"http{'s' * bool(tls)}://{address}"


class _Door:
    """Makes each connection's protocol: aiohttp's while there is room, and else a refusal."""

    def __init__(self, server: web.Server, gateway: Gateway, most: int, seconds: float) -> None:
        self._server, self._gateway, self._most, self._seconds = server, gateway, most, seconds

    def __call__(self) -> asyncio.Protocol:
        if len(self._server.connections) >= self._most:
            return _Full()
        handler = self._server()
        self._gateway.mute.add(handler)
        asyncio.get_running_loop().call_later(self._seconds, self._close_if_mute, handler)
        return handler

    def _close_if_mute(self, handler: web.RequestHandler) -> None:
        if handler in self._gateway.mute:
            self._gateway.mute.remove(handler)
            handler.force_close()


class _Full(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        writer = cast(asyncio.Transport, transport)
        writer.write(_FULL)
        if writer.can_write_eof():
            writer.write_eof()
        # Closing with the request unread would reset the connection before the answer is seen.
        asyncio.get_running_loop().call_later(0.2, transport.close)


def _origin(text: str) -> str:
    parts = urlsplit(text.lower())
    if not (parts.scheme and parts.netloc) or parts.path.strip("/") or "*" in text:
        raise UserError(f"--origin takes one site, as https://app.example.org, not {text!r}")
    usual_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"


def _connections_allowed(wanted: int) -> int:
    """Raise the limit on open files, which is often 1,024, as far as is needed and allowed."""
    with suppress(ImportError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = wanted + _SPARE_FILES
        if hard != resource.RLIM_INFINITY and hard < files:
            files, wanted = hard, max(1, hard - _SPARE_FILES)
            log.warning("The limit on open files allows only %d connections", wanted)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, files), hard))
    return wanted
