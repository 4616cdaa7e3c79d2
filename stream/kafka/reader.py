"""The one way to read Kafka outside the workers' group: find offsets, follow, or read a range."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Self, TypeVar

import msgspec
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from physiostream.model.errors import UserError
from physiostream.stream.kafka.settings import SESSION_SECONDS, Kafka, broker_errors

T = TypeVar("T")

TIMEOUT = 10.0
_BATCH = 2000


class Reader:
    """Topics go by their full names. A reader belongs to one thread, and commits only if told."""

    def __init__(self, kafka: Kafka, *, group: str | None = None, wait_ms: int = 2) -> None:
        """`wait_ms` is how long the broker may hold a fetch that finds nothing."""
        self._consumer = Consumer(
            kafka.config()
            | {
                "group.id": group or kafka.group,
                "session.timeout.ms": SESSION_SECONDS * 1000,
                "heartbeat.interval.ms": 1000,
                "enable.auto.commit": False,
                "auto.offset.reset": "earliest",
                "enable.partition.eof": True,
                "queued.min.messages": 8192,
                "queued.max.messages.kbytes": 8192,
                "fetch.wait.max.ms": wait_ms,
                "fetch.queue.backoff.ms": 10,
                # A full partition's start moves on, and after a longer pause it is gone again.
                "fetch.error.backoff.ms": 20,
            }
        )
        self._closed = self._joined = False
        self.following: dict[tuple[str, int], bool] = {}
        """The partitions that `poll` reads, and whether each has once been read to its end."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._consumer.close()

    def partitions(self, topic: str, timeout: float = TIMEOUT) -> list[int]:
        """Return a topic's partitions; none while it does not exist."""
        return self.survey(topic, timeout)[1]

    @broker_errors()
    def bounds(
        self, topic: str, partitions: Iterable[int], timeout: float = TIMEOUT
    ) -> dict[int, range]:
        """Return the offsets that each partition holds."""
        numbers, deadline = list(partitions), time.monotonic() + timeout

        def edge(which: int) -> list[int]:
            asked = [TopicPartition(topic, number, which) for number in numbers]
            found = self._consumer.offsets_for_times(asked, timeout)
            if error := next(filter(None, (place.error for place in found)), None):
                raise KafkaException(error)
            return [place.offset for place in found]

        while numbers:
            try:
                held = map(range, edge(OFFSET_BEGINNING), edge(OFFSET_END))
                return dict(zip(numbers, held, strict=True))
            except KafkaException:
                # A new partition, or one whose broker restarted, has no leader for a moment.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        return {}

    @broker_errors()
    def survey(self, topic: str, timeout: float) -> tuple[str | None, list[int]]:
        """Return the cluster's id, and `partitions`."""
        found = self._consumer.list_topics(topic, timeout)
        return found.cluster_id, sorted(found.topics[topic].partitions)

    @broker_errors()
    def since(self, topic: str, partition: int, moment: float) -> range:
        """Return the offsets from that time on; all of them, where the broker cannot tell."""
        held, asked = (
            self.held(topic, partition),
            TopicPartition(topic, partition, int(1000 * moment)),
        )
        (found,) = self._consumer.offsets_for_times([asked], TIMEOUT)
        return range(found.offset, held.stop) if found.offset in held else held

    def held(self, topic: str, partition: int) -> range:
        return self.bounds(topic, [partition])[partition]

    @broker_errors()
    def committed(self, topic: str, partition: int) -> int:
        """How far this reader's group is done with a partition."""
        (place,) = self._consumer.committed([TopicPartition(topic, partition)], TIMEOUT)
        return max(0, place.offset)

    def follow(self, topic: str, starts: Mapping[int, int]) -> None:
        """Have `poll` read these partitions too, each from its offset."""
        self._consumer.incremental_assign([TopicPartition(topic, *at) for at in starts.items()])
        self.following |= {(topic, partition): False for partition in starts}

    def drop(self, topic: str, *, keep: int | None = None) -> None:
        """Stop following a topic, but for the partition `keep`."""
        if places := [at for at in self.following if at[0] == topic and at[1] != keep]:
            self._consumer.incremental_unassign([TopicPartition(*place) for place in places])
            for place in places:
                del self.following[place]

    def caught_up(self, topic: str) -> bool:
        return all(done for (of, _), done in self.following.items() if of == topic)

    def join(self, topic: str) -> None:
        """Have `poll` read this reader's share of a topic, as a member of its group."""
        self._consumer.subscribe([topic])
        self._joined = True

    @broker_errors()
    def commit(self, messages: Iterable[Message]) -> None:
        ends = {(m.topic() or "", m.partition() or 0): offset_of(m) + 1 for m in messages}
        offsets = [TopicPartition(*place, end) for place, end in ends.items()]
        self._consumer.commit(offsets=offsets, asynchronous=True)

    def poll(self, timeout: float) -> list[Message]:
        """Return the records at hand, waiting up to `timeout` seconds for the first."""
        first = self._consumer.poll(timeout)
        records = []
        for message in () if first is None else (first, *self._consumer.consume(_BATCH, 0)):
            if (error := message.error()) is None:
                records.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                if (place := (message.topic() or "", message.partition() or 0)) in self.following:
                    self.following[place] = True
            elif error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED and not self._joined:
                # The library looks for a group's coordinator even when it needs none.
                continue
            elif error.fatal() or "AUTHORIZATION" in error.name():
                # The library itself retries after any other error.
                raise UserError(f"cannot read {message.topic() or 'Kafka'}: {error.str()}")
        return records

    def read(self, topic: str, partition: int, offsets: range) -> Iterator[Message]:
        """Yield a range of one partition's records. Nothing else may be followed meanwhile."""
        if not offsets:
            return
        self.follow(topic, {partition: offsets.start})
        try:
            deadline = time.monotonic() + TIMEOUT
            while not self.caught_up(topic):
                for message in self.poll(0.1):
                    if offset_of(message) < offsets.stop:
                        yield message
                    if offset_of(message) >= offsets[-1]:
                        return
                    deadline = time.monotonic() + TIMEOUT
                if time.monotonic() > deadline:
                    raise TimeoutError(
                        f"the broker did not answer a read of {topic} in {TIMEOUT:g} s"
                    )
        finally:
            self.drop(topic)

    def compacted(self, topic: str, prefix: bytes) -> dict[tuple[bytes, int], Message]:
        """Return the last record of each key that begins so, by key and partition."""
        return {
            (key, partition): message
            for partition, held in self.bounds(topic, self.partitions(topic)).items()
            for message in self.read(topic, partition, held)
            if (key := message.key() or b"").startswith(prefix)
        }

    def latest(self, topic: str, partition: int, key: bytes, most: int) -> list[Message]:
        """Return some of a key's last records, if it has any among the partition's last `most`."""
        held, step = self.held(topic, partition)[-most:], 64
        while held:
            if found := [m for m in self.read(topic, partition, held[-step:]) if m.key() == key]:
                return found
            held, step = held[:-step], 4 * step
        return []


def time_of(message: Message) -> float:
    return message.timestamp()[1] / 1000


def offset_of(message: Message) -> int:
    return message.offset() or 0


def decoded(
    message: Message, decoder: "msgspec.json.Decoder[T] | msgspec.msgpack.Decoder[T]"
) -> T | None:
    """Return None for a record that is not of the decoder's type."""
    try:
        return decoder.decode(message.value() or b"")
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
