"""One task's sliding windows over one recording."""

import math
import struct

import msgspec
import numpy as np

from physiostream.model.task import Task
from physiostream.stream.windowing.grid import Grid

_MISSING = struct.pack("<f", math.nan)

Span = tuple[int, int, bytes]
"""A window's number, 1 and its samples; or a wholly missing run's first number and its length."""


def shape_of(task: Task) -> tuple[float, int, int]:
    """What a window's number depends on."""
    return task.rate, task.window, task.hop


class Track(msgspec.Struct, gc=False):
    """The samples that the next window needs. A missing sample is held as NaN."""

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

    def push(self, grid: Grid, data: bytes, index: int) -> list[Span]:
        """Add interleaved samples starting at `index`; return the windows that they complete."""
        spans: list[Span] = []
        if index > self.next:
            spans = self._skip_to(grid, index)
        elif index < self.next:
            data = self._fill_holes(grid, data, index)
        self.buffer += data
        self.next += len(data) // grid.width
        return spans + self._cut(grid) if self.next >= self.due else spans

    def _cut(self, grid: Grid) -> list[Span]:
        spans = []
        size = (grid.sampling.margin + grid.sampling.length) * grid.width
        self._keep_from(grid, grid.first_needed(self.window))
        with memoryview(self.buffer) as held:
            while (stop := grid.stop(self.window)) <= self.next:
                end = len(held) - (self.next - stop) * grid.width
                spans.append((self.window, 1, held[end - size : end].tobytes()))
                self.window += 1
        self.due = stop
        self._keep_from(grid, stop - grid.sampling.length - grid.sampling.margin)
        return spans

    def _keep_from(self, grid: Grid, first: int) -> None:
        """Make the buffer start at `first`, by dropping samples or marking them as missing."""
        extra = len(self.buffer) - max(0, self.next - first) * grid.width
        if extra > 0:
            self.buffer = self.buffer[extra:]
        elif extra < 0:
            self.buffer[:0] = _MISSING * (-extra // 4)

    def _skip_to(self, grid: Grid, index: int) -> list[Span]:
        """Cut the windows that hold samples from before the jump; the rest are one run."""
        self._pad_to(grid, min(index, self.next + grid.sampling.length - 1))
        spans = self._cut(grid)
        resume = grid.count(index)
        if resume > self.window:
            spans.append((self.window, resume - self.window, b""))
            self.window = resume
        if grid.first_needed(self.window) > self.next:
            self.buffer, self.next = bytearray(), min(index, grid.first_needed(self.window))
        self._pad_to(grid, index)
        return spans

    def _pad_to(self, grid: Grid, index: int) -> None:
        self.buffer += _MISSING * ((index - self.next) * grid.width // 4)
        self.next = index

    def _fill_holes(self, grid: Grid, data: bytes, index: int) -> bytes:
        """Use late samples where an open window still misses them; return those not yet seen."""
        seen = (self.next - index) * grid.width
        at = len(self.buffer) - seen
        late = np.frombuffer(data[max(0, -at) : seen], "<f4")
        held = np.frombuffer(self.buffer, "<f4")[max(0, at) // 4 :][: len(late)]
        np.copyto(held, late, where=np.isnan(held))
        return data[seen:]
