"""`Client` for asyncio. Its calls run in order, and none blocks the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, Self, TypeVar, Unpack

from numpy.typing import ArrayLike

from physiostream.stream.client import Client, Encoding
from physiostream.stream.kafka.publisher import Publisher
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.subscription import Following, Record, Subscription
from physiostream.stream.kafka.survey import Survey
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.records import Correction, Event, Label, Rejection

T = TypeVar("T")
_SENDS_A_TURN = 32


class _Turns:
    """Runs one client's calls on a thread. A send that cannot wait is spared the trip there."""

    def __init__(self, kafka: Kafka | str | None) -> None:
        self.thread = ThreadPoolExecutor(1, "client")
        self.client = self.thread.submit(Client, kafka)
        self._last: Future[Any] = self.client
        self._sent = 0

    def begin(self, call: Callable[[Client], T]) -> Future[T]:
        self._last = future = self.thread.submit(lambda: call(self.client.result()))
        return future

    async def send(self, call: Callable[[Client], None], size: int, *, known: bool) -> None:
        """The first send of a kind asks the broker about its topic, so it is not `known`."""
        if known and self._last.done() and (client := self.client.result())._has_room(size):
            call(client)
            self._sent += 1
            if not self._sent % _SENDS_A_TURN:
                await asyncio.sleep(0)
        else:
            await _result(self.begin(call))


class AsyncClient:
    """Use it in an `async with` block, whose end waits for the broker."""

    def __init__(self, kafka: Kafka | str | None = None) -> None:
        self._turns = _Turns(kafka)
        self._begin = self._turns.begin
        self._known: set[tuple[str, str | None]] = set()

    async def __aenter__(self) -> Self:
        await _result(self._turns.client)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        try:
            await self._call(Client.close)
        finally:
            self._turns.thread.shutdown(wait=False)

    async def flush(self) -> None:
        await self._call(Client.flush)

    async def send(
        self, stream: str, chunk: Chunk, topic: str | None = None, encoding: Encoding = "binary"
    ) -> None:
        call = partial(Client.send, stream=stream, chunk=chunk, topic=topic, encoding=encoding)
        kind = chunk.layout.units[0], topic
        await self._turns.send(call, len(chunk.data), known=kind in self._known)
        self._known.add(kind)

    async def correct(self, stream: str, correction: Correction, *, wait: float = 0) -> bool:
        return await self._call(lambda client: client.correct(stream, correction, wait=wait))

    async def status(self, stream: str | None = None) -> Survey:
        return await self._call(lambda client: client.status(stream))

    async def forget(self, stream: str) -> None:
        await self._call(lambda client: client.forget(stream))

    async def mark_seen(self, stream: str, task: str, until: float) -> None:
        await self._call(lambda client: client.mark_seen(stream, task, until))

    async def token(self, stream: str, *, seconds: float | None = None) -> str:
        return await self._call(lambda client: client.token(stream, seconds=seconds))

    async def revoke(self, stream: str, token: str | None = None) -> int:
        return await self._call(lambda client: client.revoke(stream, token))

    def publisher(self, stream: str, **layout: Any) -> "AsyncPublisher":
        """It takes what `Client.publisher` does."""
        return AsyncPublisher(self._turns, self._begin(lambda c: c.publisher(stream, **layout)))

    def labels(
        self, stream: str | None = None, **options: Unpack[Following]
    ) -> "AsyncSubscription[Label]":
        return AsyncSubscription(self._begin(lambda client: client.labels(stream, **options)))

    def events(
        self, stream: str | None = None, **options: Unpack[Following]
    ) -> "AsyncSubscription[Event]":
        return AsyncSubscription(self._begin(lambda client: client.events(stream, **options)))

    def rejections(
        self, stream: str | None = None, **options: Unpack[Following]
    ) -> "AsyncSubscription[Rejection]":
        return AsyncSubscription(self._begin(lambda client: client.rejections(stream, **options)))

    async def _call(self, call: Callable[[Client], T]) -> T:
        return await _result(self._begin(call))


class AsyncPublisher:
    def __init__(self, turns: _Turns, publisher: Future[Publisher]) -> None:
        self._turns, self._publisher, self._known = turns, publisher, False

    async def __aenter__(self) -> Self:
        await _result(self._publisher)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def recording(self) -> str:
        return self._publisher.result().recording

    @property
    def index(self) -> int:
        return self._publisher.result().index

    @index.setter
    def index(self, value: int) -> None:
        self._publisher.result().index = value

    async def send(self, samples: ArrayLike, *, time: float | None = None) -> None:
        def call(_: Client) -> None:
            self._publisher.result().send(samples, time=time)

        await self._turns.send(call, getattr(samples, "nbytes", 0), known=self._known)
        self._known = True

    async def close(self) -> None:
        await _result(self._turns.begin(lambda _: self._publisher.result().close()))


class AsyncSubscription(Generic[Record]):
    """It stands before this client's next call does anything. To wait until it does, await it."""

    def __init__(self, subscription: Future[Subscription[Record]]) -> None:
        self._subscription: Future[Subscription[Record]] = subscription

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await _result(self._subscription)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def __aiter__(self) -> AsyncIterator[Record]:
        async for record in await _result(self._subscription):
            yield record

    @property
    def too_old(self) -> int:
        return self._subscription.result().too_old

    async def poll(self, timeout: float) -> list[Record]:
        return await (await _result(self._subscription)).poll_async(timeout)

    async def close(self) -> None:
        await asyncio.to_thread((await _result(self._subscription)).close)


async def _result(future: Future[T]) -> T:
    """A call that was made goes through, even if whoever waits for it is cancelled."""
    return await asyncio.shield(asyncio.wrap_future(future))
