"""The consumer group: which partitions this worker owns, and handing them on without loss."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition

from physiostream.stream.kafka.embedded import fetch_wait_ms
from physiostream.stream.kafka.settings import SESSION_SECONDS
from physiostream.stream.signals.kinds import kinds
from physiostream.stream.worker.partition import Partition
from physiostream.stream.worker.settings import Settings

log = logging.getLogger(__name__)

_FETCH_RECORDS = 2000


@dataclass(frozen=True)
class Fetched:
    generation: int
    records: dict[TopicPartition, list[ConsumerRecord]]


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        settings: Settings,
        restore: Callable[[dict[TopicPartition, int | None]], list[Partition]],
        *,
        embedded: bool,
        fail: Callable[[BaseException], None],
    ) -> None:
        """`restore` gives the state of partitions, given their committed offsets."""
        self._restore, self._fail = restore, fail
        self._topics = [settings.kafka.topic(name) for name in kinds()]
        self.partitions: dict[TopicPartition, Partition] = {}
        self.generation = 0
        """Records fetched under an earlier generation are dropped, and fetched again."""
        self.ready = False
        self.consumer = AIOKafkaConsumer(
            **settings.kafka.aiokafka_config(),
            group_id=settings.kafka.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=fetch_wait_ms(embedded),
            fetch_max_bytes=16 << 20,
            session_timeout_ms=SESSION_SECONDS * 1000,
            rebalance_timeout_ms=30_000,
            heartbeat_interval_ms=500,
        )

    async def join(self, hand_over: Callable[[], Awaitable[None]]) -> None:
        """`hand_over` must finish the work in flight and checkpoint every partition."""
        self._hand_over = hand_over
        self.consumer.subscribe(self._topics, listener=self)
        await self.consumer.start()

    async def fetch(self, timeout: float) -> Fetched:
        # When aiokafka's fetching task dies it heartbeats on, and holds the partitions unread.
        if self.consumer._fetcher.error_future.done():
            raise ConnectionError("the Kafka consumer has stopped fetching: restart the worker")
        records = await self.consumer.getmany(timeout_ms=timeout * 1000, max_records=_FETCH_RECORDS)
        return Fetched(self.generation if self.ready else -1, records)

    async def commit(self, offsets: dict[TopicPartition, int]) -> None:
        await self.consumer.commit(offsets)

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self.ready = False
        self.generation += 1
        await self._guarded(self._hand_over())

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        await self._guarded(self._take_over(sorted(assigned)))

    async def _guarded(self, step: Awaitable[None]) -> None:
        """aiokafka would log a listener's exception and carry on, with the wrong state."""
        try:
            await step
        except Exception as error:
            self._fail(error)

    async def _take_over(self, places: list[TopicPartition]) -> None:
        self.consumer.pause(*places)
        committed = await asyncio.gather(*map(self.consumer.committed, places))
        # State in memory is still good if nobody has committed past it.
        self.partitions = {
            place: held
            for place, offset in zip(places, committed, strict=True)
            if (held := self.partitions.get(place)) and held.committed == offset
        }
        offsets = zip(places, committed, strict=True)
        new = {place: offset for place, offset in offsets if place not in self.partitions}
        for partition in await asyncio.to_thread(self._restore, new):
            self.partitions[partition.place] = partition
        for place, partition in self.partitions.items():
            if partition.offset is not None:
                self.consumer.seek(place, partition.offset)
        if unread := [place for place in places if self.partitions[place].offset is None]:
            await self.consumer.seek_to_beginning(*unread)
        self.consumer.resume(*places)
        self.ready = True
        streams = sum(len(partition.windower) for partition in self.partitions.values())
        log.info("Ready: %d partitions, %d open recordings", len(places), streams)
