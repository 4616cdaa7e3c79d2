"""Bridge Lab Streaming Layer streams into Kafka."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.model.task import Task
from physiostream.replay.files.choice import Choice
from physiostream.replay.pacing import Sender, new_run
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.signals.clock import Placed, SampleClock
from physiostream.stream.signals.kinds import kinds
from physiostream.stream.windowing.routes import find_routes

POLL_SECONDS = 0.05
CONNECT_SECONDS = 2.0
SILENCE_SECONDS = 3.0
FOREIGN_CLOCK_SECONDS = 3600

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    """Which LSL streams to bridge, and what the user said of them. None is any, or as stated."""

    tasks: Sequence[Task] = ()
    name: str | None = None
    """An LSL stream's name or source id."""
    stream: str | None = None
    channel: str | None = None
    unit: str | None = None
    rate: float | None = None

    def tasks_for(self, info: Any) -> list[Task]:
        """Return what to label an LSL stream for. A stream of another kind needs naming."""
        if self.name not in (None, info.name(), info.source_id()):
            return []
        kind = next((k for k in kinds().values() if info.type().lower() in k.device_types), None)
        if kind is None:
            return [task for task in self.tasks if self.name and task.topic == self.tasks[0].topic]
        tasks = self.tasks or [load_task(kind.default_task)]
        return [task for task in tasks if task.topic == kind.topic]


def load_pylsl() -> ModuleType:
    try:
        import pylsl
    except (ImportError, RuntimeError):
        raise UserError("this needs pylsl and its liblsl library: pip install pylsl") from None
    module: ModuleType = pylsl
    return module


def identity(info: Any) -> str:
    """Name a device so that it is the same after a restart, and unlike the one on the next bed."""
    return f"{info.name()}-{info.source_id() or info.hostname()}"


class Device:
    """One LSL stream as one recording, over any number of connections."""

    def __init__(self, stream: str, tasks: Sequence[Task], wanted: Wanted, client: Sender) -> None:
        self.stream, self.topic, self.uid = stream, tasks[0].topic, ""
        self._tasks, self._wanted, self._client = tasks, wanted, client
        self._lsl = load_pylsl()
        self._inlet: Any = None
        self._layout: Layout | None = None
        self._shift: float | None = None
        self._heard = -SILENCE_SECONDS

    @property
    def silent(self) -> bool:
        return time.monotonic() - self._heard > SILENCE_SECONDS

    @property
    def connected(self) -> bool:
        return self._inlet is not None

    def connect(self, info: Any) -> None:
        """Try once. A stream that cannot be labelled raises `UserError`."""
        lsl, self._heard = self._lsl, time.monotonic()
        if info.channel_format() == lsl.cf_string:
            raise UserError("it carries text, not samples")
        inlet = lsl.StreamInlet(info, recover=False, processing_flags=lsl.proc_clocksync)
        try:
            described = inlet.info(CONNECT_SECONDS)
            layout, self._columns = self._describe(described)
            inlet.time_correction(CONNECT_SECONDS)
            inlet.open_stream(CONNECT_SECONDS)
        except (lsl.util.TimeoutError, lsl.util.LostError):
            return
        if layout != self._layout:
            self.close()
            self._layout, self._recording = layout, f"lsl.{new_run()}"
            self._clock = SampleClock(layout.rate, len(layout.channels))
        self._inlet, self.uid, self._heard = inlet, info.uid(), time.monotonic()
        self._shift = None
        about = self.stream, layout.channels, layout.rate, " and ".join(layout.tasks)
        _log.info("Stream %r: bridging %s at %g Hz, for %s", *about)

    def pump(self) -> None:
        """Send on whatever has arrived."""
        try:
            while self._inlet:
                rows, stamps = self._inlet.pull_chunk(0.0, 1024)
                if not len(stamps):
                    break
                self._heard = time.monotonic()
                samples = np.asarray(rows, np.float32)[:, self._columns]
                if self._shift is None:
                    # Some programs stamp Unix time, and not LSL's clock.
                    behind = self._lsl.local_clock() - stamps[-1]
                    self._shift = behind if abs(behind) > FOREIGN_CLOCK_SECONDS else 0.0
                self._send(self._clock.push(samples, np.asarray(stamps) + self._shift))
        except (self._lsl.util.TimeoutError, self._lsl.util.LostError):
            _log.warning("Stream %r: the device is gone; waiting for it to return", self.stream)
            self._inlet, self._heard = None, -SILENCE_SECONDS
            self._send(self._clock.flush())

    def close(self) -> None:
        if self._layout:
            self._send(self._clock.flush())
            last = Chunk(self._layout, b"", self._clock.next, self._recording, end=True)
            self._client.send(self.stream, last, topic=self.topic)
        self._inlet = self._layout = None

    def _send(self, runs: Sequence[Placed]) -> None:
        assert self._layout
        to_unix = time.time() - self._lsl.local_clock()
        for index, moment, samples in runs:
            data = samples.astype("<f4").tobytes()
            chunk = Chunk(self._layout, data, index, self._recording, moment + to_unix)
            self._client.send(self.stream, chunk, topic=self.topic)

    def _describe(self, info: Any) -> tuple[Layout, list[int]]:
        wanted, names, stated = self._wanted, [], []
        entry = info.desc().child("channels").child("channel")
        for number in range(1, info.channel_count() + 1):
            names.append(entry.child_value("label") or entry.child_value("name") or str(number))
            stated.append(entry.child_value("unit"))
            entry = entry.next_sibling()
        if not (rate := wanted.rate or info.nominal_srate()):
            raise UserError("it states no regular rate: give --rate in Hz")
        channels: dict[int, tuple[str, str]] = {}
        for task in self._tasks:
            choice = Choice(task, wanted.channel, wanted.unit)
            picked = choice.pick(names, stated)
            own = [names[n] for n in picked]
            units = choice.units(own, [stated[n] for n in picked])
            channels |= zip(picked, zip(choice.chunk_names(own), units, strict=True), strict=True)
        sent_names, sent_units = zip(*channels.values(), strict=True)
        layout = Layout(rate, sent_units, sent_names, tuple(task.name for task in self._tasks))
        find_routes({task.name: task for task in self._tasks}, "", layout)
        return layout, list(channels)


