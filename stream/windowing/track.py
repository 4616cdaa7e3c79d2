"""One task's sliding windows over one recording."""

import msgspec
import numpy as np

from physiostream.model.task import Task
from physiostream.stream.windowing.grid import Grid

Span = tuple[int, int, bytes, float]
"""`Window`'s fields from `number` to `coverage`."""

_MOST_PIECES = 2048


def shape_of(task: Task) -> tuple[float, int, int]:
    """What a window's number depends on."""
    return task.rate, task.window, task.hop


class Track(msgspec.Struct, gc=False):
    """The samples that the next window needs. Those that never came take no room."""

    channels: tuple[str, ...]
    """Which channels the samples come from, as their kind spells them."""
    shape: tuple[float, int, int]
    window: int = 0
    """The number of the next window to cut."""
    next: int = 0
    """The index just past the last sample seen; `buffer` ends there."""
    due: int = 0
    """No window is complete before this index."""
    buffer: bytearray = msgspec.field(default_factory=bytearray)
    pieces: tuple[tuple[int, bytes], ...] = ()
    """Samples from before a dropout, or that came late, each run with its index."""
    begins: int = 0
    """Where the next window begins."""
    done: int = 0
    """Where the last window ended."""
    unfinished: int = 0
    """How many samples were given up before their window was complete."""

    def push(self, grid: Grid, data: bytes, index: int) -> list[Span]:
        """Add interleaved samples that are new; return the windows that they complete."""
        if index < self.next:
            self._set_aside(index, data)
            return []
        if index > self.next:
            self._set_aside(self._buffer_start, bytes(self.buffer))
            self.buffer, self.next = bytearray(), index
        self.buffer += data
        self.next += len(data) // grid.width
        return self._cut(grid) if self.next >= self.due else []

    @property
    def waiting(self) -> int:
        """How many samples are held that are in no window yet."""
        return sum(stop - start for start, stop, _ in self._within(self.done, self.next))

    def clear(self) -> None:
        """Give up the samples, and keep the place on the grid."""
        self.unfinished += self.waiting
        self.buffer, self.pieces = bytearray(), ()

    @property
    def _width(self) -> int:
        return 4 * len(self.channels)

    @property
    def _buffer_start(self) -> int:
        return self.next - len(self.buffer) // self._width

    def _set_aside(self, index: int, data: bytes) -> None:
        if len(self.pieces) == _MOST_PIECES:
            self.unfinished += len(data) // self._width
        elif data:
            self.pieces += ((index, data),)

    def _cut(self, grid: Grid) -> list[Span]:
        spans, width, first = [], grid.width, self._buffer_start
        reach = grid.sampling.margin + grid.sampling.length
        with memoryview(self.buffer) as held:
            while (stop := grid.stop(self.window)) <= self.next:
                if stop - reach >= first:
                    end = (stop - first) * width
                    spans.append((self.window, 1, held[end - reach * width : end].tobytes(), 1.0))
                else:
                    spans.append(self._patched(grid, stop))
                self.window += spans[-1][1]
                self.done = stop
        self.due, self.begins, keep = stop, stop - grid.sampling.length, stop - reach
        if keep > first:
            self.buffer = self.buffer[(keep - first) * width :]
        if self.pieces:
            self.pieces = tuple(p for p in self.pieces if p[0] + len(p[1]) // width > keep)
        return spans

    def _patched(self, grid: Grid, stop: int) -> Span:
        """Cut a window with holes. One that is mostly missing is not built."""
        length, margin = grid.sampling.length, grid.sampling.margin
        present = sum(end - start for start, end, _ in self._within(stop - length, stop))
        if not present:
            resume = min([self.next, *(start for start, _, _ in self._within(stop, self.next))])
            return self.window, grid.count(resume) - self.window, b"", 0.0
        if 2 * present < length:
            return self.window, 1, b"", present / length
        first = stop - length - margin
        samples = np.full((length + margin, len(self.channels)), np.nan, "<f4")
        for start, end, data in self._within(first, stop):
            samples[start - first : end - first].reshape(-1)[:] = np.frombuffer(data, "<f4")
        return self.window, 1, samples.tobytes(), present / length

    def _within(self, low: int, high: int) -> list[tuple[int, int, memoryview]]:
        """Return the runs of samples that are held between two indices."""
        runs, width = [], self._width
        held: list[tuple[int, bytes | bytearray]] = [
            *self.pieces,
            (self._buffer_start, self.buffer),
        ]
        for index, data in held:
            start, stop = max(low, index), min(high, index + len(data) // width)
            if start < stop:
                part = memoryview(data)[(start - index) * width : (stop - index) * width]
                runs.append((start, stop, part))
        return runs
