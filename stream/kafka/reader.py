"""Reading partitions by offset, outside any consumer group."""

import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from physiostream.stream.kafka.settings import Kafka, broker_errors

TIMEOUT = 10.0


def open_consumer(kafka: Kafka, **overrides: Any) -> Consumer:
    """A consumer that commits nothing by itself. Names in `overrides` have `_` for `.`."""
    config = {
        "group.id": kafka.group,
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 10,
        "fetch.queue.backoff.ms": 10,
        # A full partition's start moves on, and after a longer pause it would be gone each time.
        "fetch.error.backoff.ms": 20,
    }
    named = {name.replace("_", "."): value for name, value in overrides.items()}
    return Consumer(kafka.config() | config | named)


@broker_errors()
def bounds(consumer: Consumer, topic: str, partition: int) -> tuple[int, int]:
    """The first offset that a partition holds, and the one after its last."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            low, high = consumer.get_watermark_offsets(TopicPartition(topic, partition), TIMEOUT)
            return low, high
        except KafkaException:
            # A new partition, or one whose broker restarted, is without a leader for a moment.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Reader:
    """One thread's way to look things up in the log."""

    def __init__(self, kafka: Kafka, *, group: str | None = None) -> None:
        self._consumer = open_consumer(
            kafka,
            group_id=group or kafka.group,
            enable_partition_eof=True,
            queued_min_messages=8192,
            fetch_wait_max_ms=2,
        )

    def close(self) -> None:
        self._consumer.close()

    def bounds(self, topic: str, partition: int) -> tuple[int, int]:
        return bounds(self._consumer, topic, partition)

    @broker_errors()
    def committed(self, topic: str, partition: int) -> int:
        """How far the workers are done with a partition."""
        (place,) = self._consumer.committed([TopicPartition(topic, partition)], TIMEOUT)
        return max(0, place.offset)

    def read(self, topic: str, partition: int, start: int, stop: int) -> Iterator[Message]:
        """Yield the records with offsets from `start` up to `stop`."""
        if start >= stop:
            return
        self._consumer.assign([TopicPartition(topic, partition, start)])
        try:
            deadline = time.monotonic() + TIMEOUT
            while time.monotonic() < deadline:
                for message in self._consumer.consume(1000, 0.002):
                    if error := message.error():
                        if error.code() == KafkaError._PARTITION_EOF:
                            return
                        raise ConnectionError(f"cannot read {topic}: {error.str()}")
                    if offset_of(message) < stop:
                        yield message
                    if offset_of(message) >= stop - 1:
                        return
                    deadline = time.monotonic() + TIMEOUT
            raise TimeoutError(f"the broker did not answer a read of {topic} in {TIMEOUT:g} s")
        finally:
            self._consumer.unassign()


def offset_of(message: Message) -> int:
    return message.offset() or 0
