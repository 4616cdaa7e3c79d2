"""Reads partitions with no consumer group, so the monitor commits nothing and upsets no worker."""

import time
from collections.abc import Iterable
from typing import Self, TypeVar

import msgspec
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from physiostream.stream.kafka.reader import open_consumer
from physiostream.stream.kafka.settings import Kafka

T = TypeVar("T")

_METADATA_SECONDS = 2.0
_BATCH = 2000


class Tail:
    """Follows partitions by the short names of their topics. Belongs to one thread."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._following: dict[tuple[str, int], bool] = {}
        """Whether each partition has been read to its end."""
        self._consumer = open_consumer(
            kafka, enable_partition_eof=True, fetch_wait_max_ms=50, queued_max_messages_kbytes=8192
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def partitions(self, topic: str) -> list[int] | None:
        """Empty while the topic does not exist; None when the broker does not answer."""
        name = self._kafka.topic(topic)
        try:
            return list(self._consumer.list_topics(name, _METADATA_SECONDS).topics[name].partitions)
        except KafkaException:
            return None

    def follow(self, topic: str, partitions: Iterable[int], *, back: int) -> None:
        """Start `back` records before the end of each partition that is not yet followed.

        One that the broker does not answer for is left to the next call.
        """
        name = self._kafka.topic(topic)
        if not (new := [number for number in partitions if (name, number) not in self._following]):
            return
        # librdkafka's own OFFSET_TAIL can loop for ever once the log's start has been deleted.
        lows, ends = (self._offsets(name, new, edge) for edge in (OFFSET_BEGINNING, OFFSET_END))
        for number in lows.keys() & ends.keys():
            low, end = lows[number], ends[number]
            # Where deleting has begun, the oldest records may be gone before they are fetched.
            start = max(end - back, low and low + (end - low) // 20)
            self._consumer.incremental_assign([TopicPartition(name, number, start)])
            self._following[name, number] = False

    def _offsets(self, name: str, partitions: list[int], edge: int) -> dict[int, int]:
        asked = [TopicPartition(name, number, edge) for number in partitions]
        try:
            found = self._consumer.offsets_for_times(asked, _METADATA_SECONDS)
        except KafkaException:
            return {}
        return {at.partition: at.offset for at in found if not at.error and at.offset >= 0}

    def drop(self, topic: str, *, keep: int | None = None) -> None:
        name = self._kafka.topic(topic)
        if places := [at for at in self._following if at[0] == name and at[1] != keep]:
            self._consumer.incremental_unassign([TopicPartition(*place) for place in places])
            for place in places:
                del self._following[place]

    def caught_up(self, topic: str) -> bool:
        name = self._kafka.topic(topic)
        return all(done for (of, _), done in self._following.items() if of == name)

    def poll(self) -> list[Message]:
        records = []
        for message in self._consumer.consume(_BATCH, 0.1):
            if (error := message.error()) is None:
                records.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                place = message.topic() or "", message.partition() or 0
                if place in self._following:
                    self._following[place] = True
        return records


def decoded(message: Message, decoder: msgspec.json.Decoder[T]) -> T | None:
    """None for a record that is not of the decoder's type."""
    try:
        return decoder.decode(message.value() or b"")
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def published(message: Message) -> float:
    """A producer's clock that runs ahead must not keep a silent stream fresh."""
    now, milliseconds = time.time(), message.timestamp()[1]
    return min(now, milliseconds / 1000) if milliseconds > 0 else now
