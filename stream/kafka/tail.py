"""Following whole topics: as they gain partitions, and when the broker comes back empty."""

import logging
import time
from collections.abc import Callable, Mapping

from confluent_kafka import Message

from physiostream.stream.kafka.reader import TIMEOUT, Reader, offset_of

log = logging.getLogger(__name__)

ALL = 2**62
_NEVER_COMPACTED = ("labels", "events", "rejected")


class Tail:
    def __init__(
        self, connect: Callable[[], Reader], back: Mapping[str, int], *, look_seconds: float = 5
    ) -> None:
        """Follow each topic from so many records before the end of each partition."""
        self._connect, self._look_seconds = connect, look_seconds
        self.reader, self.connected = connect(), True
        self.next: dict[str, dict[int, int]] = {}
        """For each topic and partition, the offset that comes next."""
        self.resets = 0
        """How often a log has begun anew."""
        for topic, records in back.items():
            self._cluster, partitions = self.reader.survey(topic, TIMEOUT)
            bounds = self.reader.bounds(topic, partitions).items()
            self.next[topic] = {at: max(held.start, held.stop - records) for at, held in bounds}
            self.reader.follow(topic, self.next[topic])
        self._looked = time.monotonic()

    @property
    def caught_up(self) -> bool:
        return all(self.reader.following.values())

    def close(self) -> None:
        self.reader.close()

    def poll(self, timeout: float) -> list[Message]:
        if time.monotonic() - self._looked > self._look_seconds:
            try:
                self._look()
                self.connected = True
            except ConnectionError:
                self.connected = False
            self._looked = time.monotonic()
        messages = self.reader.poll(timeout)
        for message in messages:
            reached, partition = self.next[message.topic() or ""], message.partition() or 0
            offset = offset_of(message)
            if offset != reached[partition]:
                self._note_jump(message.topic() or "", offset - reached[partition])
            reached[partition] = offset + 1
        return messages

    def _note_jump(self, topic: str, records: int) -> None:
        if records < 0:
            self.resets += 1
        elif topic.endswith(_NEVER_COMPACTED):
            log.warning("The broker dropped %d records of %s unread", records, topic)

    def _look(self) -> None:
        found = {topic: self.reader.survey(topic, 2) for topic in self.next}
        cluster = next(iter(found.values()))[0]
        if not self.connected or cluster != self._cluster:
            self._start_over(cluster)
        for topic, (_, partitions) in found.items():
            new = dict.fromkeys(partitions - self.next[topic].keys(), 0)
            self.reader.follow(topic, new)
            self.next[topic] |= new

    def _start_over(self, cluster: str | None) -> None:
        """A client that has known another log waits for ever for leaders as new as that one's."""
        reader, starts = self._connect(), {}
        try:
            for topic, reached in self.next.items():
                bounds = reader.bounds(topic, reader.partitions(topic, 2), 2).items()
                kept = reached if cluster == self._cluster else {}
                starts[topic] = {
                    at: n if (n := kept.get(at, 0)) <= held.stop else 0 for at, held in bounds
                }
                reader.follow(topic, starts[topic])
        except ConnectionError:
            reader.close()
            raise
        self.reader.close()
        self.resets += any(starts[t].get(at) != n for t in starts for at, n in self.next[t].items())
        self.reader, self.next, self._cluster = reader, starts, cluster
