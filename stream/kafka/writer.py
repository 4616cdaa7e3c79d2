"""A producer that keeps order and never loses a record silently."""

from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from physiostream.model.errors import UserError
from physiostream.stream.kafka.settings import Kafka, broker_errors
from physiostream.stream.messages.chunk import MAX_MESSAGE_BYTES

ANY_PARTITION = -1
_QUEUE_RECORDS, _QUEUE_KILOBYTES = 100_000, 65_536


def producer_config(kafka: Kafka, *, timeout: float, linger_ms: float) -> dict[str, Any]:
    return kafka.config() | {
        "enable.idempotence": True,
        # The same choice of partition as Java's clients and aiokafka.
        "partitioner": "murmur2_random",
        "linger.ms": linger_ms,
        "message.max.bytes": MAX_MESSAGE_BYTES + 40_000,
        "message.timeout.ms": round(timeout * 1000),
        "queue.buffering.max.messages": _QUEUE_RECORDS,
        "queue.buffering.max.kbytes": _QUEUE_KILOBYTES,
    }


class Writer:
    """`send` only queues. A record is safe once a later `flush` has returned."""

    def __init__(self, kafka: Kafka, *, timeout: float = 60, linger_ms: float = 0) -> None:
        self._broker = kafka.broker
        self._errors: list[KafkaError] = []
        errors = self._errors

        def note_failure(error: KafkaError | None, _: Message) -> None:
            if error and not errors:
                errors.append(error)

        config = {
            # No record may overtake one that was refused.
            "enable.gapless.guarantee": True,
            "delivery.report.only.error": True,
            "on_delivery": note_failure,
        }
        self._config = producer_config(kafka, timeout=timeout, linger_ms=linger_ms) | config
        self._producer = Producer(self._config)
        self._reporting: Producer | None = None

    def send(
        self,
        topic: str,
        key: bytes | None,
        value: bytes | None,
        partition: int = ANY_PARTITION,
        headers: list[Any] | None = None,
    ) -> None:
        """Queue a record; this waits only while the queue is full."""
        while True:
            try:
                return self._producer.produce(topic, value, key, partition, headers=headers)
            except BufferError:
                self.check(0.005)
            except KafkaException as error:
                self.check()
                raise self._refusal(error.args[0]) from None

    def is_half_empty(self, largest: int) -> bool:
        """Whether the queue is, if no record in it has more bytes than that."""
        twice = 2 * len(self._producer)
        return twice < _QUEUE_RECORDS and twice * largest < 1024 * _QUEUE_KILOBYTES

    @broker_errors()
    def deliver(self, topic: str, key: bytes, value: bytes) -> int:
        """Send one record and wait for the broker; return the record's offset."""
        reports: list[tuple[KafkaError | None, Message]] = []
        # The main producer reports failures only, which spares every record a callback.
        if self._reporting is None:
            self._reporting = Producer(self._config | {"delivery.report.only.error": False})
            # Sending before the first connection is up costs half a second.
            self._reporting.list_topics(topic, timeout=10)
        self._reporting.produce(topic, value, key, on_delivery=lambda *both: reports.append(both))
        while not reports:
            self._reporting.poll(0.1)
        error, message = reports[0]
        if error:
            raise self._refusal(error)
        return message.offset() or 0

    def check(self, wait: float = 0) -> None:
        """Raise if any record so far was refused. While this waits, no record lingers."""
        try:
            (self._producer.flush if wait else self._producer.poll)(wait)
        except (KafkaException, SystemError) as error:
            cause = error if isinstance(error, KafkaException) else error.__cause__
            if not isinstance(cause, KafkaException):
                raise
            self._errors.append(cause.args[0])
        if self._errors:
            raise self._refusal(self._errors[0])

    def flush(self) -> None:
        """Wait until the broker has acknowledged every record, or raise."""
        self.check()
        while len(self._producer):
            self.check(0.001)
        self.check()

    @broker_errors()
    def partitions(self, topic: str) -> int:
        """How many partitions a topic has; 0 if it does not exist."""
        return len(self._producer.list_topics(topic, timeout=10).topics[topic].partitions)

    def _refusal(self, error: KafkaError) -> UserError:
        return UserError(f"the broker at {self._broker} did not take a record: {error.str()}")