def bridge(client: Sender, wanted: Wanted, stop: threading.Event) -> None:
    """Bridge every wanted stream that is on the network or joins it, until `stop` is set."""
    lsl = load_pylsl()
    resolver = lsl.ContinuousResolver(forget_after=SILENCE_SECONDS)
    devices: dict[tuple[str, str], Device] = {}
    seen: set[str] = set()
    found, look_at = lsl.resolve_streams(1.0), time.monotonic()
    try:
        while not stop.wait(POLL_SECONDS):
            if time.monotonic() >= look_at:
                _adopt(
                    [info for info in found if info.uid() not in seen],
                    devices,
                    seen,
                    wanted,
                    client,
                )
                found, look_at = resolver.results(), time.monotonic() + 0.25
            for device in devices.values():
                device.pump()
    finally:
        for device in devices.values():
            device.close()
        client.flush()


def _adopt(
    found: Sequence[Any],
    devices: dict[tuple[str, str], Device],
    ignored: set[str],
    wanted: Wanted,
    client: Sender,
) -> None:
    """Connect to what is new or has come back. A refusal is fatal only while nothing flows."""
    offers = [(info, tasks) for info in found if (tasks := wanted.tasks_for(info))]
    refusals = []
    for info, tasks in offers:
        key = identity(info), tasks[0].topic
        rivals = {identity(other) for other, its in offers if its[0].topic == key[1]}
        rivals |= {name for name, topic in devices if topic == key[1]}
        device = devices.get(key)
        try:
            if device is None and wanted.stream and len(rivals) > 1:
                raise UserError(
                    f"--stream names one device, and there are {sorted(rivals)}: add --name"
                )
            device = device or Device(wanted.stream or key[0], tasks, wanted, client)
            if device.silent and not (device.connected and device.uid == info.uid()):
                device.connect(info)
            devices[key] = device
        except UserError as error:
            ignored.add(info.uid())
            refusals.append(f"LSL stream {info.name()!r}: {error}")
    if refusals and not devices:
        raise UserError("; ".join(dict.fromkeys(refusals)))
    for refusal in refusals:
        _log.error("Left out: %s", refusal)
