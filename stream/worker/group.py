"""The consumer group: which partitions this worker owns, and handing them on without loss."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from physiostream.model.task import DEFAULT_TASKS, Task
from physiostream.stream.kafka.embedded import fetch_wait_ms
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.topics import INPUTS
from physiostream.stream.windowing.windower import Windower
from physiostream.stream.worker.checkpoints import Checkpoint, Store, encode_checkpoint
from physiostream.stream.worker.partition import Partition
from physiostream.stream.worker.settings import Settings

log = logging.getLogger(__name__)

SESSION_SECONDS = 8
_COMMIT_SECONDS = 10
_FETCH_RECORDS = 2000
# Checkpoints of a partition come every 1 to 30 s, as often as this bandwidth allows.
_CHECKPOINT_BYTES_A_SECOND = 100_000


@dataclass(frozen=True)
class Fetched:
    generation: int
    records: dict[TopicPartition, list[ConsumerRecord]]


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        settings: Settings,
        tasks: Sequence[Task],
        *,
        embedded: bool,
        hand_over: Callable[[], Awaitable[None]],
        fail: Callable[[BaseException], None],
    ) -> None:
        """`hand_over` must finish the work in flight and checkpoint every partition."""
        self._settings, self._tasks, self._embedded = settings, tasks, embedded
        self._hand_over, self._fail = hand_over, fail
        self._store = Store(settings.kafka, settings.stall_seconds)
        self._names = {settings.kafka.topic(name): name for name in INPUTS}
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

    async def join(self) -> None:
        self.consumer.subscribe(list(self._names), listener=self)
        await self.consumer.start()

    async def fetch(self, timeout: float) -> Fetched:
        # When aiokafka's fetching task dies it heartbeats on, and holds the partitions unread.
        if self.consumer._fetcher.error_future.done():
            raise ConnectionError("the Kafka consumer has stopped fetching: restart the worker")
        records = await self.consumer.getmany(timeout_ms=timeout * 1000, max_records=_FETCH_RECORDS)
        return Fetched(self.generation if self.ready else -1, records)

    def due(self) -> list[Partition]:
        """The partitions to checkpoint now: all that are small, but only one large one."""
        now, longest = time.monotonic(), min(30, self._settings.stall_seconds / 4)
        due, size = [], 0
        for partition in sorted(self.partitions.values(), key=lambda p: p.checkpoint_time):
            held = partition.checkpoint_bytes
            interval = min(max(1, held / _CHECKPOINT_BYTES_A_SECOND), longest)
            # Senders to the embedded broker wait for commits, since it holds so little.
            enough = 1_000_000 if self._embedded else max(16_000_000, 4 * held)
            ripe = partition.bytes_since >= enough or now - partition.checkpoint_time >= interval
            if partition.changed and ripe and size < 1_000_000:
                due.append(partition)
                size += held
        return due

    def save(self, partitions: Sequence[Partition]) -> Awaitable[None]:
        """Capture the state now. Awaiting the result stores it and then commits."""
        blobs, offsets = [], {}
        for partition in partitions:
            offsets[partition.place] = partition.offset or 0
            state = Checkpoint(partition.offset or 0, partition.windower.state(), partition.stored)
            blobs.append(encode_checkpoint(state))
            partition.checkpoint_bytes, partition.bytes_since = len(blobs[-1]), 0
            partition.checkpoint_time = time.monotonic()
        return self._commit(partitions, blobs, offsets)

    async def _commit(
        self,
        partitions: Sequence[Partition],
        blobs: list[bytearray],
        offsets: dict[TopicPartition, int],
    ) -> None:
        def write() -> list[list[bytes]]:
            keys = [self._store.write(p.name, p.place.partition, blobs.pop(0)) for p in partitions]
            self._store.flush()
            return keys

        written = await asyncio.to_thread(write)
        try:
            await asyncio.wait_for(self.consumer.commit(offsets), _COMMIT_SECONDS)
        except (KafkaError, TimeoutError) as error:
            # The partitions may be another worker's by now, so only our own records may go.
            log.warning("A commit failed (%s); its work may be done again", type(error).__name__)
            obsolete = written
        else:
            obsolete = [partition.stored for partition in partitions]
            for partition, keys in zip(partitions, written, strict=True):
                partition.committed, partition.stored = offsets[partition.place], keys
        for partition, keys in zip(partitions, obsolete, strict=True):
            self._store.delete(partition.name, partition.place.partition, keys)
        await asyncio.to_thread(self._store.flush)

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
        new = [
            pair for pair in zip(places, committed, strict=True) if pair[0] not in self.partitions
        ]
        for partition in await asyncio.to_thread(self._restore_all, new):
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

    def _restore_all(self, wanted: list[tuple[TopicPartition, int | None]]) -> list[Partition]:
        def restore_some(share: list[tuple[TopicPartition, int | None]]) -> list[Partition]:
            with closing(Reader(self._settings.kafka)) as reader:
                return [self._restore(reader, *pair) for pair in share]

        # The time goes in round trips, so a few readers side by side shorten the hand-over.
        shares = [wanted[at::4] for at in range(min(4, len(wanted)))]
        with ThreadPoolExecutor(4) as pool:
            return [partition for some in pool.map(restore_some, shares) for partition in some]

    def _restore(self, reader: Reader, place: TopicPartition, committed: int | None) -> Partition:
        name = self._names[place.topic]
        found = self._store.load(reader, name, place.partition, committed)
        saved = found.checkpoint
        if committed and not saved:
            log.error("%s-%d has lost its checkpoint; its open windows become gaps", *place)
        tasks = [task for task in self._tasks if task.topic == name]
        state = saved.state if saved else None
        windower = Windower(tasks, DEFAULT_TASKS[name], self._settings.limits, state)
        offset = saved.offset if saved else committed
        return Partition(place, name, windower, offset, committed, found.keys)
