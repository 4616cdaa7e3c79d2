"""Simulated devices that misbehave, and the count of what became of their samples."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
from aiokafka import TopicPartition
from confluent_kafka import Producer
from msgspec.structs import replace

from physiostream.stream.labelling.state import LabellingState
from physiostream.stream.messages.chunk import Chunk, Layout, encode_binary
from physiostream.stream.windowing.window import Window
from physiostream.stream.windowing.windower import Windower
from physiostream.stream.worker.checkpoint import Checkpoint, decode_checkpoint, encode_checkpoint
from physiostream.stream.worker.ledger import Ledger
from physiostream.stream.worker.partition import Partition
from physiostream.stream.worker.reports import report

T0 = 1_767_225_600.0


class Sensor:
    """Every sample that it sends has a value of its own, so that each can be traced."""

    def __init__(self, rng, *, timed=True, rate=100, size=None):
        self.rng, self.rate, self.size = rng, rate, size or int(rng.choice([7, 100, 450, 3000]))
        self.time, self.index, self.made = T0 if timed else None, 0, 0

    def run(self, seconds):
        pieces, stop = [], self.index + round(seconds * self.rate)
        while count := min(self.size, stop - self.index):
            values = np.arange(self.made, self.made + count) + 1
            fields = {"rate": self.rate, "unit": "uV", "channels": ["Fpz-Cz"], "time": self.time}
            pieces.append(Chunk.of(values, index=self.index, **fields))
            self.made, self.index = self.made + count, self.index + count
            self.shift(count / self.rate)
        return pieces

    def shift(self, seconds):
        self.time = None if self.time is None else self.time + seconds

    def reboot(self, clock=None):
        self.index = 0
        self.shift(20)
        if clock is not None and self.time is not None:
            self.time = clock


def interleaved(one, other):
    return [piece for pair in zip(one, other, strict=True) for piece in pair]


def fast_clock(sensor):
    sensor.reboot()
    sensor.shift(3600)
    wrong = sensor.run(10)
    sensor.shift(-3600)
    return wrong + sensor.run(110)


def clock_from_boot(sensor):
    sensor.reboot(clock=0.0)
    return sensor.run(120)


def earlier_night(sensor):
    sensor.reboot(clock=T0 - 86_400)
    return sensor.run(120)


def reboot_with_first_chunk_lost(sensor):
    sensor.reboot()
    return sensor.run(150)[1:]


def corrupt_index(sensor):
    pieces = sensor.run(150)
    pieces[0] = replace(pieces[0], index=pieces[0].index ^ 1 << int(sensor.rng.integers(4, 23)))
    return pieces


def backlog_after_live(sensor):
    backlog, live = sensor.run(120), sensor.run(60)
    return live + backlog + sensor.run(60)


def backlog_among_live(sensor):
    backlog = sensor.run(120)
    return sensor.run(60) + interleaved(backlog, sensor.run(120))


def repeats(sensor):
    pieces = sensor.run(90)
    return pieces + pieces[int(sensor.rng.integers(len(pieces))) :] + sensor.run(30)


def lossy(sensor):
    return [piece for piece in sensor.run(120) if sensor.rng.random() > 0.1]


def shuffled(sensor):
    pieces = sensor.run(120)
    return [
        pieces[at] for at in np.argsort(np.arange(len(pieces)) + 4 * sensor.rng.random(len(pieces)))
    ]


def wobbling_rate(sensor):
    return [
        replace(piece, layout=replace(piece.layout, rate=sensor.rate * (1 + 0.006 * (-1) ** at)))
        for at, piece in enumerate(sensor.run(120))
    ]


def counts_packets(sensor):
    return [replace(piece, index=at) for at, piece in enumerate(sensor.run(150))]


def stuck_index(sensor):
    return [replace(piece, index=0) for piece in sensor.run(90)]


def new_name_each_chunk(sensor):
    return [replace(p, index=0, recording=f"take-{p.data[:4].hex()}") for p in sensor.run(60)]


def shared_id(sensor):
    sensor.reboot()
    one = sensor.run(120)
    sensor.reboot()
    sensor.shift(-140)
    return interleaved(one, sensor.run(120))


def wrong_unit(sensor):
    return [replace(p, layout=replace(p.layout, unit="g")) for p in sensor.run(30)]


def ordinary(sensor):
    return sensor.run(sensor.rng.uniform(1, 100))


def zeros_backlog(seconds):
    """240 channels in chunks of nearly a megabyte, which compress to almost nothing."""
    layout = Layout(256.0, "uV", tuple(f"E{n}" for n in range(240)), ("seizure",))
    return (Chunk(layout, bytes(4 * 240 * 1024), at) for at in range(0, seconds * 256, 1024))


def far_steps():
    layout = Layout(20_000.0, "uV", ("C3",))
    return (Chunk(layout, bytes(80), at * 10**6) for at in range(2000))


def send_compressed(kafka, stream, partition, pieces):
    settings = {"compression.type": "zstd", "enable.idempotence": True}
    producer = Producer(kafka.config() | settings)
    for piece in pieces:
        producer.produce(kafka.topic("eeg"), encode_binary(piece), stream, partition)
        while len(producer) > 100:
            producer.poll(0.01)
    assert producer.flush(60) == 0


FAULTS = [
    *(fast_clock, clock_from_boot, earlier_night, reboot_with_first_chunk_lost, corrupt_index),
    *(backlog_after_live, backlog_among_live, repeats, lossy, shuffled, wobbling_rate),
    *(counts_packets, stuck_index, new_name_each_chunk, shared_id, wrong_unit, ordinary),
]


class Bench:
    """One partition of a worker, without its broker or models."""

    def __init__(self, tasks, limits=None):
        self.tasks, self.limits, self.now = tasks, limits, T0
        windower = Windower(tasks, tasks[0].name, limits)
        place = TopicPartition("eeg", 0)
        self.partition = Partition(place, "eeg", windower, LabellingState(), Ledger(), 0, 0, [])
        self.windows, self.rejections, self.states, self.sent = [], [], {}, Counter()

    def send(self, pieces, stream="bed", seconds=0.0):
        for piece in pieces:
            self.now += seconds
            if isinstance(piece, Chunk):
                self.sent[stream] += piece.length
                piece = encode_binary(piece)
            record = SimpleNamespace(key=stream.encode(), value=piece, timestamp_type=1)
            record.offset, record.timestamp = self.partition.offset, 1000 * self.now
            self._keep(self.partition.process([record]))
        return self

    def wait(self, seconds):
        self.now += seconds
        self.partition.quiet_until = self.now
        self._keep(self.partition.rest())
        return self.restart()

    def restart(self):
        """Report, and go on from a checkpoint."""
        old = self.partition
        old.note_progress()
        self.states |= report(old, {"sleep": "model"}, ("labels", 1))
        state = old.windowing(), old.labelling, [], old.ledger
        saved = decode_checkpoint(encode_checkpoint(Checkpoint(old.offset, *state)))
        windower = Windower(self.tasks, self.tasks[0].name, self.limits, saved.windowing)
        kept = windower, saved.labelling, saved.ledger, saved.offset, saved.offset, []
        self.partition = Partition(old.place, old.name, *kept)
        return self

    @property
    def dropped(self):
        return sum((Counter(one.dropped) for one in self.states.values() if one), Counter())

    @property
    def whole(self):
        """The windows that lack no sample, as their recording and their samples."""
        built = [(one.recording, np.frombuffer(one.raw, "<f4")) for one in self.windows if one.raw]
        return [(name, samples) for name, samples in built if not np.isnan(samples).any()]

    def _keep(self, got):
        self.partition.labelling.follow(got.steps)
        self.windows += [step for step in got.steps if isinstance(step, Window)]
        self.rejections += got.rejections
