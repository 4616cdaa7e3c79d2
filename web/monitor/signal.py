"""The recent samples of one recording, as a trace and as a spectrogram. Knows no Kafka."""

import base64
import math
import warnings
from typing import Any

import numpy as np

from physiostream.model.task import Floats, Task
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.messages.records import Label
from physiostream.stream.windowing.feed import HEAD_BYTES, Feed
from physiostream.stream.windowing.routes import find_routes

MAX_VALUES = 4_000_000
"""16 MB: eleven hours of one channel at 100 Hz."""
MAX_CHANNELS = 6
TRACE_POINTS = 4000
COLUMNS = 480
TOP_HZ = 30.0
RANGE_DB = 40.0
_SEGMENTS = 4


class Signal:
    """A ring of samples, addressed by the device's index. What never came is NaN."""

    def __init__(self, chunk: Chunk, task: Task | None, *, restarted: bool = False) -> None:
        """With no `task`, as for a user's own model, the first few channels are kept as sent."""
        layout = chunk.layout
        self._task = task
        self._feed = Feed("", chunk.recording, chunk.recording, layout)
        self._restarted = restarted
        self._columns = list(range(min(len(layout.channels), MAX_CHANNELS)))
        self._factors: Floats | float = 1.0
        self.units = layout.units[:MAX_CHANNELS]
        if task:
            alone = Layout(layout.rate, layout.unit, layout.channels)
            (route,) = find_routes({task.name: task}, task.name, alone)
            self._columns, self.units = route.columns, task.units
            self._factors = 1.0 if route.factors is None else route.factors
        self.rate = layout.rate
        self.channels = [layout.channels[at] for at in self._columns]
        self._ring = np.empty((MAX_VALUES // len(self._columns), len(self._columns)), np.float32)
        self._first = self._feed.next = chunk.index
        self._write(chunk)

    def push(self, chunk: Chunk) -> "Signal":
        """Return the signal that holds `chunk`: a new one after a restart or another montage."""
        verdict, layout = self._feed.judge(chunk), self._feed.layout
        if verdict in ("restarts", "changes rate"):
            return Signal(chunk, self._task, restarted=True)
        if chunk.index + chunk.length <= self._feed.next:
            return self
        if (chunk.layout.channels, chunk.layout.unit) != (layout.channels, layout.unit):
            return Signal(chunk, self._task, restarted=self._restarted)
        self._write(chunk)
        return self

    @property
    def seconds(self) -> float:
        """Where the samples end."""
        return self._feed.next / self.rate

    def shift(self, label: Label) -> float | None:
        """Seconds from the label's scale to this one; None when they cannot be lined up."""
        if label.recording == self._feed.name and not self._restarted:
            return 0.0
        # A derived recording may begin at any index, so only the clock tells where.
        if label.time is None or self._feed.origin is None:
            return None
        return label.time - label.end - self._feed.origin

    def trace(self, start: float, end: float, shift: float = 0.0) -> dict[str, Any]:
        """Samples between two times. Thinning keeps the extremes, so no spike is lost."""
        first = round((start + shift) * self.rate)
        count = min(round((end - start) * self.rate), len(self._ring))
        size = math.ceil(2 * count / TRACE_POINTS) if count > TRACE_POINTS else 1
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
        size = 2 ** max(3, round(math.log2(2 * self.rate)))
        # Columns on a fixed grid stay the same while the view slides.
        step = 2.0 ** math.ceil(math.log2(max(end - start, 1) / COLUMNS))
        edges = np.arange(math.floor(start / step), math.ceil(end / step)) * step
        alike = [at for at, unit in enumerate(self.units) if unit == self.units[0]]
        affordable = MAX_VALUES // (COLUMNS * size * len(self.units))
        segments = max(1, min(_SEGMENTS, affordable, int(2 * step * self.rate / size)))
        centres = edges[:, None] + shift + (np.arange(segments) + 0.5) * step / segments
        bins = min(size // 2, round(TOP_HZ * size / self.rate))
        power = np.empty((len(edges), bins))
        block = max(1, MAX_VALUES // (8 * size * segments * len(self.units)))
        for at in range(0, len(edges), block):
            firsts = (centres[at : at + block] * self.rate).astype(np.int64) - size // 2
            pieces = self._at(firsts[..., None] + np.arange(size))[..., alike]
            power[at : at + block] = _power(pieces)[:, 1 : bins + 1]
        return {
            "start": math.floor(start / step) * step,
            "step": step,
            "bins": bins,
            "binHz": self.rate / size,
            "rangeDb": RANGE_DB,
            "levels": base64.b64encode(_levels(power).tobytes()).decode(),
        }

    def _write(self, chunk: Chunk) -> None:
        feed, room = self._feed, len(self._ring)
        stop = chunk.index + chunk.length
        if chunk.index == 0 and not feed.head:
            feed.head = chunk.data[:HEAD_BYTES]
        if chunk.index > feed.next:
            self._ring[np.arange(max(feed.next, chunk.index - room), chunk.index) % room] = np.nan
        fresh = max(chunk.index, feed.next)
        with np.errstate(over="ignore", invalid="ignore"):
            values = chunk.samples.T[fresh - chunk.index :, self._columns] * self._factors
        self._ring[np.arange(fresh, stop) % room] = values
        feed.next, self._first = stop, max(self._first, stop - room)
        if chunk.time is not None or feed.last_time is None:
            feed.last_index, feed.last_time = chunk.index, chunk.time

    def _at(self, indices: np.ndarray[Any, Any]) -> Floats:
        values: Floats = self._ring[indices % len(self._ring)]
        values[(indices < self._first) | (indices >= self._feed.next)] = np.nan
        return values


def _power(pieces: Floats) -> np.ndarray[Any, Any]:
    """(columns, segments, samples, channels) to (columns, bins), by Welch's method."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        tapered = (pieces - pieces.mean(2, keepdims=True)) * np.hanning(pieces.shape[2])[:, None]
        return np.asarray(np.nanmean(np.square(np.abs(np.fft.rfft(tapered, axis=2))).sum(3), 1))


def _levels(power: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    known = np.isfinite(power)
    levels = np.zeros(power.shape, np.uint8)
    if known.any():
        decibels = 10 * np.log10(power[known] + 1e-12)
        # The floor keeps a flat line dark instead of stretching it over the colours.
        top = max(float(np.percentile(decibels, 99.5)), 0.0)
        levels[known] = np.clip(255 + (decibels - top) * 254 / RANGE_DB, 1, 255)
    return levels
