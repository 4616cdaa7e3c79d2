"""The threads that read Kafka: one for the ward, and one for each stream that someone watches."""

import logging
import threading
import time
from contextlib import suppress

import msgspec
from confluent_kafka import Message

from physiostream.model.errors import UserError
from physiostream.model.task import DEFAULT_TASKS, load_task, shipped_tasks
from physiostream.stream.kafka.hashing import crc32_partition, murmur2_partition
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.chunk import decode_chunk
from physiostream.stream.messages.records import VERSION, Correction, Label, Rejection
from physiostream.web.monitor.history import History, names_in_chunks
from physiostream.web.monitor.tail import Tail, decoded, published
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

log = logging.getLogger(__name__)

_labels = msgspec.json.Decoder(Label)
_corrections = msgspec.json.Decoder(Correction)
_rejections = msgspec.json.Decoder(Rejection)


class WardFollower(threading.Thread):
    """Keeps `ward` up to date with `labels`."""

    def __init__(self, kafka: Kafka) -> None:
        super().__init__(name="monitor-ward", daemon=True)
        self._kafka = kafka
        self.ward = Ward()
        self.connected = True
        self.loading = True
        self.stopping = threading.Event()

    def run(self) -> None:
        with Tail(self._kafka) as tail:
            while not self.stopping.is_set():
                partitions = tail.partitions("labels")
                if self.connected != (partitions is not None):
                    self.connected = not self.connected
                    log.warning("Monitor: broker %s", "is back" if self.connected else "lost")
                tail.follow("labels", partitions or (), back=WARD_BACK)
                until = time.monotonic() + (REFRESH_SECONDS if partitions else 0.2)
                while time.monotonic() < until and not self.stopping.is_set():
                    self.ward.add(
                        (label, published(message), message.partition() or 0)
                        for message in tail.poll()
                        if (label := _label(message))
                    )
                    self.loading = not tail.caught_up("labels")
                self.ward.forget(time.time())


class Watch(threading.Thread):
    """Fills `history` for one stream and task, and ends when no page has asked for a while."""

    def __init__(self, kafka: Kafka, row: Row) -> None:
        super().__init__(name="monitor-watch", daemon=True)
        stream, task = row.label.stream, row.label.task
        known = load_task(task) if task in shipped_tasks() else None
        self.history = History(task, known)
        self.lock = threading.Lock()
        """Guards `history`."""
        self.row = row
        self.loading = True
        self.stopping = threading.Event()
        self.asked = time.monotonic()
        self._kafka, self._stream, self._key = kafka, stream, stream.encode()
        topics = (known.topic,) if known else DEFAULT_TASKS
        self._chunk_topics = {kafka.topic(topic): topic for topic in topics}
        self._partitions: dict[str, list[int]] = {}
        self._heard: float | None = None
        """When one of the stream's chunks last came."""
        self._guessed = False
        self._largest = 1

    def run(self) -> None:
        with Tail(self._kafka) as tail:
            refresh = 0.0
            while not self.stopping.is_set() and time.monotonic() - self.asked < WATCH_IDLE_SECONDS:
                if time.monotonic() > refresh:
                    self._refresh(tail)
                    refresh = time.monotonic() + REFRESH_SECONDS
                messages = tail.poll()
                with self.lock:
                    self._take(tail, messages)
                topics = self._chunk_topics.values()
                if not (self._heard or self._guessed) and all(map(tail.caught_up, topics)):
                    self._guess(tail)
                self.loading &= not all(map(tail.caught_up, ("labels", *topics)))
            self.stopping.set()
        with self.lock:
            self.history.forget_chunks()

    def _refresh(self, tail: Tail) -> None:
        tail.follow("labels", [self.row.partition], back=LABELS_BACK)
        for topic in ("feedback", "rejected", *self._chunk_topics.values()):
            if (partitions := tail.partitions(topic)) is None:
                return
            self._partitions[topic] = partitions
            if topic not in DEFAULT_TASKS:
                tail.follow(topic, partitions, back=FEEDBACK_BACK)
            elif self._searching():
                # A producer may choose its partition any way it likes, so listen to them all.
                tail.follow(topic, partitions, back=0 if self._heard else SEARCH_BACK)

    def _guess(self, tail: Tail) -> None:
        """Look further back where Java's and librdkafka's producers would have put the key."""
        self._guessed = True
        for topic in self._chunk_topics.values():
            if partitions := self._partitions.get(topic):
                tail.drop(topic)
                count = len(partitions)
                likely = {murmur2_partition(self._key, count), crc32_partition(self._key, count)}
                tail.follow(topic, likely, back=self._depth())
                tail.follow(topic, partitions, back=SEARCH_BACK)

    def _searching(self) -> bool:
        return self._heard is None or time.monotonic() - self._heard > SEARCH_AGAIN_SECONDS

    def _depth(self) -> int:
        return min(CHUNKS_BACK, CHUNKS_BACK_BYTES // self._largest)

    def _take(self, tail: Tail, messages: list[Message]) -> None:
        rewound = False
        for message in messages:
            topic, ours = message.topic() or "", message.key() == self._key
            if topic in self._chunk_topics:
                if self._heard is None:
                    self._largest = max(self._largest, len(message))
                if ours and not rewound:
                    rewound = self._take_chunk(tail, self._chunk_topics[topic], message)
            elif topic == self._kafka.topic("rejected"):
                self._take_rejection(message)
            elif ours and topic == self._kafka.topic("labels"):
                if label := _label(message):
                    self.history.add_label(label)
            elif ours and (correction := decoded(message, _corrections)):
                place = message.partition() or 0, message.offset() or 0
                self.history.add_correction(place, published(message), correction)

    def _take_chunk(self, tail: Tail, topic: str, message: Message) -> bool:
        """Return whether reading went back to fetch the stream's earlier chunks."""
        with suppress(UserError):
            chunk = decode_chunk(message.value() or b"")
            partition, first = message.partition() or 0, self._heard is None
            # An earlier recording may have come from another client, by another partition.
            earlier = first and chunk.recording not in names_in_chunks(self.row.label)
            if earlier or not self.history.wants(chunk, topic):
                return False
            if self._searching():
                for other in self._chunk_topics.values():
                    tail.drop(other, keep=None if first or other != topic else partition)
            self._heard = time.monotonic()
            if first:
                tail.follow(topic, [partition], back=self._depth())
                return True
            self.history.add_chunk(chunk)
        return False

    def _take_rejection(self, message: Message) -> None:
        refusal = decoded(message, _rejections)
        wanted = self._stream, self._kafka.topic("feedback")
        if refusal and (refusal.stream, refusal.topic) == wanted:
            self.history.add_refusal((refusal.partition, refusal.offset), refusal.reason)


def _label(message: Message) -> Label | None:
    label = decoded(message, _labels)
    return label if label and label.version == VERSION else None
