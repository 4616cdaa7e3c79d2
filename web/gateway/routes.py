"""The routes, and who may use them."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import (
    AbstractContextManager,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from functools import partial
from pathlib import Path
from urllib.parse import unquote_to_bytes

import prometheus_client as prometheus
from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler

from physiostream.model.errors import UserError
from physiostream.stream.messages.chunk import stream_id
from physiostream.stream.signals.kinds import kinds, motion
from physiostream.web import access
from physiostream.web.gateway.cursor import Cursor
from physiostream.web.gateway.device_socket import DeviceSocket
from physiostream.web.gateway.inlet import Inlet
from physiostream.web.gateway.limits import GatewayLimits, Pace, Refusal
from physiostream.web.gateway.metrics import registry_of
from physiostream.web.gateway.outlet import Outlet, Subscriber
from physiostream.web.gateway.sensor_logger import chunk_of_push
from physiostream.web.gateway.tokens import Tokens

HERE = Path(__file__).parent
_STREAM = "/v1/streams/{stream:[^/]+}/"
_TOKEN_ENDED = Refusal(401, "the token has expired, or has been revoked")
_STOPPING = Refusal(503, "the gateway is stopping: connect again", 1)
_EXPIRED = b'{"reason":"Kafka no longer holds all that came after that id"}'
_API_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Last-Event-ID",
    "Access-Control-Max-Age": "600",
}


class Gateway:
    def __init__(
        self,
        inlet: Inlet,
        outlet: Outlet,
        tokens: Tokens | None,
        origins: Collection[str],
        limits: GatewayLimits,
    ) -> None:
        self._inlet, self._outlet, self._tokens = inlet, outlet, tokens
        self._origins, self._limits = origins, limits
        self._pace, self._registry = Pace(limits.stream_bytes_a_second), registry_of(inlet, outlet)
        self._arriving_bytes = 0
        self._lasting: set[Callable[[Refusal], None]] = set()
        self.mute: set[web.RequestHandler] = set()
        """New connections that have not yet sent the head of a request."""

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=self._limits.body_bytes)
        app.on_response_prepare.append(self._add_headers)
        app.on_shutdown.append(self._end_all)
        for topic in kinds():
            app.router.add_post(_STREAM + topic, partial(self._chunk, topic))
        app.router.add_post(_STREAM + "sensor-logger", self._sensor_logger)
        for topic in ("labels", "events"):
            app.router.add_get(_STREAM + topic, partial(self._records, topic), allow_head=False)
        app.router.add_get(_STREAM + "socket", self._socket, allow_head=False)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._health)
        app.router.add_get("/metrics", self._metrics)
        files = {
            "/": "page/index.html",
            "/motion.js": "page/motion.js",
            "/openapi.json": "openapi.json",
        }
        for path, name in files.items():
            app.router.add_get(path, partial(_file, HERE / name))
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self.mute.discard(request.protocol)
        try:
            # Another site can point its own name at 127.0.0.1, but that name still shows in Host.
            if not (self._tokens or access.is_loopback(access.host_name(request))):
                raise Refusal(403, "reach this gateway as localhost, or start it with --tokens")
            if request.path.startswith("/v1/") and not access.from_own_page(request):
                if request.headers.get("Origin") not in self._origins:
                    raise Refusal(
                        403, "other sites may use this gateway only if --origin lists them"
                    )
                if request.method == "OPTIONS":
                    return web.Response(status=204, headers=_PREFLIGHT)
            return await handler(request)
        except Refusal as refusal:
            return refusal.response()
        except web.HTTPClientError as error:
            return Refusal(error.status, error.text or error.reason).response()

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_API_HEADERS if request.path.startswith("/v1/") else access.HEADERS)
        if (origin := request.headers.get("Origin", "")) in self._origins:
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "Retry-After"

    async def _stream(self, request: web.Request) -> str:
        """Return the stream that the request names, if it may use it."""
        try:
            stream = stream_id(unquote_to_bytes(request.rel_url.raw_parts[3]))
        except UserError as error:
            raise Refusal(400, str(error)) from None
        if self._tokens:
            await self._tokens.check(_token(request), stream)
        return stream

    async def _body(self, request: web.Request, stream: str) -> bytes:
        limits = self._limits
        if (size := request.content_length or limits.body_bytes) > limits.body_bytes:
            raise Refusal(413, f"the body has {size} bytes; the limit is {limits.body_bytes}")
        if seconds := self._pace.wait(stream, size):
            rate = f"{limits.stream_bytes_a_second:.0f} bytes a second"
            raise Refusal(
                429, f"this stream is over its {rate}: send this again", math.ceil(seconds)
            )
        if request.content.is_eof():
            return await request.read()
        if self._arriving_bytes + size > limits.unconfirmed_bytes:
            raise Refusal(503, "too much is arriving at once: send this again", 1)
        self._arriving_bytes += size
        try:
            async with asyncio.timeout(limits.request_seconds):
                return await request.read()
        except TimeoutError:
            raise Refusal(408, f"the body took over {limits.request_seconds:g} s", 1) from None
        finally:
            self._arriving_bytes -= size

    async def _chunk(self, topic: str, request: web.Request) -> web.Response:
        stream = await self._stream(request)
        await self._inlet.deliver(stream.encode(), await self._body(request, stream), topic)
        return web.Response(status=204)

    async def _sensor_logger(self, request: web.Request) -> web.Response:
        stream = await self._stream(request)
        if chunk := chunk_of_push(await self._body(request, stream)):
            await self._inlet.deliver(stream.encode(), chunk, motion.KIND.topic)
        # The app takes only 200 for success.
        return web.json_response({"acceleration": bool(chunk)})

    async def _records(self, topic: str, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        with self._subscription(request, await self._stream(request), [topic]) as subscriber:
            await response.prepare(request)
            with suppress(Refusal, ConnectionError):
                async with self._while_allowed(request):
                    await response.write(b"retry: 1000\n")
                    async for item in subscriber.items():
                        lines = f"id: {item.cursor}\n".encode()
                        if item.type == "expired":
                            lines += b"event: expired\ndata: " + _EXPIRED + b"\n"
                        elif item.record:
                            lines += b"data: " + item.record + b"\n"
                        await response.write(lines + b"\n")
        return response

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        stream = await self._stream(request)
        socket = web.WebSocketResponse(
            max_msg_size=self._limits.body_bytes + 1, compress=False, timeout=1
        )
        if not socket.can_prepare(request):
            raise Refusal(400, "this route is a WebSocket")
        with self._subscription(request, stream, ["labels", "events"]) as subscriber:
            await socket.prepare(request)
            try:
                async with self._while_allowed(request):
                    await DeviceSocket(socket, stream, self._inlet, self._pace).run(subscriber)
            except Refusal as refusal:
                code = (
                    WSCloseCode.TRY_AGAIN_LATER if refusal.retry else WSCloseCode.POLICY_VIOLATION
                )
                await socket.close(code=code, message=refusal.reason.encode(), drain=False)
        return socket

    def _subscription(
        self, request: web.Request, stream: str, topics: list[str]
    ) -> AbstractContextManager[Subscriber]:
        if self._outlet.count(stream.encode()) >= (most := self._limits.stream_connections):
            raise Refusal(429, f"this stream has its {most} connections already", 1)
        after = request.headers.get("Last-Event-ID") or request.query.get("after")
        return self._outlet.subscribe(stream.encode(), topics, Cursor(after))

    @asynccontextmanager
    async def _while_allowed(self, request: web.Request) -> AsyncIterator[None]:
        """Raise `Refusal` from the block when its token ends, or the gateway does."""
        causes: list[Refusal] = []

        def end(cause: Refusal) -> None:
            if not causes:
                causes.append(cause)
                deadline.reschedule(0)

        ended = partial(end, _TOKEN_ENDED)
        try:
            async with asyncio.timeout(None) as deadline:
                self._lasting.add(end)
                with (
                    self._tokens.lasting(_token(request), ended) if self._tokens else nullcontext()
                ):
                    yield
        except TimeoutError:
            raise Refusal(*causes[0].args) from None
        finally:
            self._lasting.discard(end)

    async def _end_all(self, _: web.Application) -> None:
        for end in self._lasting:
            end(_STOPPING)

    async def _health(self, request: web.Request) -> web.Response:
        """A broker that is down makes it unready, and not unhealthy: a restart would not help."""
        if request.path == "/readyz" and not await self._inlet.broker_answers():
            raise Refusal(503, "the broker does not answer", 1)
        return web.Response(text="ok\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        body = prometheus.generate_latest(self._registry)
        return web.Response(body=body, headers={"Content-Type": prometheus.CONTENT_TYPE_LATEST})


async def _file(path: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(path)


def _token(request: web.Request) -> str:
    """A browser cannot put a header on an event stream or a socket, so the address may hold it."""
    words = request.headers.get("Authorization", "").split()
    return request.query.get("token", "").strip() or "".join(words[-1:])
