"""Bridge Lab Streaming Layer streams into Kafka."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.model.task import Floats, Task
from physiostream.replay.devices.partner import Joiner, is_partner
from physiostream.replay.files.choice import Choice, Lead, combine
from physiostream.replay.files.signal import Seconds
from physiostream.replay.pacing import Sender, new_run
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.signals.clock import Placed, SampleClock
from physiostream.stream.signals.kinds import kinds, motion
from physiostream.stream.windowing.routes import find_routes

POLL_SECONDS = 0.05
CONNECT_SECONDS = 2.0
SILENCE_SECONDS = 3.0
FOREIGN_CLOCK_SECONDS = 3600
_OPENBCI_BOARDS = (4, 8, 16)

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
        # OpenBCI's program calls its spectra and band powers EEG too. Only their width differs.
        if (
            info.source_id().startswith("openbci")
            and info.type().lower() == "eeg"
            and info.channel_count() not in _OPENBCI_BOARDS
        ):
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
        self._inlets: list[Any] = []
        """The device's own, and its gyroscope's if that is apart."""
        self._layout: Layout | None = None
        self._shift: float | None = None
        self._heard = -SILENCE_SECONDS

    @property
    def silent(self) -> bool:
        return time.monotonic() - self._heard > SILENCE_SECONDS

    @property
    def connected(self) -> bool:
        return bool(self._inlets)

    def connect(self, *infos: Any) -> None:
        """Try once. A stream that cannot be labelled raises `UserError`."""
        lsl, info, self._heard = self._lsl, infos[0], time.monotonic()
        if info.channel_format() == lsl.cf_string:
            raise UserError("it carries text, not samples")
        flags = lsl.proc_clocksync
        inlets = [lsl.StreamInlet(each, recover=False, processing_flags=flags) for each in infos]
        try:
            layout, self._leads = self._describe(*(each.info(CONNECT_SECONDS) for each in inlets))
            for inlet in inlets:
                inlet.time_correction(CONNECT_SECONDS)
                inlet.open_stream(CONNECT_SECONDS)
        except (lsl.util.TimeoutError, lsl.util.LostError):
            return
        self._width = info.channel_count()
        self._joiner = Joiner(self._width, layout.rate) if infos[1:] else None
        if layout != self._layout:
            self.close()
            self._layout, self._recording = layout, f"lsl.{new_run()}"
            self._clock = SampleClock(layout.rate, len(layout.channels))
        self._inlets, self.uid, self._heard = inlets, info.uid(), time.monotonic()
        self._shift = None
        about = self.stream, layout.channels, layout.rate, " and ".join(layout.tasks)
        _log.info("Stream %r: bridging %s at %g Hz, for %s", *about)

    def pump(self) -> None:
        """Send on whatever has arrived."""
        try:
            if self._joiner and self._inlets:
                for rows, stamps in self._pull(self._inlets[1]):
                    self._joiner.turn(rows, stamps)
                self._take(np.zeros((0, self._width), np.float32), np.zeros(0))
            for rows, stamps in self._pull(self._inlets[0]) if self._inlets else ():
                self._heard = time.monotonic()
                self._take(rows, stamps)
        except (self._lsl.util.TimeoutError, self._lsl.util.LostError):
            _log.warning("Stream %r: the device is gone; waiting for it to return", self.stream)
            self._inlets, self._heard = [], -SILENCE_SECONDS
            self._send(self._clock.flush())

    def close(self) -> None:
        if self._layout:
            self._send(self._clock.flush())
            last = Chunk(self._layout, b"", self._clock.next, self._recording, end=True)
            self._client.send(self.stream, last, topic=self.topic)
        self._inlets, self._layout = [], None

    def _pull(self, inlet: Any) -> Iterator[tuple[Floats, Seconds]]:
        while len((pulled := inlet.pull_chunk(0.0, 1024))[1]):
            if self._shift is None:
                # Some programs stamp Unix time, and not LSL's clock.
                behind = self._lsl.local_clock() - pulled[1][-1]
                self._shift = behind if abs(behind) > FOREIGN_CLOCK_SECONDS else 0.0
            yield np.asarray(pulled[0], np.float32), np.asarray(pulled[1]) + self._shift

    def _take(self, rows: Floats, stamps: Seconds) -> None:
        if self._joiner:
            rows, stamps = self._joiner.push(rows, stamps)
        self._send(self._clock.push(combine(self._leads, rows.T.__getitem__).T, stamps))

    def _send(self, runs: Sequence[Placed]) -> None:
        assert self._layout
        to_unix = time.time() - self._lsl.local_clock()
        for index, moment, samples in runs:
            data = samples.astype("<f4").tobytes()
            chunk = Chunk(self._layout, data, index, self._recording, moment + to_unix)
            self._client.send(self.stream, chunk, topic=self.topic)

    def _describe(self, info: Any, partner: Any = None) -> tuple[Layout, list[Lead]]:
        wanted, (names, stated) = self._wanted, _channels(info)
        if partner:
            names, stated = names + list(motion.AXES[3:]), stated + _channels(partner)[1][:3]
        if not (rate := wanted.rate or info.nominal_srate()):
            raise UserError("it states no regular rate: give --rate in Hz")
        leads: dict[object, Lead] = {}
        for task in self._tasks:
            choice = Choice(task, wanted.channel, wanted.unit)
            own, units, terms = zip(*choice.leads(names, stated), strict=True)
            described = map(Lead, choice.chunk_names(own), choice.units(own, units), terms)
            leads |= {each.terms: each for each in described}
        sent_names, sent_units, _ = zip(*leads.values(), strict=True)
        layout = Layout(rate, sent_units, sent_names, tuple(task.name for task in self._tasks))
        find_routes({task.name: task for task in self._tasks}, "", layout)
        return layout, list(leads.values())


def _channels(info: Any) -> tuple[list[str], list[str]]:
    """Return their names and units."""
    names, stated, entry = [], [], info.desc().child("channels").child("channel")
    for number in range(1, info.channel_count() + 1):
        names.append(entry.child_value("label") or entry.child_value("name") or str(number))
        stated.append(entry.child_value("unit"))
        entry = entry.next_sibling()
    return names, stated


def bridge(client: Sender, wanted: Wanted, stop: threading.Event) -> None:
    """Bridge every wanted stream that is on the network or joins it, until `stop` is set."""
    lsl = load_pylsl()
    resolver = lsl.ContinuousResolver(forget_after=SILENCE_SECONDS)
    devices: dict[tuple[str, str], Device] = {}
    seen: set[str] = set()
    met: dict[str, float] = {}
    found, look_at = lsl.resolve_streams(1.0), time.monotonic()
    try:
        while not stop.wait(POLL_SECONDS):
            if time.monotonic() >= look_at:
                _adopt(
                    [info for info in found if info.uid() not in seen],
                    devices,
                    seen,
                    met,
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
    met: dict[str, float],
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
        device, partners = devices.get(key), []
        if any(info.channel_count() < len(task.channels) for task in tasks):
            partners = [other for other in found if is_partner(info, other)][:1]
            # A program may open its outlets one after the other.
            if (
                not partners
                and time.monotonic() - met.setdefault(info.uid(), time.monotonic())
                < SILENCE_SECONDS
            ):
                continue
        try:
            if device is None and wanted.stream and len(rivals) > 1:
                raise UserError(
                    f"--stream names one device, and there are {sorted(rivals)}: add --name"
                )
            device = device or Device(wanted.stream or key[0], tasks, wanted, client)
            if device.silent and not (device.connected and device.uid == info.uid()):
                device.connect(info, *partners)
            devices[key] = device
        except UserError as error:
            ignored.add(info.uid())
            refusals.append(f"LSL stream {info.name()!r}: {error}")
    if refusals and not devices:
        raise UserError("; ".join(dict.fromkeys(refusals)))
    for refusal in refusals:
        _log.error("Left out: %s", refusal)
