"""Following a topic of labels, events or rejections."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, Self, TypedDict, TypeVar

import msgspec
from confluent_kafka import Message

from physiostream.stream.kafka.embedded import fetch_wait_ms
from physiostream.stream.kafka.reader import TIMEOUT, Reader, decoded, offset_of, time_of
from physiostream.stream.kafka.repeats import Repeats
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.tail import ALL, Tail
from physiostream.stream.messages.chunk import check_version
from physiostream.stream.messages.records import VERSION, Event, Label, Rejection

log = logging.getLogger(__name__)

Record = TypeVar("Record", Label, Event, Rejection)
_WARNING_SECONDS = 10


class Following(TypedDict, total=False):
    from_beginning: bool
    """Begin with the records that Kafka still holds."""
    idle_exit: float | None
    """Stop after this many seconds without a record."""
    max_age: float | None
    """Drop records that are over this many seconds old."""


class Subscription(Generic[Record]):
    """Records without repeats, for `for` and `async for`. It misses none that comes later."""

    def __init__(
        self,
        kafka: Kafka,
        topic: str,
        kind: type[Record],
        stream: str | None,
        *,
        from_beginning: bool = False,
        idle_exit: float | None = None,
        max_age: float | None = None,
    ) -> None:
        self._topic, self._idle_exit, self._max_age = topic, idle_exit, max_age
        self._key = None if stream is None else stream.encode()
        self._decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(kind)
        self._repeats = Repeats()
        connect = partial(Reader, kafka, wait_ms=fetch_wait_ms(kafka))
        self._tail = Tail(connect, {topic: ALL * from_beginning})
        self._fetched: deque[Message] = deque()
        self._thread = ThreadPoolExecutor(1, "subscription")
        self._warned, self._behind = -math.inf, False
        self.too_old = 0
        """How many records `max_age` has dropped."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Record]:
        heard = time.monotonic()
        while not self._is_idle(heard):
            self._fetch(self._patience)
            # Each is judged only now, since the one before may have taken the caller long.
            for record in self._take():
                yield record
                heard = time.monotonic()

    async def __aiter__(self) -> AsyncIterator[Record]:
        heard = time.monotonic()
        while not self._is_idle(heard):
            await self._fetch_aside(self._patience)
            for record in self._take():
                yield record
                heard = time.monotonic()

    def batches(self) -> Iterator[list[Record]]:
        """Yield records as they come; stop after `idle_exit` seconds without one."""
        heard = time.monotonic()
        while not self._is_idle(heard):
            if records := self.poll(self._patience):
                yield records
                heard = time.monotonic()

    def so_far(self) -> Iterator[Record]:
        """Yield the records that were published before this call, and then stop."""
        tail, topic, heard = self._tail, self._topic, time.monotonic()
        ends = tail.reader.bounds(topic, tail.next[topic]).items()
        while self._fetched or any(tail.next[topic].get(at, 0) < held.stop for at, held in ends):
            self._fetch(0.1)
            if self._fetched:
                heard = time.monotonic()
            elif time.monotonic() - heard > TIMEOUT:
                raise TimeoutError(f"the broker did not answer a read of {self._topic}")
            yield from self._take()

    def poll(self, timeout: float) -> list[Record]:
        """Return the records at hand, waiting up to `timeout` seconds for the first."""
        deadline = time.monotonic() + timeout
        while True:
            self._fetch(min(1, max(0, deadline - time.monotonic())))
            more = bool(self._fetched) or time.monotonic() < deadline
            if (records := list(self._take())) or not more:
                return records

    async def poll_async(self, timeout: float) -> list[Record]:
        """`poll`, for an event loop. Cancelling it loses nothing."""
        deadline = time.monotonic() + timeout
        while True:
            await self._fetch_aside(min(self._patience, max(0, deadline - time.monotonic())))
            if (records := list(self._take())) or time.monotonic() >= deadline:
                return records

    def close(self) -> None:
        self._thread.shutdown()
        self._tail.close()

    @property
    def _patience(self) -> float:
        return min(0.2, self._idle_exit or 0.2)

    def _is_idle(self, heard: float) -> bool:
        waited = self._idle_exit is not None and time.monotonic() - heard >= self._idle_exit
        return waited and not self._behind

    def _fetch(self, timeout: float) -> None:
        if not self._fetched:
            resets = self._tail.resets
            self._fetched += self._tail.poll(timeout)
            if self._tail.resets != resets:
                self._repeats = Repeats()
            self._behind = bool(self._fetched) and not self._tail.caught_up

    async def _fetch_aside(self, timeout: float) -> None:
        await asyncio.wrap_future(self._thread.submit(self._fetch, timeout))

    def _take(self) -> Iterator[Record]:
        while self._fetched:
            message = self._fetched.popleft()
            if self._key is not None and message.key() != self._key:
                continue
            if (record := decoded(message, self._decoder)) is None:
                log.warning(
                    "Skipped offset %d of %s: no worker wrote it", offset_of(message), self._topic
                )
                continue
            check_version("record", record.version, VERSION)
            if not self._repeats.is_repeat(record, message.partition() or 0) and (
                self._max_age is None
                or self._is_fresh(record.time or time_of(message), self._max_age)
            ):
                yield record

    def _is_fresh(self, moment: float, max_age: float) -> bool:
        if (age := time.time() - moment) <= max_age:
            return True
        self.too_old += 1
        if time.monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = time.monotonic()
            about = self._topic, age, max_age, self.too_old
            log.warning("Dropped a record of %s that is %.0f s old, over %g s; %d so far", *about)
        return False
