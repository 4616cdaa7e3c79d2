"""A recording: samples that are read on demand, with their true labels where there are any."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from physiostream.model.errors import UserError
from physiostream.model.task import STAGES, Task
from physiostream.replay.files.signal import Interval, Signal
from physiostream.replay.truth.intervals import EPOCH_SECONDS, spans_by_class, truth_of_windows
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.windowing.grid import Grid

MAX_CHUNK_BYTES = 200_000
SLEEP_MARGIN_SECONDS = 30 * 60


@dataclass(frozen=True)
class Recording:
    """Nothing is read until it is needed, so a list of many is cheap."""

    name: str
    load_signal: Callable[[], Signal] = field(repr=False)
    load_truth: Callable[[], Sequence[Interval]] = field(default=tuple, repr=False)
    subject: str | None = None
    path: Path | None = None
    """The file on disk, if it is one."""
    first: int = 0
    """The sample of the file that is sample 0 here."""
    stop: int | None = None

    @cached_property
    def signal(self) -> Signal:
        return self.load_signal()

    @cached_property
    def truth(self) -> tuple[Interval, ...]:
        """The labelled intervals that overlap the recording, in seconds from its sample 0."""
        offset, seconds = self.offset, self.seconds
        moved = (Interval(a - offset, b - offset, label) for a, b, label in self.load_truth())
        return tuple(each for each in moved if each.end > 0 and each.start < seconds)

    @property
    def short_name(self) -> str:
        """The name, or as much of its end as fits a stream id with room to spare."""
        return self.name.encode(errors="replace")[-200:].decode(errors="ignore")

    @property
    def rate(self) -> float:
        return self.signal.rate

    @property
    def length(self) -> int:
        return (self.signal.length if self.stop is None else self.stop) - self.first

    @property
    def seconds(self) -> float:
        return self.length / self.rate

    @property
    def offset(self) -> float:
        """Seconds from the start of the file to sample 0."""
        return self.first / self.rate

    @property
    def time(self) -> float | None:
        return None if self.signal.time is None else self.signal.time + self.offset

    @property
    def surrogate(self) -> bool:
        return self.signal.surrogate

    def between(self, start_s: float = 0, end_s: float | None = None) -> "Recording":
        """Return that part as a recording of its own, whose sample 0 is at `start_s`."""
        first = max(0, round(start_s * self.rate))
        stop = self.length if end_s is None else min(self.length, round(end_s * self.rate))
        if first >= stop:
            raise UserError(
                f"{self.name} lasts {self.seconds:g} s, and nothing of it lies after {start_s:g} s"
                + ("" if end_s is None else f" and before {end_s:g} s")
            )
        signal = self.signal
        return replace(
            self, load_signal=lambda: signal, first=self.first + first, stop=self.first + stop
        )

    def epoch_start(self, seconds: float = 0) -> float:
        """Return the start of the scorer's epoch that holds this moment, or of the first whole one.

        With no hypnogram, any moment may start an epoch.
        """
        stages = spans_by_class(self.truth, STAGES)
        if not stages.keys() - {"W"}:
            return seconds
        # The first stage may have been cut to fit the file, so the grid is that of a change.
        change = max(spans[0].start for spans in stages.values())
        start = change + math.floor((seconds - change) / EPOCH_SECONDS + 1e-4) * EPOCH_SECONDS
        return max(start, 0) if start > -0.5 / self.rate else start + EPOCH_SECONDS

    def sleep_period(self) -> "Recording":
        """Return the time from first to last sleep by the hypnogram, and 30 minutes either side."""
        asleep = [
            span for spans in spans_by_class(self.truth, STAGES[1:]).values() for span in spans
        ]
        if not asleep:
            raise UserError(
                f"{self.name} has no hypnogram with sleep in it, so its sleep period is unknown: "
                "put the hypnogram beside the file, or use --start and --end"
            )
        start = max(0, min(span.start for span in asleep) - SLEEP_MARGIN_SECONDS)
        end = max(span.end for span in asleep) + SLEEP_MARGIN_SECONDS
        return self.between(self.epoch_start(start), end)

    def windows(self, task: Task) -> int:
        """Return how many whole windows it spans."""
        return Grid.of(task, self.rate).count(self.length)

    def window_truth(self, task: Task, numbers: ArrayLike) -> list[str | None]:
        """Return each window's class, or None unless it lies wholly inside exactly one class."""
        return truth_of_windows(self.truth, task, self.rate, numbers)

    def chunks(
        self, task: Task, *, seconds: float | None = None, recording: str | None = None
    ) -> Iterator[Chunk]:
        """Yield chunks of `seconds` each, or as large as is wise. The last one has `end` set."""
        signal, time = self.signal, self.time
        layout = Layout(signal.rate, signal.units, signal.channels, (task.name,))
        size = MAX_CHUNK_BYTES // (4 * len(signal.channels))
        if seconds is not None:
            size = max(1, min(size, round(seconds * signal.rate)))
        name = recording or self.short_name
        blocks = self._blocks(max(1, signal.block // size) * size)
        for (start, stop), following in pairwise(chain(blocks, [(-1, -1)])):
            samples = np.asarray(signal.read(start, stop), "<f4")
            for at in range(0, stop - start, size):
                index = start + at - self.first
                yield Chunk(
                    layout,
                    samples[:, at : at + size].tobytes("F"),
                    index,
                    name,
                    None if time is None else time + index / signal.rate,
                    following[0] < 0 and start + at + size >= stop,
                )

    def _blocks(self, size: int) -> Iterator[tuple[int, int]]:
        for start, stop in self.signal.runs:
            stop = min(stop, self.first + self.length)
            for at in range(max(start, self.first), stop, size):
                yield at, min(at + size, stop)
