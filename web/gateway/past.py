"""Reads what subscribers have missed. All that wait on one partition share one pass over it."""

import asyncio
import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from confluent_kafka import KafkaException, Message

from physiostream.model.errors import UserError
from physiostream.stream.kafka.reader import Reader, offset_of
from physiostream.stream.kafka.settings import Kafka
from physiostream.web.gateway.cursor import Shelf

log = logging.getLogger(__name__)

# A pass is short, so that a subscriber from last week does not hold up one from a second ago.
_PASS_RECORDS = 50_000
_MOST_FOUND = 256
_RETRY_SECONDS = 1


@dataclass(eq=False)
class Wish:
    """One key's records between two offsets. A pass fills `found`, and moves `start` on."""

    key: bytes
    start: int
    stop: int
    found: list[Message] = field(default_factory=list)
    expired: bool = False
    """Whether Kafka had deleted some of that range."""


class Past:
    def __init__(self, kafka: Kafka, wait_ms: int) -> None:
        self._kafka, self._reader = kafka, Reader(kafka, wait_ms=wait_ms)
        self._thread = ThreadPoolExecutor(1, "gateway-past")
        self._waiting: dict[Shelf, dict[Wish, asyncio.Future[None]]] = defaultdict(dict)
        self._task: asyncio.Task[None] | None = None

    async def read(self, shelf: Shelf, wish: Wish) -> None:
        """Return once a pass has served some of the wish."""
        served = self._waiting[shelf][wish] = asyncio.get_running_loop().create_future()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._serve())
        try:
            await served
        finally:
            self._waiting.get(shelf, {}).pop(wish, None)

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        self._thread.submit(self._reader.close)
        self._thread.shutdown(wait=False)

    async def _serve(self) -> None:
        while self._waiting:
            shelf = next(iter(self._waiting))
            wishes = self._waiting.pop(shelf)
            try:
                await asyncio.wrap_future(self._thread.submit(self._read, shelf, list(wishes)))
            except (OSError, UserError, KafkaException) as error:
                log.warning("Subscribers are waiting for what they missed: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
            for served in wishes.values():
                if not served.done():
                    served.set_result(None)

    def _read(self, shelf: Shelf, wishes: list[Wish]) -> None:
        topic, partition = self._kafka.topic(shelf[0]), shelf[1]
        held = self._reader.held(topic, partition)
        for wish in wishes:
            # An offset that does not exist yet is from before the topic was made anew.
            wish.expired |= not held.start <= wish.start <= held.stop
            wish.start = wish.start if held.start <= wish.start <= held.stop else held.start
            wish.stop = min(wish.stop, held.stop)
        left = sorted((wish for wish in wishes if wish.start < wish.stop), key=lambda w: w.start)
        while left:
            reach = left[0].start + _PASS_RECORDS
            near = [wish for wish in left if wish.start < reach]
            self._pass(topic, partition, near, min(reach, max(wish.stop for wish in near)))
            left = left[len(near) :]

    def _pass(self, topic: str, partition: int, wishes: list[Wish], stop: int) -> None:
        by_key: dict[bytes | None, set[Wish]] = defaultdict(set)
        for wish in wishes:
            by_key[wish.key].add(wish)
        open_wishes = set(wishes)
        for message in self._reader.read(topic, partition, range(wishes[0].start, stop)):
            for wish in by_key.get(message.key(), ()):
                if wish in open_wishes and wish.start <= offset_of(message) < wish.stop:
                    wish.found.append(message)
                    wish.start = offset_of(message) + 1
                    if len(wish.found) >= _MOST_FOUND:
                        open_wishes.remove(wish)
            if not open_wishes:
                return
        for wish in open_wishes:
            wish.start = max(wish.start, min(stop, wish.stop))
