"""Which stream each token opens. Kafka holds only their hashes, and every gateway follows it."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from confluent_kafka import Message

from physiostream.stream.kafka.reader import decoded
from physiostream.stream.messages.records import VERSION, Grant, token_key
from physiostream.web.gateway.limits import Refusal

# A token that was made this instant may still be on its way here.
_ARRIVAL_SECONDS = 0.25
_grants = msgspec.json.Decoder(Grant)


class Tokens:
    def __init__(self) -> None:
        self._grants: dict[bytes, Grant] = {}
        self._users: dict[bytes, set[Callable[[], object]]] = {}

    def take(self, message: Message) -> None:
        """Follow a record of the topic. Anything but a grant revokes."""
        key = message.key() or b""
        if (grant := decoded(message, _grants)) and grant.version == VERSION:
            self._grants[key] = grant
        else:
            self._grants.pop(key, None)
            for close in self._users.get(key, ()):
                close()

    async def check(self, token: str | None, stream: str) -> None:
        if not token:
            raise Refusal(401, "this gateway needs a token: make one with `physiostream token`")
        if (key := token_key(token)) not in self._grants:
            await asyncio.sleep(_ARRIVAL_SECONDS)
        if (grant := self._grants.get(key)) is None:
            raise Refusal(401, "the token is wrong, or has been revoked")
        if grant.expires is not None and grant.expires <= time.time():
            raise Refusal(401, "the token has expired")
        if grant.stream != stream:
            raise Refusal(403, "the token is for another stream")

    @contextmanager
    def lasting(self, token: str, close: Callable[[], object]) -> Iterator[None]:
        """Call `close` if the token expires or is revoked meanwhile."""
        key = token_key(token)
        grant = self._grants.get(key)
        left = 0 if grant is None else (grant.expires or math.inf) - time.time()
        timer = asyncio.get_running_loop().call_later(min(left, 1e9), close)
        self._users.setdefault(key, set()).add(close)
        try:
            yield
        finally:
            timer.cancel()
            self._users[key].discard(close)
            if not self._users[key]:
                del self._users[key]
