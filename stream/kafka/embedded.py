"""The embedded broker: librdkafka's in-memory cluster, which speaks Kafka's protocol."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from confluent_kafka import Producer

from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.kafka.reader import Reader, offset_of
from physiostream.stream.kafka.settings import QUIET, Kafka
from physiostream.stream.kafka.writer import Writer

log = logging.getLogger(__name__)

# The broker drops a partition's oldest records past 5 MiB. The rest is room for other senders.
_SAFE_BYTES = 3_800_000
_CHECK_BYTES = 200_000
_RECORD_OVERHEAD = 72


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Run a broker on a free loopback port; yield its `HOST:PORT`."""
    host = Producer({"test.mock.num.brokers": 1, "logger": QUIET})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    try:
        yield f"{broker.host}:{broker.port}"
    finally:
        del host


def fetch_wait_ms(kafka: Kafka) -> int:
    """The embedded broker sits out a fetch's whole wait, even when a record arrives."""
    return 5 if kafka.embedded else 100


@dataclass
class _Backlog:
    """One partition's records that no worker has committed yet."""

    records: deque[tuple[int, int]] = field(default_factory=deque)
    size: int = 0
    counted: int = 0
    allowance: int = 0


class Pacer:
    """Holds a sender back before the embedded broker would drop chunks that are still needed."""

    def __init__(self, kafka: Kafka, writer: Writer) -> None:
        self._writer, self._reader = writer, Reader(kafka)
        self._partitions: dict[str, int] = {}
        self._backlogs: dict[tuple[str, int], _Backlog] = defaultdict(_Backlog)

    def close(self) -> None:
        self._reader.close()

    def make_room(self, topic: str, key: bytes, size: int) -> None:
        """Return when a record of `size` bytes fits into the key's partition."""
        if topic not in self._partitions:
            self._partitions[topic] = self._writer.partitions(topic)
        partition = murmur2_partition(key, self._partitions[topic])
        backlog = self._backlogs[topic, partition]
        size += len(key) + _RECORD_OVERHEAD
        if size > backlog.allowance:
            self._writer.flush()
            complain_at = time.monotonic() + 5
            while self._measure(topic, partition, backlog) + size > _SAFE_BYTES:
                if time.monotonic() > complain_at:
                    log.warning(
                        "Waiting for a worker: the embedded broker holds only 5 MB a partition, "
                        "and would drop unread chunks. Is `physiostream worker` running?"
                    )
                    complain_at += 60
                time.sleep(0.01)
            backlog.allowance = _CHECK_BYTES
        backlog.allowance -= size

    def _measure(self, topic: str, partition: int, backlog: _Backlog) -> int:
        """Count every sender's uncommitted bytes, by reading what is new."""
        committed = self._reader.committed(topic, partition)
        held = self._reader.held(topic, partition)
        start, backlog.counted = max(held.start, committed, backlog.counted), held.stop
        for message in self._reader.read(topic, partition, range(start, held.stop)):
            size = len(message) + len(message.key() or b"") + _RECORD_OVERHEAD
            backlog.records.append((offset_of(message), size))
            backlog.size += size
        while backlog.records and backlog.records[0][0] < committed:
            backlog.size -= backlog.records.popleft()[1]
        return backlog.size
