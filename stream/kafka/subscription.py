"""Following a topic of labels, events or rejections."""

import logging
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Generic, Self, TypeVar

import msgspec
from confluent_kafka import Message

from physiostream.stream.kafka.reader import TIMEOUT, Reader, decoded, offset_of
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.chunk import check_version
from physiostream.stream.messages.records import VERSION, Event, Label, Rejection

log = logging.getLogger(__name__)

Record = TypeVar("Record", Label, Event, Rejection)
_REMEMBERED = 500_000
_COUNT_SECONDS = 5


class Repeats:
    """Recognises records seen before. First copies come in order, so a high mark is enough."""

    def __init__(self) -> None:
        self._marks: OrderedDict[Hashable, tuple[int, float | None]] = OrderedDict()

    def is_repeat(self, record: Label | Event | Rejection, partition: int = 0) -> bool:
        """Only a partition keeps order, and a stream moves to another when its topic grows."""
        if isinstance(record, Rejection):
            # Rejections of one partition are spread over several, so they keep no order.
            key: Hashable = record.topic, record.partition, record.offset, record.reason
            number, moment = 0, record.time
        else:
            key = partition, record.stream, record.recording, record.task
            number, moment = record.window, record.time
            if isinstance(record, Label):
                number += record.windows - 1
        last, last_moment = self._marks.get(key, (-1, None))
        # A later time under an earlier number is a new recording that took an old name.
        reused = moment is not None and last_moment is not None and moment > last_moment + 1
        if number <= last and not reused:
            return True
        self._marks[key] = number, moment
        self._marks.move_to_end(key)
        if len(self._marks) > _REMEMBERED:
            self._marks.popitem(last=False)
        return False


class Subscription(Generic[Record]):
    """Records without repeats. It misses none that is published after it was made."""

    def __init__(
        self,
        kafka: Kafka,
        topic: str,
        kind: type[Record],
        *,
        stream: str | None,
        from_beginning: bool,
        idle_exit: float | None,
        fetch_wait_ms: int,
    ) -> None:
        self._topic, self._idle_exit = topic, idle_exit
        self._key = None if stream is None else stream.encode()
        self._decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(kind)
        self._repeats = Repeats()
        self._reader = reader = Reader(kafka, wait_ms=fetch_wait_ms, creates=True)
        bounds = reader.bounds(topic, reader.partitions(topic)).items()
        self._next = {at: held.start if from_beginning else held.stop for at, held in bounds}
        reader.follow(topic, self._next)
        self._counted = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Record]:
        for batch in self.batches():
            yield from batch

    def batches(self) -> Iterator[list[Record]]:
        """Yield records as they come; stop after `idle_exit` seconds without one."""
        heard = time.monotonic()
        while True:
            if records := self.poll(min(0.2, self._idle_exit or 0.2)):
                yield records
                heard = time.monotonic()
            elif self._idle_exit is not None and time.monotonic() - heard >= self._idle_exit:
                return

    def so_far(self) -> Iterator[Record]:
        """Yield the records that were published before this call, and then stop."""
        bounds = self._reader.bounds(self._topic, self._next)
        heard, reached = time.monotonic(), dict(self._next)
        while any(self._next[at] < held.stop for at, held in bounds.items()):
            yield from filter(None, map(self._take, self._reader.poll(0.1)))
            if reached != self._next:
                heard, reached = time.monotonic(), dict(self._next)
            elif time.monotonic() - heard > TIMEOUT:
                raise TimeoutError(f"the broker did not answer a read of {self._topic}")

    def poll(self, timeout: float) -> list[Record]:
        """Return the records at hand, waiting up to `timeout` seconds for the first."""
        deadline = time.monotonic() + timeout
        while True:
            self._follow_new_partitions()
            messages = self._reader.poll(min(1, max(0, deadline - time.monotonic())))
            records = [record for message in messages if (record := self._take(message))]
            if records or not (messages or time.monotonic() < deadline):
                return records

    def close(self) -> None:
        self._reader.close()

    def _follow_new_partitions(self) -> None:
        if time.monotonic() - self._counted > _COUNT_SECONDS:
            with suppress(ConnectionError):
                new = dict.fromkeys(self._reader.partitions(self._topic, 1) - self._next.keys(), 0)
                self._reader.follow(self._topic, new)
                self._next |= new
            self._counted = time.monotonic()

    def _take(self, message: Message) -> Record | None:
        partition, offset = message.partition() or 0, offset_of(message)
        if (missed := offset - self._next[partition]) > 0:
            log.warning("The broker dropped %d records of %s unread", missed, self._topic)
        self._next[partition] = offset + 1
        if self._key is not None and message.key() != self._key:
            return None
        if (record := decoded(message, self._decoder)) is None:
            log.warning("Skipped offset %d of %s: no worker wrote it", offset, self._topic)
            return None
        check_version("record", record.version, VERSION)
        return None if self._repeats.is_repeat(record, partition) else record
