"""What a worker checks and tells every second: its lag, its topics, and that it is there."""

import asyncio
import os
import socket
import time
from contextlib import suppress

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError

from physiostream.model.errors import UserError
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages.records import CHECKPOINT_SECONDS, Heartbeat
from physiostream.stream.worker.group import Group
from physiostream.stream.worker.health import Metrics, Progress

# The broker's clock may be this far behind the worker's, and no recording closes early.
_CLOCK_SLACK_SECONDS = 60


class Lookout:
    def __init__(
        self,
        kafka: Kafka,
        group: Group,
        metrics: Metrics,
        progress: Progress,
        models: dict[str, str],
    ) -> None:
        self._kafka, self._group, self._metrics, self._progress = kafka, group, metrics, progress
        self._name, self._models = f"{socket.gethostname()}-{os.getpid()}", models
        self._writer = Writer(kafka, timeout=5)
        self._offsets: dict[TopicPartition, int] = {}

    async def run(self) -> None:
        while True:
            if self._group.ready:
                with suppress(KafkaError, IllegalStateError, TimeoutError):
                    await self._look()
            await asyncio.sleep(1 if self._offsets or self._group.ready else 0.1)

    async def topics(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._group.follow_topics()

    def sign_off(self) -> None:
        self._beat(0, 0, stopped=True)

    async def _look(self) -> None:
        consumer, partitions = self._group.consumer, dict(self._group.partitions)
        asked = time.time()
        async with asyncio.timeout(5):
            ends = await consumer.end_offsets(list(partitions))
            lags = {place: end - await consumer.position(place) for place, end in ends.items()}
            if not partitions:
                await consumer.topics()
        lag = sum(max(0, each) for each in lags.values())
        self._metrics.lag.set(lag)
        self._metrics.streams.set(sum(len(each.windower) for each in partitions.values()))
        # Work is done once it is committed, and that may wait for its checkpoint's turn.
        since = time.monotonic() - CHECKPOINT_SECONDS
        unread = {place: p.offset for place, p in partitions.items() if lags[place] > 0}
        unsaved = (p for p in partitions.values() if p.changed and p.commit_time < since)
        self._progress.observe(unread | {p.place: p.committed for p in unsaved})
        for place, partition in partitions.items():
            # Nothing waits, and nothing that was fetched has been on its way for the last second.
            if not lags[place] and self._offsets.get(place) == partition.offset:
                partition.quiet_until = asked - _CLOCK_SLACK_SECONDS
        self._offsets = {
            place: each.offset for place, each in partitions.items() if not lags[place]
        }
        await asyncio.to_thread(self._beat, len(partitions), lag, stopped=False)

    def _beat(self, partitions: int, lag: int, *, stopped: bool) -> None:
        beat = Heartbeat(self._name, round(time.time(), 3), stopped, partitions, lag, self._models)
        try:
            self._writer.send(self._kafka.topic("workers"), None, msgspec.json.encode(beat), 0)
            self._writer.flush()
        except UserError:
            # The next one is as good, so this is no reason to stop labelling.
            self._writer = Writer(self._kafka, timeout=5)
