"""The way in: check a chunk as a worker would, hand it to the broker, and say when it has it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TypeAlias

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from physiostream.model.errors import UserError
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.writer import producer_config
from physiostream.stream.messages.chunk import Layout, StampedChunk, decode_chunk
from physiostream.stream.signals.kinds import kinds
from physiostream.stream.signals.units import topic_of
from physiostream.stream.windowing.routes import find_routes, served_tasks
from physiostream.stream.windowing.stamps import check_stamped
from physiostream.web.gateway.limits import GatewayLimits, Refusal

Receipt: TypeAlias = Callable[[Refusal | None], None]

_GIVE_UP_SECONDS = 5
_STALLED_SECONDS = 2
_POLL_SECONDS = 0.001
# What the gateway itself holds for each chunk besides its bytes.
_OVERHEAD_BYTES = 500


class Inlet:
    """It belongs to one event loop."""

    def __init__(self, kafka: Kafka, models: Sequence[str], limits: GatewayLimits) -> None:
        self._kafka, self._room = kafka, limits.unconfirmed_bytes
        self._tasks = {topic: served_tasks(topic, models) for topic in kinds()}
        self._topic_for = lru_cache(maxsize=1024)(self._checked_topic)
        self._producer = self._connect()
        self._polling: asyncio.TimerHandle | None = None
        self._asking: asyncio.Task[bool] | None = None
        self._confirmed = 0.0
        self.unconfirmed_bytes = self.accepted = self.refused = self.failed = 0

    @property
    def stalled(self) -> bool:
        return bool(self._polling) and time.monotonic() - self._confirmed > _STALLED_SECONDS

    def send(self, key: bytes, value: bytes, topic: str | None, receipt: Receipt) -> None:
        """Call `receipt` once the broker has answered, or raise `Refusal` now."""
        try:
            chunk = decode_chunk(value)
            name = self._topic_for(chunk.layout, topic)
            if isinstance(chunk, StampedChunk):
                check_stamped(chunk)
        except UserError as error:
            self.refused += 1
            raise Refusal(400, str(error)) from None
        size = len(value) + _OVERHEAD_BYTES
        if self.unconfirmed_bytes + size > self._room or self.stalled:
            raise self._failure("it is behind, or down")
        try:
            self._producer.produce(
                name, value, key, on_delivery=partial(self._answered, size, receipt)
            )
        except (KafkaException, BufferError) as error:
            if isinstance(error, KafkaException) and error.args[0].code() == KafkaError._FATAL:
                self._start_over()
            raise self._failure(str(error.args[0])) from None
        self.unconfirmed_bytes += size
        if not self._polling:
            self._confirmed = time.monotonic()
            self._poll_soon()

    async def deliver(self, key: bytes, value: bytes, topic: str) -> None:
        answer: asyncio.Future[Refusal | None] = asyncio.get_running_loop().create_future()
        self.send(key, value, topic, lambda got: None if answer.done() else answer.set_result(got))
        if refusal := await answer:
            raise refusal

    def _checked_topic(self, layout: Layout, topic: str | None) -> str:
        kind = kinds()[topic or topic_of(layout.units)]
        find_routes(self._tasks[kind.topic], kind.default_task, layout)
        return self._kafka.topic(kind.topic)

    def _answered(self, size: int, receipt: Receipt, error: KafkaError | None, _: Message) -> None:
        self.unconfirmed_bytes -= size
        if error is None:
            self.accepted += 1
        receipt(None if error is None else self._failure(error.str()))

    def _poll_soon(self) -> None:
        self._polling = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        before, self._polling = self.accepted, None
        try:
            self._producer.poll(0)
        except (KafkaException, SystemError):
            self._start_over()
        if self.accepted != before:
            self._confirmed = time.monotonic()
        if self.unconfirmed_bytes:
            self._poll_soon()

    def _start_over(self) -> None:
        """After a fatal error, such as a broker that has lost its log, a producer is of no use."""
        spent, self._producer = self._producer, self._connect()
        spent.purge()
        while len(spent):
            with suppress(KafkaException, SystemError):
                spent.poll(0)

    def _connect(self) -> Producer:
        return Producer(producer_config(self._kafka, timeout=_GIVE_UP_SECONDS, linger_ms=1))

    async def broker_answers(self) -> bool:
        """Asking also connects the producer, which saves its first chunk half a second."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(asyncio.to_thread(self._ask))
        return await asyncio.shield(self._asking) and not self.stalled

    def _ask(self) -> bool:
        with suppress(KafkaException):
            topics = map(self._kafka.topic, kinds())
            return all(
                self._producer.list_topics(t, timeout=1).topics[t].partitions for t in topics
            )
        return False

    def _failure(self, cause: str) -> Refusal:
        self.failed += 1
        return Refusal(503, f"the broker did not take the chunk ({cause}): send it again", 1)
