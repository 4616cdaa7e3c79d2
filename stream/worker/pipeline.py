"""The way of the data: fetch → windowing → labelling → publishing, as Faust agents.

The agents are joined by bounded channels whose items are whole batches. The commit order:

1. A barrier follows the windows through every stage.
2. Publishing lets it pass once the broker has acknowledged all that came before it.
3. Windowing, which has waited, captures the state: it now matches the offsets exactly.
4. The broker acknowledges that checkpoint.
5. Only then are the offsets committed.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterable, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import faust
import msgspec
from faust.app.base import BootStrategy
from mode import CrashingSupervisor

from physiostream.model.manifest import id_in
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.labelling.classifier import Classifier, Outcome
from physiostream.stream.labelling.state import Job, Step
from physiostream.stream.messages.records import Rejection
from physiostream.stream.messages.source import source_header
from physiostream.stream.worker import history
from physiostream.stream.worker.checkpointer import Checkpointer
from physiostream.stream.worker.feedback import passed_on
from physiostream.stream.worker.fetching import Fetched
from physiostream.stream.worker.group import Group
from physiostream.stream.worker.health import Metrics
from physiostream.stream.worker.partition import Partition
from physiostream.stream.worker.settings import Settings

_encode = msgspec.json.Encoder().encode
# A fetch with this many records shows a busy worker, which gains by letting the next one grow.
_BUSY_RECORDS = 8
# Ends, corrections and rejections are reported this often, or once there are so many.
_REPORT_SECONDS, _MOST_UNREPORTED = 1, 500


@dataclass(frozen=True)
class Barrier:
    passed: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class Windowed:
    """What one fetch gave."""

    steps: list[tuple[Partition, list[Step]]] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    oldest: float = float("inf")
    """When the broker took the oldest of the chunks."""


@dataclass(frozen=True)
class Labelled:
    """What one micro-batch gave."""

    outcomes: list[Outcome]
    sources: list[int]
    """The input partition of each outcome."""
    rejections: list[Rejection]
    oldest: float


class _Boot(BootStrategy):
    # Faust's own consumer commits past unprocessed records, and is forty times slower a record.
    enable_kafka = False
    enable_web = False
    enable_sensors = False


class _App(faust.App):
    BootStrategy = _Boot
    logger = logging.getLogger("faust.app")

    async def on_first_start(self) -> None:
        """There are no tables, so no data folder is needed."""


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        classifier: Classifier,
        metrics: Metrics,
        *,
        group: Group,
        checkpointer: Checkpointer,
        writer: Writer,
        fail: Callable[[BaseException], None],
    ) -> None:
        self._settings, self._classifier, self._metrics = settings, classifier, metrics
        self._group, self._checkpointer, self._writer = group, checkpointer, writer
        self._fail = fail
        self._saving: asyncio.Future[None] | None = None
        self._reported = time.monotonic()
        self.app = _App("physiostream", agent_supervisor=CrashingSupervisor, web_enabled=False)
        self._running: list[asyncio.Event] = []
        self._fetched = self._stage(self._windowing, size=1)
        self._windowed = self._stage(self._labelling, size=2)
        self._labelled = self._stage(self._publishing, size=2)

    async def start(self) -> None:
        await self.app.start()
        self.app.flow_control.resume()
        # A channel drops what is put on it before its agent runs.
        for running in self._running:
            await running.wait()
        await self._group.join(self.hand_over)

    async def fetch(self) -> None:
        """Feed the first agent, for ever. An empty fetch still gives checkpoints their turn."""
        while True:
            fetched = await self._group.fetch(timeout=0.25)
            if fetched.more or sum(map(len, fetched.records.values())) < _BUSY_RECORDS:
                await self._fetched.put(fetched)
                continue
            with self._group.paused():
                began = time.monotonic()
                await self._fetched.put(fetched)
                await asyncio.sleep(0)
                await asyncio.sleep(began + self._settings.batch_wait - time.monotonic())

    async def hand_over(self) -> None:
        """Finish the work in flight, and checkpoint every partition."""
        barrier = Barrier()
        await self._fetched.put(barrier)
        await barrier.passed.wait()

    async def _windowing(self, items: AsyncIterable[Fetched | Barrier]) -> None:
        group = self._group
        async for item in items:
            if isinstance(item, Barrier):
                await self._saved()
                await self._checkpoint([p for p in group.partitions.values() if p.changed])
                await self._saved()
                item.passed.set()
            elif item.generation == group.generation:
                windowed = self._cut_windows(item)
                if windowed.steps or windowed.rejections:
                    await self._windowed.put(windowed)
                await self._report_news()
                if self._saving is None or self._saving.done():
                    await self._saved()
                    await self._checkpoint(self._checkpointer.due(group.partitions.values()))

    def _cut_windows(self, fetched: Fetched) -> Windowed:
        windowed = Windowed()
        for place, partition in self._group.partitions.items():
            if records := fetched.records.get(place):
                got = partition.process(records)
                windowed.oldest = min(windowed.oldest, records[0].timestamp / 1000)
            elif partition.quiet_until:
                got = partition.rest()
            else:
                continue
            windowed.steps += [(partition, got.steps)] if got.steps else []
            windowed.rejections += got.rejections
            if got.rejected:
                self._metrics.rejected.inc(got.rejected)
        self._metrics.chunks.inc(sum(map(len, fetched.records.values())))
        return windowed

    async def _report_news(self) -> None:
        changed = [each for each in self._group.partitions.values() if each.ledger.changes]
        crowded = sum(len(each.ledger.changes) for each in changed) > _MOST_UNREPORTED
        if crowded or (changed and time.monotonic() > self._reported + _REPORT_SECONDS):
            # A report must follow its labels, and the older one of a checkpoint.
            await self._saved()
            await self._drain()
            for partition in changed:
                for state in self._checkpointer.changed_states(partition):
                    self._writer.send(self._settings.kafka.topic("recordings"), *state)
            self._reported = time.monotonic()

    async def _checkpoint(self, partitions: list[Partition]) -> None:
        if partitions:
            await self._drain()
            if self._pass_corrections_on(partitions):
                await self._drain()
            saving = self._checkpointer.save(partitions, self._group.commit)
            self._saving = asyncio.ensure_future(saving)

    async def _drain(self) -> None:
        barrier = Barrier()
        await self._windowed.put(barrier)
        await barrier.passed.wait()

    def _pass_corrections_on(self, partitions: list[Partition]) -> bool:
        """Streams move when their topic gains partitions. Return whether anything was sent."""
        sent = False
        for partition in partitions:
            topic = partition.place.topic
            before, count = partition.siblings, self._group.partition_count(topic)
            if before and count > before:
                self._writer.partitions(topic)
                for edit in passed_on(partition, count):
                    self._writer.send(topic, *edit)
                    sent = True
            partition.siblings = count or before
        return sent

    async def _saved(self) -> None:
        if self._saving:
            await self._saving
            self._saving = None

    async def _labelling(self, items: AsyncIterable[Windowed | Barrier]) -> None:
        size = self._settings.batch_size
        async for item in items:
            if isinstance(item, Barrier):
                await self._labelled.put(item)
                continue
            jobs: list[Job] = []
            sources: list[int] = []
            for partition, steps in item.steps:
                jobs += partition.labelling.follow(steps)
                sources += [partition.place.partition] * (len(jobs) - len(sources))
            for at in range(0, max(1, len(jobs)), size):
                outcomes = self._classifier.label(jobs[at : at + size])
                rejections = [] if at else item.rejections
                await self._labelled.put(
                    Labelled(outcomes, sources[at : at + size], rejections, item.oldest)
                )
                # This lets the labels go out, and heartbeats too, before the next micro-batch.
                await asyncio.sleep(0)

    async def _publishing(self, items: AsyncIterable[Labelled | Barrier]) -> None:
        async for item in items:
            if isinstance(item, Barrier):
                await asyncio.to_thread(self._writer.flush)
                item.passed.set()
            else:
                self._publish(item)
                self._count(item)

    def _publish(self, batch: Labelled) -> None:
        send, topic = self._writer.send, self._settings.kafka.topic
        labels, events, past = topic("labels"), topic("events"), topic("history")
        for outcome, source in zip(batch.outcomes, batch.sources, strict=True):
            label = outcome.label
            key = label.stream.encode()
            cut = outcome.job.window
            header = source_header(source, cut.offset, cut.received, bool(outcome.signature))
            send(labels, key, _encode(label), headers=header)
            if outcome.event:
                send(events, key, _encode(outcome.event))
            if outcome.signature:
                window = label.recording, label.task, label.window
                kept = history.PastWindow(
                    history.VERSION, *window, id_in(label.model), source, outcome.signature
                )
                send(past, key, history.encode(kept))
        for rejection in batch.rejections:
            stream = rejection.stream
            send(topic("rejected"), stream.encode() if stream else None, _encode(rejection))
        # Records linger only behind a full batch: small requests cost a backlog a tenth more CPU.
        self._writer.check(0.001 * (len(batch.outcomes) < self._settings.batch_size))

    def _count(self, batch: Labelled) -> None:
        metrics = self._metrics
        if batch.outcomes:
            metrics.batch_size.observe(len(batch.outcomes))
            metrics.latency.observe(max(0, time.time() - batch.oldest))
        for kind, count in Counter((o.label.task, o.label.status) for o in batch.outcomes).items():
            metrics.windows.labels(*kind).inc(count)

    def _stage(self, body: Callable[[Any], Awaitable[None]], *, size: int) -> Any:
        """Make `body` an agent; return the channel that feeds it."""
        running = asyncio.Event()
        self._running.append(running)

        async def agent(items: faust.StreamT[Any]) -> None:
            running.set()
            try:
                await body(items)
            except Exception as error:
                # The supervisor stops the app, but tells nobody why.
                self._fail(error)
                raise

        channel = self.app.channel(maxsize=size)
        self.app.agent(channel, name=body.__name__.lstrip("_"))(agent)
        return channel
