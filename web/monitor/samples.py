"""The recent samples of one recording, as a trace and as a spectrogram. Knows no Kafka."""

import base64
import math
from typing import Any

import numpy as np

from physiostream.model.task import Floats, Task
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.records import Label
from physiostream.stream.signals.spectrum import spectrogram
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.windowing.routes import route_for

MAX_VALUES = 4_000_000
"""16 MB: eleven hours of one channel at 100 Hz."""
MAX_CHANNELS = 6
TRACE_POINTS = 4000
COLUMNS = 480
TOP_HZ = 30.0
RANGE_DB = 40.0
_FRAME_SECONDS = 2.56
_DIMMEST_PEAK_DB = -33.0


class SampleRing:
    """A ring of samples, addressed by the device's index. What never came is NaN."""

    def __init__(self, chunk: Chunk, task: Task | None, *, restarted: bool = False) -> None:
        """With no `task`, as for a user's own model, the first few channels are kept as sent."""
        layout = chunk.layout
        self._task = task
        self._intake = Intake("", chunk.recording, layout, next=chunk.index)
        self._restarted = restarted
        self._columns = list(range(min(len(layout.channels), MAX_CHANNELS)))
        self._factors: Floats | float = 1.0
        self.units = layout.units[:MAX_CHANNELS]
        if task:
            route = route_for(task, layout)
            self._columns, self.units = route.columns, task.units_of(len(route.columns))
            self._factors = route.factors
        self.rate = layout.rate
        self.channels = [layout.channels[at] for at in self._columns]
        self._ring = np.empty((MAX_VALUES // len(self._columns), len(self._columns)), np.float32)
        self._first = chunk.index
        self._write(chunk)

    def push(self, chunk: Chunk) -> "SampleRing":
        """Return the signal that holds `chunk`: a new one after a restart or another montage."""
        fit, layout = self._intake.fit(chunk, 0), self._intake.layout
        if fit.relation in ("unlike", "clashes"):
            return SampleRing(chunk, self._task, restarted=True)
        if fit.relation not in ("follows", "ahead"):
            return self
        self._intake.period = fit.period
        if (chunk.layout.channels, chunk.layout.unit) != (layout.channels, layout.unit):
            return SampleRing(chunk, self._task, restarted=self._restarted)
        self._write(chunk)
        return self

    @property
    def seconds(self) -> float:
        """Where the samples end."""
        return self._intake.next / self.rate

    def shift(self, label: Label) -> float | None:
        """Seconds from the label's scale to this one; None when they cannot be lined up."""
        if label.recording == self._intake.recording and not self._restarted:
            return 0.0
        # A derived recording may begin at any index, so only the clock tells where.
        if label.time is None or self._intake.origin is None:
            return None
        return label.time - label.end - self._intake.origin

    def trace(self, start: float, end: float, shift: float = 0.0) -> dict[str, Any]:
        """Samples between two times. Thinning keeps the extremes, so no spike is lost."""
        first = round((start + shift) * self.rate)
        count = min(round((end - start) * self.rate), len(self._ring))
        points = TRACE_POINTS * MAX_CHANNELS // max(MAX_CHANNELS, len(self.channels))
        size = math.ceil(2 * count / points) if count > points else 1
        values = self._at(np.arange(first, first + count // size * size))
        if size > 1:
            buckets = values.reshape(-1, size, len(self.channels))
            extremes = np.fmin.reduce(buckets, 1), np.fmax.reduce(buckets, 1)
            values = np.stack(extremes, 1).reshape(-1, len(self.channels))
        return {
            "start": start,
            "end": end,
            "step": max(1, size / 2) / self.rate,
            "rate": self.rate,
            "channels": self.channels,
            "units": self.units,
            "samples": np.ascontiguousarray(values.T),
        }

    def spectrogram(self, start: float, end: float, shift: float = 0.0) -> dict[str, Any]:
        """Columns of bytes, low frequencies first: 1 to 255 spans `RANGE_DB`, and 0 is no data."""
        # Columns on a fixed grid stay the same while the view slides.
        step = 2.0 ** math.ceil(math.log2(max(end - start, 1) / COLUMNS))
        first = math.floor(start / step)
        edges = np.arange(first, max(math.ceil(end / step), first + 1) + 1) * step
        alike = [at for at, unit in enumerate(self.units) if unit == self.units[0]]
        bin_hz, decibels = spectrogram(
            lambda low, high: self._at(np.arange(low, high))[:, alike].T,
            self.rate,
            edges + shift,
            frame_s=_FRAME_SECONDS,
            top_hz=TOP_HZ,
        )
        return {
            "start": first * step,
            "step": step,
            "bins": decibels.shape[1],
            "binHz": bin_hz,
            "rangeDb": RANGE_DB,
            "levels": base64.b64encode(_levels(decibels).tobytes()).decode(),
        }

    def _write(self, chunk: Chunk) -> None:
        held_to, room = self._intake.next, len(self._ring)
        if (fresh := self._intake.sift(chunk)[1]) is None:
            return
        self._intake.extend(fresh, 4 * len(fresh.layout.channels))
        stop = self._intake.next
        self._ring[np.arange(max(held_to, fresh.index - room), fresh.index) % room] = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            values = fresh.samples.T[:, self._columns] * self._factors
        self._ring[np.arange(fresh.index, stop) % room] = values
        self._first = max(self._first, stop - room)

    def _at(self, indices: np.ndarray[Any, Any]) -> Floats:
        values: Floats = self._ring[indices % len(self._ring)]
        values[(indices < self._first) | (indices >= self._intake.next)] = np.nan
        return values


def _levels(decibels: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    known = np.isfinite(decibels)
    levels = np.zeros(decibels.shape, np.uint8)
    if known.any():
        # The floor keeps a flat line dark instead of stretching it over the colours.
        top = max(float(np.percentile(decibels[known], 99.5)), _DIMMEST_PEAK_DB)
        levels[known] = np.clip(255 + (decibels[known] - top) * 254 / RANGE_DB, 1, 255)
    return levels
