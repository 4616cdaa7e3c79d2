"""Following whole topics, also as they gain partitions."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from confluent_kafka import Message

from physiostream.stream.kafka.reader import Reader, offset_of

log = logging.getLogger(__name__)

_COUNT_SECONDS = 5


class Tail:
    def __init__(self, reader: Reader, from_beginning: Mapping[str, bool]) -> None:
        """Follow each of these topics from its first record, or else from its end."""
        self.reader, self._counted = reader, time.monotonic()
        self.next: dict[str, dict[int, int]] = {}
        """For each topic and partition, the offset that comes next."""
        for topic, past in from_beginning.items():
            bounds = reader.bounds(topic, reader.partitions(topic)).items()
            self.next[topic] = {at: held.start if past else held.stop for at, held in bounds}
            reader.follow(topic, self.next[topic])

    def poll(self, timeout: float) -> list[Message]:
        if time.monotonic() - self._counted > _COUNT_SECONDS:
            self._follow_new_partitions()
        messages = self.reader.poll(timeout)
        for message in messages:
            topic, partition, offset = (
                message.topic() or "",
                message.partition() or 0,
                offset_of(message),
            )
            if (missed := offset - self.next[topic][partition]) > 0:
                log.warning("The broker dropped %d records of %s unread", missed, topic)
            self.next[topic][partition] = offset + 1
        return messages

    def _follow_new_partitions(self) -> None:
        with suppress(ConnectionError):
            for topic, known in self.next.items():
                new = dict.fromkeys(self.reader.partitions(topic, 1) - known.keys(), 0)
                self.reader.follow(topic, new)
                known |= new
        self._counted = time.monotonic()
