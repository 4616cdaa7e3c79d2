"""Simulated feeds, cheap enough to send tens of thousands from one process."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from msgspec.structs import replace

from physiostream.model.manifest import load_task
from physiostream.model.task import Task
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.subscription import Subscription
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages.chunk import Chunk, encode_binary, encode_json
from physiostream.stream.windowing.grid import Grid
from support.signals import chunk, simulated

LOOP_SECONDS = 600


@dataclass(frozen=True)
class Load:
    task_name: str
    streams: int
    rate: int | None = None
    chunk_seconds: float = 1
    json: bool = False
    channels: int = 0
    """For a task that reads every channel: how many, if not the simulator's eight."""
    sent_as: str = ""
    """The task that the chunks name, if it is another."""
    hum: bool = False
    spread: float = 0
    """Each device states its own measured rate, this far from the nominal one at most."""
    together: bool = False
    """All streams finish their windows in the same second, instead of at random times."""

    @cached_property
    def task(self) -> Task:
        return load_task(self.task_name)

    @cached_property
    def hz(self) -> int:
        return self.rate or round(self.task.rate)

    def leads(self) -> list[int]:
        """How many chunks of its first window each stream has behind it at the start."""
        most = max(1, int(self.task.window_seconds / self.chunk_seconds))
        random = np.random.default_rng(0).integers(0, most, self.streams)
        return [most - 1] * self.streams if self.together else random.tolist()

    def windows(self, rounds: int) -> int:
        """How many windows the leads and `rounds` more chunks a stream complete."""
        grid, size = cache(partial(Grid.of, self.task)), round(self.hz * self.chunk_seconds)
        pairs = zip(self.rates(), self.leads(), strict=True)
        return sum(grid(rate).count((lead + rounds) * size) for rate, lead in pairs)

    def rates(self) -> list[float]:
        return (self.hz * (1 + np.linspace(-self.spread, self.spread, self.streams))).tolist()

    def records(self, rounds: range, start: float) -> Iterator[tuple[float, bytes, bytes]]:
        """Yield (due, key, value). Round -1 is the leads; a chunk is due with its last sample."""
        size, step = round(self.hz * self.chunk_seconds), self.chunk_seconds
        signal = simulated(self.task_name, LOOP_SECONDS, rate=self.hz)
        if self.channels:
            signal = np.array(
                [np.roll(signal[n % len(signal)], 999 * n) for n in range(self.channels)]
            )
        if self.hum:
            signal = signal + 20 * np.sin(2 * np.pi * 50 * np.arange(signal.shape[1]) / self.hz)
        tasks = [self.sent_as or self.task_name]
        whole = chunk(self.task_name, np.hstack([signal, signal]), rate=self.hz, tasks=tasks)
        width, loop = 4 * len(signal) * size, int(LOOP_SECONDS / step)
        encode = encode_json if self.json else encode_binary
        layouts = [replace(whole.layout, rate=rate) for rate in self.rates()]
        streams = [(n, b"stream-%d" % n, lead) for n, lead in enumerate(self.leads())]
        for turn in rounds:
            for number, key, lead in streams:
                first, count = (0, lead) if turn < 0 else (lead + turn, 1)
                at = (number * 37 + first) % loop * width
                due = start + (turn + 1 + number / self.streams) * step
                data = whole.data[at : at + count * width]
                piece = Chunk(layouts[number], data, first * size, "bench", due - count * step)
                yield due, key, encode(piece)


def fill(kafka: Kafka, load: Load, rounds: range) -> None:
    """Send flat out."""
    writer, topic = Writer(kafka, linger_ms=5), kafka.topic(load.task.topic)
    for _, key, value in load.records(rounds, time.time()):
        writer.send(topic, key, value)
    writer.flush()


def stream_live(
    kafka: Kafka,
    load: Load,
    seconds: float,
    labels: Subscription,
    each_second: Callable[[], None],
) -> np.ndarray:
    """Send in real time; return each label's seconds from its last chunk's due time to here."""
    writer, topic = Writer(kafka, linger_ms=2), kafka.topic(load.task.topic)
    rounds, size = round(seconds / load.chunk_seconds), round(load.hz * load.chunk_seconds)
    latencies: list[float] = []

    def listen(timeout: float) -> None:
        got = labels.poll(timeout)
        now = time.time()
        # A window that ends inside a chunk cannot leave the device before the chunk does.
        latencies.extend(now - one.time - -round(one.end * load.hz) % size / load.hz for one in got)

    now = tick = time.time()
    for due, key, value in load.records(range(rounds), now):
        if due > now:
            listen(0)
            while (now := time.time()) < due:
                listen(0.002)
            if now > tick:
                tick += 1
                each_second()
        writer.send(topic, key, value)
    writer.flush()
    expected, deadline = load.windows(rounds), time.time() + 120
    while len(latencies) < expected:
        if time.time() > deadline:
            raise RuntimeError(f"only {len(latencies)} of {expected} labels came")
        listen(0.05)
    return np.array(latencies)
