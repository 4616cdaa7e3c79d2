"""A recording's samples as the worker placed them, as a trace and a spectrogram. Knows no Kafka."""

import base64
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from physiostream.model.errors import UserError
from physiostream.model.task import Floats, Task
from physiostream.stream.messages.chunk import Chunk, StampedChunk
from physiostream.stream.messages.records import RecordingState
from physiostream.stream.signals.kinds import kinds
from physiostream.stream.signals.spectrum import spectrogram
from physiostream.stream.windowing.routes import route_for, same_rate
from physiostream.stream.windowing.stamps import Numbering

MAX_VALUES = 8_000_000
"""32 MB: 22 hours of one channel at 100 Hz."""
MAX_PIECES = 200_000
MAX_CHANNELS = 6
TRACE_POINTS = 4000
COLUMNS = 480
TOP_HZ = 30.0
RANGE_DB = 40.0
_FRAME_SECONDS = 2.56
_DIMMEST_PEAK_DB = -33.0


class Montage(NamedTuple):
    channels: tuple[str, ...]
    units: tuple[str, ...]
    keys: tuple[str, ...]
    """What decides whether two chunks hold the same channels."""


class Piece(NamedTuple):
    offset: int
    start: int
    """Counted from the recording's sample 0."""
    stop: int
    montage: Montage
    values: Floats
    """(n, channels)"""


class Placer:
    """Turns a stream's chunks into the pieces of one recording and task."""

    def __init__(
        self, state: RecordingState, task: Task | None, topic: str, origin: float | None
    ) -> None:
        """With no `task`, as for a user's own model, the first few channels are kept as sent."""
        self._state, self._task, self._origin = state, task, origin
        self._default = kinds()[topic].default_task
        # A restart turns `night` into `night~1`.
        self._names = state.recording, (state.recording or "").rpartition("~")[0]
        self._route = lru_cache(maxsize=16)(partial(route_for, task)) if task else None
        self._numbering: Numbering | None = None
        self.rate = state.rate or 0.0

    def pieces(
        self,
        chunks: Iterable[tuple[int, Chunk]],
        near: float,
        *,
        last: bool = True,
        back: bool = False,
    ) -> list[Piece]:
        """Take chunks with their offsets, in order. They begin about `near` seconds in.

        With `back` they end there. With `last` no more are to follow them.
        """
        found, step = [], -1 if back else 1
        for offset, chunk in list(self._numbered(chunks, last))[::step]:
            start, counter = chunk.index - self._state.first_index, self._state.counter
            self.rate = self.rate or chunk.layout.rate
            if counter:
                start += counter * max(0, round((near * self.rate - start) / counter))
                near = start / self.rate
            # The worker refuses such a chunk too, and says why on `rejected`.
            with suppress(UserError):
                if chunk.data and same_rate(chunk.layout.rate, self.rate):
                    found.append(Piece(offset, start, start + chunk.length, *self._read(chunk)))
        return found[::step]

    def _numbered(
        self, chunks: Iterable[tuple[int, Chunk]], last: bool
    ) -> Iterator[tuple[int, Chunk]]:
        offset = 0
        for offset, chunk in chunks:
            if chunk.recording not in self._names or self._state.task not in (
                chunk.layout.tasks or (self._default,)
            ):
                continue
            if not isinstance(chunk, StampedChunk):
                yield offset, chunk
            elif self._origin is not None:
                layout = replace(chunk.layout, rate=self.rate or chunk.layout.rate)
                self._numbering = self._numbering or Numbering(
                    "", chunk.recording, layout, due=self._origin
                )
                with suppress(UserError):
                    # Its place in the log says nothing: the worker waited for those before it.
                    yield from ((0, each) for each in self._numbering.push(chunk))
        if last and self._numbering:
            yield from ((0, each) for each in self._numbering.flush())
            self._numbering = None

    def _read(self, chunk: Chunk) -> tuple[Montage, Floats]:
        layout = chunk.layout
        if not (self._route and self._task):
            names = layout.channels[:MAX_CHANNELS]
            return Montage(names, layout.units[:MAX_CHANNELS], names), chunk.samples.T[
                :, :MAX_CHANNELS
            ]
        route = self._route(layout)
        values = np.frombuffer(chunk.data if route.as_sent else route.take(chunk), "<f4")
        units = self._task.units_of(len(route.names))
        return Montage(route.names, units, route.channels), values.reshape(-1, len(units))


