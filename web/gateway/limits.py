"""What one gateway takes, and how it says no."""

import time
from dataclasses import dataclass

from aiohttp import web

from physiostream.stream.messages.chunk import MAX_MESSAGE_BYTES

# So that a stream of tiny chunks is limited too.
_LEAST_COST = 4000
_BURST_SECONDS = 4
_FEW_STREAMS = 1024


@dataclass(frozen=True)
class GatewayLimits:
    connections: int = 10_000
    stream_connections: int = 256
    """Sockets and event streams of one stream."""
    stream_bytes_a_second: int = 4_000_000
    unconfirmed_bytes: int = 32_000_000
    """Chunks of all clients that the broker does not have yet."""
    body_bytes: int = MAX_MESSAGE_BYTES
    request_seconds: float = 10
    """To send a request's head, and again for its body."""


class Refusal(Exception):
    """What a client is told. With `retry`, the same request may succeed after so many seconds."""

    def __init__(self, status: int, reason: str, retry: int | None = None) -> None:
        self.status, self.reason, self.retry = status, reason, retry

    def response(self) -> web.Response:
        headers = {"Retry-After": str(self.retry)} if self.retry else {}
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return web.json_response({"reason": self.reason}, status=self.status, headers=headers)


class Pace:
    """Holds each stream to its bytes a second, after a first burst."""

    def __init__(self, bytes_a_second: float) -> None:
        self._rate, self._crowd = bytes_a_second, _FEW_STREAMS
        self._paid_until: dict[str, float] = {}

    def wait(self, stream: str, size: int) -> float:
        """Return the seconds until the stream may send. At 0, `size` has been counted."""
        now = time.monotonic()
        paid_until = self._paid_until.get(stream, now)
        if paid_until > now + _BURST_SECONDS:
            return paid_until - now - _BURST_SECONDS
        cost = (size if size > _LEAST_COST else _LEAST_COST) / self._rate
        self._paid_until[stream] = (paid_until if paid_until > now else now) + cost
        if len(self._paid_until) > self._crowd:
            self._paid_until = {key: at for key, at in self._paid_until.items() if at > now}
            self._crowd = 2 * len(self._paid_until) + _FEW_STREAMS
        return 0
