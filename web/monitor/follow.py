"""The threads that read Kafka: one for the ward, and one for each stream that someone watches."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from confluent_kafka import Message

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.kafka.hashing import usual_partitions
from physiostream.stream.kafka.reader import Reader, decoded, offset_of, time_of
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.chunk import decode_chunk
from physiostream.stream.messages.records import VERSION, Correction, Label, Rejection
from physiostream.stream.signals.kinds import kinds
from physiostream.web.monitor.view import StreamView, names_in_chunks
from physiostream.web.monitor.ward import Row, Ward

REFRESH_SECONDS = 2.0
WATCH_IDLE_SECONDS = 10.0
SEARCH_AGAIN_SECONDS = 15.0

# How far back to read, in records of a partition.
WARD_BACK = 50_000
LABELS_BACK = 1_000_000
FEEDBACK_BACK = 100_000
CHUNKS_BACK = 200_000
CHUNKS_BACK_BYTES = 64 << 20
SEARCH_BACK = 8

_FETCH_WAIT_MS = 50

log = logging.getLogger(__name__)

_labels = msgspec.json.Decoder(Label)
_corrections = msgspec.json.Decoder(Correction)
_rejections = msgspec.json.Decoder(Rejection)


class WardFollower(threading.Thread):
    """Keeps `ward` up to date with `labels`."""

    def __init__(self, kafka: Kafka, ward: Ward) -> None:
        super().__init__(name="monitor-ward", daemon=True)
        self._kafka = kafka
        self.ward = ward
        self.connected = True
        self.loading = True
        self.stopping = threading.Event()

    def run(self) -> None:
        topic = self._kafka.topic("labels")
        with Reader(self._kafka, wait_ms=_FETCH_WAIT_MS) as reader:
            while not self.stopping.is_set():
                partitions = _partitions(reader, topic)
                if self.connected != (partitions is not None):
                    self.connected = not self.connected
                    log.warning("Monitor: broker %s", "is back" if self.connected else "lost")
                _follow(reader, topic, partitions or (), back=WARD_BACK)
                until = time.monotonic() + (REFRESH_SECONDS if partitions else 0.2)
                while time.monotonic() < until and not self.stopping.is_set():
                    self.ward.add(
                        (label, _published(message), message.partition() or 0)
                        for message in reader.poll(0.1)
                        if (label := _label(message))
                    )
                    self.loading = not reader.caught_up(topic)
                self.ward.forget(time.time())


class Watch(threading.Thread):
    """Fills `view` for one stream and task, and ends when no page has asked for a while."""

    def __init__(self, kafka: Kafka, row: Row, task: Task | None) -> None:
        super().__init__(name="monitor-watch", daemon=True)
        stream = row.label.stream
        self.view = StreamView(row.label.task, task)
        self.lock = threading.Lock()
        """Guards `view`."""
        self.row = row
        self.loading = True
        self.stopping = threading.Event()
        self.asked = time.monotonic()
        self._kafka, self._stream, self._key = kafka, stream, stream.encode()
        self._chunk_topics = {kafka.topic(n): n for n in ((task.topic,) if task else kinds())}
        self._partitions: dict[str, list[int]] = {}
        self._heard: float | None = None
        """When one of the stream's chunks last came."""
        self._guessed = False
        self._largest = 1

    def run(self) -> None:
        with Reader(self._kafka, wait_ms=_FETCH_WAIT_MS) as reader:
            refresh, topics = 0.0, self._chunk_topics
            while not self.stopping.is_set() and time.monotonic() - self.asked < WATCH_IDLE_SECONDS:
                if time.monotonic() > refresh:
                    self._refresh(reader)
                    refresh = time.monotonic() + REFRESH_SECONDS
                messages = reader.poll(0.1)
                with self.lock:
                    self._take(reader, messages)
                if not (self._heard or self._guessed) and all(map(reader.caught_up, topics)):
                    self._guess(reader)
                self.loading &= not all(
                    map(reader.caught_up, (self._kafka.topic("labels"), *topics))
                )
            self.stopping.set()
        with self.lock:
            self.view.forget_chunks()

    def _refresh(self, reader: Reader) -> None:
        _follow(reader, self._kafka.topic("labels"), [self.row.partition], back=LABELS_BACK)
        for topic in (*map(self._kafka.topic, ("feedback", "rejected")), *self._chunk_topics):
            if (partitions := _partitions(reader, topic)) is None:
                return
            self._partitions[topic] = partitions
            if topic not in self._chunk_topics:
                _follow(reader, topic, partitions, back=FEEDBACK_BACK)
            elif self._searching():
                # A producer may choose its partition any way it likes, so listen to them all.
                _follow(reader, topic, partitions, back=0 if self._heard else SEARCH_BACK)

    def _guess(self, reader: Reader) -> None:
        """Look further back where Java's and librdkafka's producers would have put the key."""
        self._guessed = True
        for topic in self._chunk_topics:
            if partitions := self._partitions.get(topic):
                reader.drop(topic)
                _follow(
                    reader, topic, usual_partitions(self._key, len(partitions)), back=self._depth()
                )
                _follow(reader, topic, partitions, back=SEARCH_BACK)

    def _searching(self) -> bool:
        return self._heard is None or time.monotonic() - self._heard > SEARCH_AGAIN_SECONDS

    def _depth(self) -> int:
        return min(CHUNKS_BACK, CHUNKS_BACK_BYTES // self._largest)

    def _take(self, reader: Reader, messages: list[Message]) -> None:
        rewound = False
        for message in messages:
            topic, ours = message.topic() or "", message.key() == self._key
            if topic in self._chunk_topics:
                if self._heard is None:
                    self._largest = max(self._largest, len(message))
                if ours and not rewound:
                    rewound = self._take_chunk(reader, topic, message)
            elif topic == self._kafka.topic("rejected"):
                self._take_rejection(message)
            elif ours and topic == self._kafka.topic("labels"):
                if label := _label(message):
                    self.view.add_label(label)
            elif ours and (correction := decoded(message, _corrections)):
                place = message.partition() or 0, offset_of(message)
                self.view.add_correction(place, _published(message), correction)

    def _take_chunk(self, reader: Reader, topic: str, message: Message) -> bool:
        """Return whether reading went back to fetch the stream's earlier chunks."""
        with suppress(UserError):
            chunk = decode_chunk(message.value() or b"")
            partition, first = message.partition() or 0, self._heard is None
            # An earlier recording may have come from another client, by another partition.
            earlier = first and chunk.recording not in names_in_chunks(self.row.label)
            if earlier or not self.view.wants(chunk, self._chunk_topics[topic]):
                return False
            if self._searching():
                for other in self._chunk_topics:
                    reader.drop(other, keep=None if first or other != topic else partition)
            self._heard = time.monotonic()
            if first:
                _follow(reader, topic, [partition], back=self._depth())
                return True
            self.view.add_chunk(chunk)
        return False

    def _take_rejection(self, message: Message) -> None:
        refusal = decoded(message, _rejections)
        wanted = self._stream, self._kafka.topic("feedback")
        if refusal and (refusal.stream, refusal.topic) == wanted:
            self.view.add_refusal((refusal.partition, refusal.offset), refusal.reason)


def _label(message: Message) -> Label | None:
    label = decoded(message, _labels)
    return label if label and label.version == VERSION else None


def _partitions(reader: Reader, topic: str) -> list[int] | None:
    """Return None when the broker does not answer."""
    with suppress(ConnectionError):
        return reader.partitions(topic, REFRESH_SECONDS)
    return None


def _follow(reader: Reader, topic: str, partitions: Iterable[int], *, back: int) -> None:
    """Start `back` records before the end of each partition that is not yet followed.

    If the broker does not answer, that is left to the next call.
    """
    new = [number for number in partitions if (topic, number) not in reader.following]
    with suppress(ConnectionError):
        for number, held in reader.bounds(topic, new, REFRESH_SECONDS).items():
            # Where deleting has begun, the oldest records may be gone before they are fetched.
            safe = held.start and held.start + len(held) // 20
            reader.follow(topic, {number: max(held.stop - back, safe)})


def _published(message: Message) -> float:
    """A producer's clock that runs ahead must not keep a silent stream fresh."""
    now, stamp = time.time(), time_of(message)
    return min(now, stamp) if stamp > 0 else now