class Samples:
    """Pieces in the order of the log. Where two overlap, the worker took the first."""

    def __init__(self) -> None:
        self._pieces: list[Piece] = []
        self._spans = np.zeros((2, 0), np.int64)
        self._values = 0

    @property
    def full(self) -> bool:
        return self._values > MAX_VALUES or len(self._pieces) > MAX_PIECES

    @property
    def stop(self) -> int:
        """Where the latest chunks end."""
        return int(self._spans[1, -8:].max(initial=0))

    def add(self, pieces: list[Piece], *, earlier: bool = False) -> None:
        spans = np.array([(each.start, each.stop) for each in pieces], np.int64).reshape(-1, 2).T
        self._spans = np.hstack([spans, self._spans] if earlier else [self._spans, spans])
        at = 0 if earlier else len(self._pieces)
        self._pieces[at:at] = pieces
        self._values += sum(each.values.size for each in pieces)
        while self.full and not earlier:
            self._values -= self._pieces.pop(0).values.size
            self._spans = self._spans[:, 1:]

    def trace(
        self, rate: float, start: float, end: float, read: tuple[int, int] | None = None
    ) -> dict[str, Any] | None:
        """Samples between two times. Thinning keeps the extremes, so no spike is lost.

        `read` is where a window stops, and the offset at which the model read it. Samples before
        that stop which came later are left out.
        """
        first = round(start * rate)
        count = min(round((end - start) * rate), MAX_VALUES)
        pieces = self._within(first, first + count)
        stop, offset = read or (first + count, 2**62)
        on_time = [each for each in pieces if each.offset <= offset and each.start < stop]
        if not on_time:
            return None
        montage = max(on_time, key=lambda each: min(each.stop, stop)).montage
        values = _joined(on_time, montage, first, first + count)
        values[max(0, stop - first) :] = _joined(pieces, montage, max(stop, first), first + count)
        points = TRACE_POINTS * MAX_CHANNELS // max(MAX_CHANNELS, len(montage.channels))
        size = math.ceil(2 * count / points) if count > points else 1
        if size > 1:
            buckets = values[: count // size * size].reshape(-1, size, values.shape[1])
            extremes = np.fmin.reduce(buckets, 1), np.fmax.reduce(buckets, 1)
            values = np.stack(extremes, 1).reshape(-1, values.shape[1])
        return {
            "start": start,
            "end": end,
            "step": max(1, size / 2) / rate,
            "rate": rate,
            "channels": montage.channels,
            "units": montage.units,
            "samples": np.ascontiguousarray(values.T),
        }

    def spectrogram(self, rate: float, start: float, end: float) -> dict[str, Any] | None:
        """Columns of bytes, low frequencies first: 1 to 255 spans `RANGE_DB`, and 0 is no data."""
        if not self._pieces:
            return None
        # Columns on a fixed grid stay the same while the view slides.
        step = 2.0 ** math.ceil(math.log2(max(end - start, 1) / COLUMNS))
        first = math.floor(start / step)
        edges = np.arange(first, max(math.ceil(end / step), first + 1) + 1, dtype=np.float64) * step

        def read(low: int, high: int) -> Floats:
            pieces = self._within(low, high)
            montage = (pieces or self._pieces)[-1].montage
            return _joined(pieces, montage, low, high)[:, : montage.units.count(montage.units[0])].T

        bin_hz, decibels = spectrogram(read, rate, edges, frame_s=_FRAME_SECONDS, top_hz=TOP_HZ)
        return {
            "start": first * step,
            "step": step,
            "bins": decibels.shape[1],
            "binHz": bin_hz,
            "rangeDb": RANGE_DB,
            "levels": base64.b64encode(_levels(decibels).tobytes()).decode(),
        }

    def _within(self, low: int, high: int) -> list[Piece]:
        overlaps = (self._spans[0] < high) & (self._spans[1] > low)
        return [self._pieces[at] for at in np.flatnonzero(overlaps).tolist()]


def _joined(pieces: list[Piece], montage: Montage, low: int, high: int) -> Floats:
    """Return (n, channels), with NaN for what never came, or came from other channels."""
    values = np.full((max(0, high - low), len(montage.channels)), np.nan, np.float32)
    for each in reversed(pieces):
        first, stop = max(low, each.start), min(high, each.stop)
        if each.montage.keys == montage.keys and first < stop:
            values[first - low : stop - low] = each.values[first - each.start : stop - each.start]
    return values


def _levels(decibels: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    known = np.isfinite(decibels)
    levels = np.zeros(decibels.shape, np.uint8)
    if known.any():
        # The floor keeps a flat line dark instead of stretching it over the colours.
        top = max(float(np.percentile(decibels[known], 99.5)), _DIMMEST_PEAK_DB)
        levels[known] = np.clip(255 + (decibels[known] - top) * 254 / RANGE_DB, 1, 255)
    return levels
