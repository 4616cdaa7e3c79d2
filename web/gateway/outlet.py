"""The way out: one reader of labels, events and tokens, which feeds every subscriber."""

import asyncio
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaException, Message

from physiostream.model.errors import UserError
from physiostream.stream.kafka.embedded import fetch_wait_ms
from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.kafka.reader import TIMEOUT, Reader, decoded, offset_of
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.tail import ALL, Tail
from physiostream.stream.messages.records import Event, Label
from physiostream.web.gateway.cursor import Cursor, Shelf
from physiostream.web.gateway.past import Past, Wish
from physiostream.web.gateway.tokens import Tokens

QUIET_SECONDS = 15
_MOST_QUEUED = 256
_DECODERS: dict[str, msgspec.json.Decoder[Label | Event]] = {
    "labels": msgspec.json.Decoder(Label),
    "events": msgspec.json.Decoder(Event),
}


class Item(NamedTuple):
    """What a subscriber is sent."""

    type: str
    """`label`, `event`, `expired`, or `cursor` for no news but the cursor."""
    cursor: str
    record: bytes = b""


class Subscriber:
    """It is handed live records, and reads from Kafka whatever came before them.

    One that falls behind has its queue emptied, and reads those records from Kafka too.
    """

    def __init__(self, outlet: "Outlet", key: bytes, topics: Sequence[str], cursor: Cursor) -> None:
        self._outlet, self._key, self.topics, self._cursor = outlet, key, topics, cursor
        self._queue: deque[tuple[Shelf, Message]] = deque()
        self._wake = asyncio.Event()
        resumed = {topic for topic, _ in cursor.next}
        cursor.next = {s: n for s, n in cursor.next.items() if s in outlet.next and s[0] in topics}
        for shelf in outlet.homes(key, topics):
            # A stream moves to another partition when its topic grows, and is new there.
            cursor.next.setdefault(shelf, 0 if shelf[0] in resumed else outlet.next[shelf])
        self._missed: dict[Shelf, int] = {}
        """Where the queue begins, on each shelf that has something before it."""
        self._fall_back()

    def hand(self, shelf: Shelf, message: Message) -> None:
        self._cursor.next.setdefault(shelf, offset_of(message))
        self._queue.append((shelf, message))
        if len(self._queue) > _MOST_QUEUED:
            self._fall_back()
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    async def items(self) -> AsyncIterator[Item]:
        cursor = self._cursor
        yield Item("cursor", str(cursor))
        while True:
            if self._missed:
                shelf, stop = next(iter(self._missed.items()))
                wish = Wish(self._key, cursor.next[shelf], stop)
                await self._outlet.past.read(shelf, wish)
                if wish.expired:
                    yield Item("expired", str(cursor))
                for message in wish.found:
                    if item := self._item(shelf, message):
                        yield item
                cursor.next[shelf] = wish.start
                if wish.start >= wish.stop and self._missed.get(shelf) == stop:
                    del self._missed[shelf]
            elif self._queue:
                if item := self._item(*self._queue.popleft()):
                    yield item
            else:
                self._wake.clear()
                await self._wake.wait()
                if not (self._queue or self._missed):
                    # Others' records have moved the partition on, and need not be read again.
                    cursor.next |= {shelf: self._outlet.next[shelf] for shelf in cursor.next}
                    yield Item("cursor", str(cursor))

    def _fall_back(self) -> None:
        self._queue.clear()
        reached = self._outlet.next
        self._missed = {
            s: reached[s]
            for s, at in self._cursor.next.items()
            if at != reached[s] or s in self._missed
        }

    def _item(self, shelf: Shelf, message: Message) -> Item | None:
        self._cursor.next[shelf] = offset_of(message) + 1
        record = decoded(message, _DECODERS[shelf[0]])
        if record is None or self._cursor.is_repeat(shelf, record):
            return None
        # White space in JSON is no part of its content, and a new line would end an event.
        text = (message.value() or b"").replace(b"\n", b" ").replace(b"\r", b" ")
        return Item(shelf[0].removesuffix("s"), str(self._cursor), text)


