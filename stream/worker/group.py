"""The consumer group: which partitions this worker owns, and handing them on without loss."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, client
from aiokafka.protocol.metadata import MetadataRequest
from confluent_kafka.admin import AdminClient

from physiostream.stream.kafka.embedded import fetch_wait_ms
from physiostream.stream.kafka.settings import SESSION_SECONDS
from physiostream.stream.kafka.topics import topic_ids
from physiostream.stream.signals.kinds import kinds
from physiostream.stream.worker.fetching import Fetched, Fetcher
from physiostream.stream.worker.partition import Partition
from physiostream.stream.worker.settings import Settings

log = logging.getLogger(__name__)


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        settings: Settings,
        restore: Callable[[dict[TopicPartition, int | None]], list[Partition]],
        *,
        fail: Callable[[BaseException], None],
    ) -> None:
        """`restore` gives the state of partitions, given their committed offsets."""
        self._restore, self._fail = restore, fail
        self._topics = [settings.kafka.topic(name) for name in kinds()]
        embedded = settings.kafka.embedded
        # aiokafka has no setting for this, and would ask the broker to make any missing topic.
        client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=embedded)
        self._admin = None if embedded else AdminClient(settings.kafka.config())
        self.partitions: dict[TopicPartition, Partition] = {}
        self.generation = 0
        """Records fetched under an earlier generation are dropped, and fetched again."""
        self.ready = False
        self.consumer = AIOKafkaConsumer(
            **settings.kafka.aiokafka_config(),
            group_id=settings.kafka.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_wait_ms=fetch_wait_ms(settings.kafka),
            fetch_max_bytes=16 << 20,
            max_partition_fetch_bytes=4 << 20,
            session_timeout_ms=SESSION_SECONDS * 1000,
            rebalance_timeout_ms=30_000,
            heartbeat_interval_ms=500,
        )
        self._fetch = Fetcher(self.consumer, lambda: self.generation if self.ready else -1)

    async def join(self, hand_over: Callable[[], Awaitable[None]]) -> None:
        """`hand_over` must finish the work in flight and checkpoint every partition."""
        self._hand_over = hand_over
        self.consumer.subscribe(self._topics, listener=self)
        await self.consumer.start()

    async def fetch(self, timeout: float) -> Fetched:
        # When aiokafka's fetching task dies it heartbeats on, and holds the partitions unread.
        if self.consumer._fetcher.error_future.done():
            raise ConnectionError("the Kafka consumer has stopped fetching: restart the worker")
        return await self._fetch(timeout)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Let records gather at the broker. Those of an early request would only grow old here."""
        self.consumer.pause(*self.consumer.assignment())
        try:
            yield
        finally:
            # During a hand-over, the taking over resumes them.
            if self.ready:
                self.consumer.resume(*self.consumer.assignment())

    async def follow_topics(self) -> None:
        """Read a topic from its start if it has been deleted and created again."""
        generation, ids = self.generation, await self._topic_ids()
        if self.ready and generation == self.generation and self._adopt(ids):
            self.generation += 1
            self._seek()

    def partition_count(self, topic: str) -> int:
        return len(self.consumer.partitions_for_topic(topic) or ())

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
            if (held := self.partitions.get(place)) and held.committed == (offset or 0)
        }
        offsets = zip(places, committed, strict=True)
        new = {place: offset for place, offset in offsets if place not in self.partitions}
        for partition in await asyncio.to_thread(self._restore, new):
            self.partitions[partition.place] = partition
        self._adopt(await self._topic_ids())
        for place, partition in self.partitions.items():
            # Its next checkpoint passes its corrections on.
            partition.stirred |= 0 < partition.siblings < self.partition_count(place.topic)
        self._seek()
        self.consumer.resume(*places)
        self.ready = True
        streams = sum(len(partition.windower) for partition in self.partitions.values())
        log.info("Ready: %d partitions, %d open recordings", len(places), streams)

    def _seek(self) -> None:
        # An offset that the log no longer holds falls back to the log's start.
        for place, partition in self.partitions.items():
            self.consumer.seek(place, partition.offset)

    async def _topic_ids(self) -> dict[str, str]:
        if self._admin is None:
            return {}
        return await asyncio.to_thread(topic_ids, self._admin, self._topics)

    def _adopt(self, ids: dict[str, str]) -> bool:
        """Return whether any partition has to start over. Its streams keep their state."""
        anew = set()
        for place, partition in self.partitions.items():
            known, partition.topic_id = partition.topic_id, ids.get(place.topic, partition.topic_id)
            if known and known != partition.topic_id:
                partition.offset = partition.committed = 0
                partition.stirred, partition.checkpoint_time = True, float("-inf")
                anew.add(place.topic)
        for topic in anew:
            log.warning("%s was deleted and created again; it is read from its start", topic)
        return bool(anew)
