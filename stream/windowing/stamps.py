"""Stamped chunks in any order, to numbered chunks in order."""

import math
from bisect import insort
from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.stream.messages.chunk import MAX_SECONDS, Chunk, Layout, StampedChunk
from physiostream.stream.signals.clock import SampleClock, interpolate, longest_step
from physiostream.stream.signals.kind import Kind
from physiostream.stream.signals.kinds import kinds
from physiostream.stream.signals.units import topic_of

PATIENCE_SECONDS = 5
"""A chunk that is missing is given up once this much has come after it."""
SILENCE_SECONDS = 30
"""Or once nothing at all has come for this long."""
_MOST_HELD, _MOST_HELD_BYTES = 512, 1_000_000
_REMEMBERED = 64
# Interpolation must not turn a small chunk into a huge one.
_MOST_STRETCH = 4
# Unix seconds are exact to a quarter of a microsecond only.
_SLACK = 0.01


def check_stamped(chunk: StampedChunk) -> None:
    if not (chunk.rate_stated or _kind(chunk.layout).uneven):
        raise UserError("these samples are counted, never interpolated: give `rate` with `times`")


class Batch(msgspec.Struct, frozen=True, order=True, gc=False):
    first: float
    last: float
    stamps: bytes = b""
    data: bytes = b""


class Numbering(msgspec.Struct, gc=False):
    """One recording's grid, which begins at its earliest stamp and keeps its first rate."""

    stream: str
    recording: str
    layout: Layout
    first_offset: int = 0
    seen: float = 0.0
    offset: int = 0
    """Of the latest chunk, like `seen`."""
    next: int = 0
    due: float | None = None
    """The time of sample `next`."""
    tail: Batch | None = None
    """It ends at the latest stamp taken, and holds the samples that are still needed."""
    held: list[Batch] = []
    recent: list[tuple[float, float]] = []
    """The spans of the last chunks, by which a repeat is known."""

    def push(self, chunk: StampedChunk) -> list[Chunk]:
        """Return what can be numbered now. A chunk that raises `UserError` changes nothing."""
        if (chunk.layout.channels, chunk.layout.unit) != (self.layout.channels, self.layout.unit):
            raise UserError("its channels or unit have changed: give it a new `recording`")
        stamps = np.frombuffer(chunk.stamps)
        span = (float(stamps[0]), float(stamps[-1])) if len(stamps) else None
        if span and span not in self.recent:
            self._check(*span)
            insort(self.held, Batch(*span, chunk.stamps, chunk.data))
            self.recent = [*self.recent[1 - _REMEMBERED :], span]
        return self.flush(end=True) if chunk.end else list(self._release(patient=True))

    def flush(self, *, end: bool = False) -> list[Chunk]:
        """Stop waiting for what is missing."""
        chunks = list(self._release(patient=False))
        if self.tail and not _kind(self.layout).uneven:
            chunks += self._count(Batch(self.tail.last, self.tail.last), flush=True)
        if end and self.tail:
            chunks.append(Chunk(self.layout, b"", self.next, self.recording, self.due, True))
        return chunks

    def _check(self, first: float, last: float) -> None:
        if self.tail and last < self.tail.last:
            raise UserError(
                f"its `times` end {self.tail.last - last:.1f} s before samples that were taken "
                "already: send a backlog under another `recording`, and check the device's clock"
            )
        starts = [first, *(batch.first for batch in self.held[:1]), self.due or first]
        if last - min(starts) + self.next / self.layout.rate > MAX_SECONDS:
            raise UserError("its `times` lie years after the recording's others: check the clock")

    def _release(self, *, patient: bool) -> Iterator[Chunk]:
        kind = _kind(self.layout)
        step = longest_step(1 / self.layout.rate, kind.stamp_jitter_s)
        while self.held:
            follows = self.tail and self.held[0].first - self.tail.last <= step
            if patient and not follows and self._may_wait():
                return
            batch = self.held.pop(0)
            yield from self._interpolate(batch, step) if kind.uneven else self._count(batch)

    def _may_wait(self) -> bool:
        if len(self.held) > _MOST_HELD or sum(len(b.data) for b in self.held) > _MOST_HELD_BYTES:
            return False
        # However long chunks are, one may overtake another.
        lone = self.tail is not None and len(self.held) == 1
        return lone or sum(batch.last - batch.first for batch in self.held) < PATIENCE_SECONDS

    def _interpolate(self, batch: Batch, step: float) -> Iterator[Chunk]:
        stamps, samples = self._after_tail(batch)
        fresh = np.diff(np.maximum.accumulate(stamps), prepend=-np.inf) > 0
        stamps, samples, rate = stamps[fresh], samples[fresh], self.layout.rate
        # A whole millisecond, as in a label's `time`, so that a reader can find the same grid.
        begins = stamps[0] if self.due is None else self.due - self.next / rate
        origin = math.ceil(1000 * begins - _SLACK) / 1000
        edges = np.flatnonzero(np.diff(stamps) > step) + 1
        for times, part in zip(np.split(stamps, edges), np.split(samples, edges), strict=True):
            moments = (times - origin) * rate
            first = max(self.next, math.ceil(moments[0] - _SLACK))
            stop = math.floor(moments[-1] + _SLACK) + 1
            if 0 < stop - first <= _MOST_STRETCH * (len(times) + step * rate):
                data = interpolate(first, stop, moments, part.T).tobytes("F")
                yield Chunk(self.layout, data, first, self.recording, origin + first / rate)
                self.next = stop
        self.due, latest = origin + self.next / rate, float(stamps[-1])
        self.tail = Batch(latest, latest, stamps[-1:].tobytes(), samples[-1:].tobytes())

    def _count(self, batch: Batch, *, flush: bool = False) -> Iterator[Chunk]:
        stamps, samples = self._after_tail(batch)
        clock = SampleClock(self.layout.rate, samples.shape[1], self.next, self.due)
        taken = 0
        for index, time, run in clock.push(samples, stamps) + (clock.flush() if flush else []):
            taken += len(run)
            yield Chunk(self.layout, run.tobytes(), index, self.recording, time)
        self.next, self.due = clock.next, clock.due
        left = stamps[taken:].tobytes(), samples[taken:].tobytes()
        self.tail = Batch(batch.last, batch.last, *left)

    def _after_tail(self, batch: Batch) -> tuple[NDArray[np.float64], Floats]:
        tail = self.tail or Batch(0, 0)
        samples = np.frombuffer(tail.data + batch.data, "<f4")
        return np.frombuffer(tail.stamps + batch.stamps), samples.reshape(
            -1, len(self.layout.channels)
        )


def _kind(layout: Layout) -> Kind:
    return kinds()[topic_of(layout.units)]
