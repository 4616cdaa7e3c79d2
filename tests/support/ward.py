"""Two hundred simulated streams of mixed tasks, fed live, and everything that comes back."""

import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec
import numpy as np

from physiostream.stream.kafka.hashing import crc32_partition, murmur2_partition
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages.chunk import encode_binary, encode_json
from physiostream.stream.messages.records import Event, Label
from physiostream.stream.windowing.grid import Grid
from support.signals import chunk, engine, simulated

PARTITIONS = 6
# Tasks, rate, and how many times faster than life.
KINDS = [
    (("sleep",), 100, 10),
    (("sleep", "sleep-fast"), 256, 5),
    (("sleep", "seizure"), 200, 1),
    (("seizure",), 128, 1),
    (("seizure-intracranial",), 173.61, 1),
    (("activity",), 50, 1),
    (("activity",), 104, 1),
    (("activity-imu",), 50, 1),
]


@dataclass
class Device:
    name: str
    tasks: tuple
    rate: float
    speed: int
    loop: np.ndarray
    shift: int
    partition: int
    json: bool
    sent: int = 0
    owed: float = 0
    idle: bool = False
    finished: dict = field(default_factory=lambda: defaultdict(list))
    """For each task, when each window's last sample was sent."""

    @property
    def topic(self):
        return engine(self.tasks[0]).task.topic

    def piece(self, start, stop):
        samples = np.take(self.loop, np.arange(start, stop) + self.shift, axis=1, mode="wrap")
        return chunk(self.tasks[0], samples, start, rate=self.rate, tasks=self.tasks)


def make_devices(count, rng):
    for number in range(count):
        tasks, rate, speed = KINDS[number % len(KINDS)]
        loop = simulated(tasks[0], 1200 if tasks[0] == "sleep" else 200, number % 3, rate)
        name = f"device-{number}"
        partition = (murmur2_partition, crc32_partition)[number % 2](name.encode(), PARTITIONS)
        shift = int(rng.integers(loop.shape[1]))
        yield Device(name, tasks, rate, speed, loop, shift, partition, json=number % 5 == 0)


class Ward:
    def __init__(self, kafka, seed, count=200):
        self.kafka, self._rng = kafka, np.random.default_rng(seed)
        self.devices = list(make_devices(count, self._rng))
        self.copies = {Label: defaultdict(list), Event: defaultdict(list)}
        """Every record that was published, repeats too, by id."""
        self.arrivals = defaultdict(list)
        """For each stream and task, its labels' first copies, each with when it came."""
        self._feeding, self._listening = threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=job, daemon=True) for job in (self._feed, self._listen)
        ]

    def start(self):
        self._feeding.set()
        self._listening.set()
        for thread in self._threads:
            thread.start()

    def stop_feeding(self):
        self._feeding.clear()
        self._threads[0].join()

    @contextmanager
    def paused(self):
        self.stop_feeding()
        yield
        self._feeding.set()
        self._threads[0] = threading.Thread(target=self._feed, daemon=True)
        self._threads[0].start()

    def stop(self):
        self.stop_feeding()
        self._listening.clear()
        self._threads[1].join()

    def tracks(self):
        """For each stream and task, when its windows were sent and its labels so far."""
        for device in self.devices:
            for task in device.tasks:
                yield device.finished[task], self.arrivals[device.name, task]

    def answered(self, moment):
        """Whether every window that was whole by `moment` has its label."""
        return all(len(got) >= len(sent) or sent[len(got)] > moment for sent, got in self.tracks())

    def longest_wait(self, since, until):
        return max(
            arrived - moment
            for sent, got in self.tracks()
            for moment, (arrived, _) in zip(sent, got, strict=False)
            if since <= moment <= until
        )

    def _feed(self):
        writer, before = Writer(self.kafka, timeout=300), time.monotonic()
        while self._feeding.is_set():
            time.sleep(0.1)
            now = time.monotonic()
            for device in self.devices:
                if not device.idle:
                    device.owed += (now - before) * device.speed * device.rate
                    if self._rng.random() < 0.2:
                        self._send(writer, device, now)
            before = now
        writer.flush()

    def _send(self, writer, device, now):
        count, device.owed = divmod(device.owed, 1)
        overlap = min(device.sent, 20) if self._rng.random() < 0.05 else 0
        piece = device.piece(device.sent - overlap, device.sent + int(count))
        value = (encode_json if device.json else encode_binary)(piece)
        writer.send(self.kafka.topic(device.topic), device.name.encode(), value, device.partition)
        device.sent += int(count)
        for task in device.tasks:
            whole = Grid.of(engine(task).task, device.rate).count(device.sent)
            device.finished[task] += [now] * (whole - len(device.finished[task]))

    def _listen(self):
        kinds = {self.kafka.topic("labels"): Label, self.kafka.topic("events"): Event}
        with Reader(self.kafka, wait_ms=100) as reader:
            for topic in kinds:
                reader.follow(topic, dict.fromkeys(range(PARTITIONS), 0))
            while self._listening.is_set():
                for message in reader.poll(0.05):
                    kind = kinds[message.topic()]
                    record = msgspec.json.decode(message.value(), type=kind)
                    if not record.stream.startswith("device-"):
                        continue
                    if kind is Label and record.id not in self.copies[Label]:
                        track = self.arrivals[record.stream, record.task]
                        track.append((time.monotonic(), record))
                    self.copies[kind][record.id].append(record)