class Outlet:
    """Its thread only reads. All else happens on the event loop."""

    def __init__(self, kafka: Kafka, tokens: Tokens | None, fail: Callable[[str], None]) -> None:
        self._names = {kafka.topic(name): name for name in (*_DECODERS, "tokens")}
        self._tokens, self._token_topic = tokens, kafka.topic("tokens")
        self._subscribers: dict[bytes | None, set[Subscriber]] = {}
        wait_ms = fetch_wait_ms(kafka)
        self.past = Past(kafka, wait_ms)
        topics = {kafka.topic(name): 0 for name in _DECODERS}
        topics |= {self._token_topic: ALL} if tokens else {}
        self._tail = Tail(partial(Reader, kafka, wait_ms=wait_ms), topics, look_seconds=2)
        self.next: dict[Shelf, int] = self._reached()
        """The offsets before which every record has been handed out."""
        self._stopping = threading.Event()
        self._fail = fail
        deadline = time.monotonic() + TIMEOUT
        while not self._tail.reader.caught_up(self._token_topic):
            self._hand_out(self._tail.poll(0.1), self._reached())
            if time.monotonic() > deadline:
                raise TimeoutError(f"the broker did not answer a read of {self._token_topic}")

    @property
    def subscribers(self) -> int:
        return sum(map(len, self._subscribers.values()))

    def homes(self, key: bytes, topics: Sequence[str]) -> list[Shelf]:
        counts = Counter(topic for topic, _ in self.next if topic in topics)
        return [(topic, murmur2_partition(key, count)) for topic, count in counts.items()]

    def count(self, key: bytes) -> int:
        return len(self._subscribers.get(key, ()))

    @contextmanager
    def subscribe(self, key: bytes, topics: Sequence[str], cursor: Cursor) -> Iterator[Subscriber]:
        subscriber = Subscriber(self, key, topics, cursor)
        self._subscribers.setdefault(key, set()).add(subscriber)
        try:
            yield subscriber
        finally:
            self._subscribers[key].remove(subscriber)
            if not self._subscribers[key]:
                del self._subscribers[key]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, args=(loop,), name="gateway-live", daemon=True).start()
        reminding = asyncio.create_task(self._remind())
        yield
        reminding.cancel()
        self._stopping.set()
        self.past.close()

    async def _remind(self) -> None:
        """A quiet connection gets its cursor now and then, so that no proxy closes it."""
        while True:
            keys = list(self._subscribers)
            for second in range(QUIET_SECONDS * 10):
                await asyncio.sleep(0.1)
                for key in keys[second :: QUIET_SECONDS * 10]:
                    for subscriber in self._subscribers.get(key, ()):
                        subscriber.wake()

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        handed, reached = threading.Semaphore(2), self.next

        def hand_out(messages: list[Message], reached: dict[Shelf, int]) -> None:
            handed.release()
            self._hand_out(messages, reached)

        with closing(self._tail):
            while not self._stopping.is_set():
                try:
                    messages = self._tail.poll(0.1)
                except (OSError, UserError, KafkaException) as error:
                    self._fail(f"labels cannot be read: {error}")
                    return
                if self._tail.resets:
                    # Its producer, its cursors and its tokens are all of a log that is gone.
                    self._fail("the broker has lost its records: start the gateway again")
                    return
                if reached != (reached := self._reached()) or messages:
                    # The reader waits for the loop, so that nothing piles up between them.
                    handed.acquire()
                    with suppress(RuntimeError):
                        loop.call_soon_threadsafe(hand_out, messages, reached)

    def _reached(self) -> dict[Shelf, int]:
        topics = self._tail.next.items()
        return {(self._names[t], at): offset for t, each in topics for at, offset in each.items()}

    def _hand_out(self, messages: list[Message], reached: dict[Shelf, int]) -> None:
        self.next = self.next | {shelf: 0 for shelf in reached if shelf not in self.next}
        for message in messages:
            topic = message.topic() or ""
            if topic == self._token_topic and self._tokens:
                self._tokens.take(message)
            elif subscribers := self._subscribers.get(message.key()):
                shelf = self._names[topic], message.partition() or 0
                self.next[shelf] = offset_of(message) + 1
                for subscriber in subscribers:
                    if shelf[0] in subscriber.topics:
                        subscriber.hand(shelf, message)
        self.next = reached
